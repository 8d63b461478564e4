"""Ask every fence device for its status, which changes nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from reberth.events.errors import BadInput
from reberth.events.spec import Device
from reberth.events.words import listing
from reberth.services.onboarding.findings import Finding
from reberth.services.projector.state import State
from reberth.workers import devices, secrets
from reberth.workers.requests import CallDevice

AT_ONCE = 32


def examine(state: State) -> Iterator[Finding]:
    hosts = state.spec.hosts
    if bare := [name for name, host in hosts.items() if not host.fence]:
        message = f"there is no fence device for {listing(bare)}"
        remedy = "Add `fence` to the pool file; until then a recovery waits for `confirm-off`."
        yield Finding("problem", "no-fence", message, remedy)
    for name, host in hosts.items():
        agent = state.hosts[name]
        if host.watchdog and agent.state == "up" and agent.machine.watchdog is None:
            remedy = f"Start its agent with --watchdog {host.watchdog}."
            yield Finding("problem", "no-watchdog", f"{name} feeds no watchdog", remedy, name)
    with ThreadPoolExecutor(AT_ONCE) as threads:
        checks = [
            threads.submit(_check, state, name, device)
            for name, host in hosts.items()
            for level in host.fence
            for device in level.devices
        ]
        yield from filter(None, (check.result() for check in checks))


def _check(state: State, host: str, device: Device) -> Finding | None:
    which = f"the fence device of {host} ({device.agent})"
    for value in device.params.values():
        try:
            secrets.resolve(value)
        except BadInput:
            message = f"{which} was not checked: {value} cannot be read here"
            remedy = "Run `reberth doctor` as a worker runs, with its environment."
            return Finding("warning", "fence-unchecked", message, remedy, host)
    reading = devices.call(CallDevice(device, "status", state.spec.settings.fence_timeout))
    if reading.problem:
        remedy = "Check its params, and that this machine has the agent and reaches the device."
        return Finding("problem", "fence-broken", f"{which}: {reading.problem}", remedy, host)
    if reading.power == "off" and state.hosts[host].state == "up":
        message = f"{which} reads off while {host} is up, so it controls some other machine"
        remedy = f"Correct its address or plug, then prove it with `reberth fence --drill {host}`."
        return Finding("problem", "fence-wrong", message, remedy, host)
    return None
