"""Calls of the standard fence agents: `key=value` lines in, an exit code out."""

import os
import re
import shutil

from msgspec import structs

from reberth.events.errors import BadInput
from reberth.events.spec import Device
from reberth.events.support import programs
from reberth.events.support.text import printable
from reberth.workers import claimants
from reberth.workers.jobs.requests import Action, CallDevice, Reading
from reberth.workers.secrets import is_reference, resolve, scrub

_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_NAMES_OF_ACTION = {"action", "option", "operation"}  # Older agents know the last two.
_STATUS_OFF = 2


def problem_with(device: Device) -> str | None:
    """An agent that is fed a wrong `action` line reboots its host and reports success."""
    for key, value in device.params.items():
        if not _KEY.fullmatch(key):
            return f"'{printable(key[:60])}' is not the name of a parameter"
        if key.lower() in _NAMES_OF_ACTION:
            return f"{key} may not be among the parameters: Reberth chooses the action"
        if "\0" in value or "".join(value.splitlines()) != value:
            return f"the value of {key} has a line break or a null character"
    return None


def call(request: CallDevice) -> Reading:
    device = request.device
    try:
        params = {key: resolve(value) for key, value in device.params.items()}
    except BadInput as error:
        return Reading("unknown", error.message)
    if problem := problem_with(Device(device.agent, params)):
        return Reading("unknown", problem)
    lines = {"action": request.action, **params}
    ran = programs.run(
        [_locate(device.agent)],
        timeout=request.timeout,
        stdin="".join(f"{key}={value}\n" for key, value in lines.items()),
        env={claimants.MARK: request.claim} if request.claim else None,
    )
    if request.claim and not ran.ok:  # What it started could still cut the power, much later.
        claimants.end_processes(request.claim)
    secrets = [params[key] for key, value in device.params.items() if is_reference(value)]
    return _reading(request.action, ran, secrets)


def _locate(agent: str) -> str:
    """Distributions put the agents in sbin, which a service's PATH may lack."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
    return shutil.which(agent, path=path) or agent


def _reading(action: Action, ran: programs.Ran, secrets: list[str]) -> Reading:
    if ran.ok:
        return Reading("off" if action == "off" else "on")
    if action == "status" and ran.code == _STATUS_OFF:
        return Reading("off")
    # The standard agents end a usage error with advice that says nothing of the cause.
    err = ran.err.replace("Please use '-h' for usage", "").rstrip().removesuffix("ERROR:")
    err = re.sub(r"(?m)^\d{4}-\d\d-\d\d [\d:,]+ (ERROR: )?", "", err)
    scrubbed = structs.replace(ran, out=scrub(ran.out, secrets), err=scrub(err, secrets))
    return Reading("unknown", scrubbed.complaint)
