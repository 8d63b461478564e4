"""Ask every fence device for its status, which changes nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from reberth.events.devices import key_of
from reberth.events.errors import BadInput
from reberth.events.spec import Device
from reberth.events.support.text import listing
from reberth.services.onboarding.findings import Finding
from reberth.services.projector.devices import fit_devices
from reberth.services.projector.index import index_of
from reberth.services.projector.state import State
from reberth.workers import fence_agents, secrets
from reberth.workers.jobs.requests import CallDevice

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
    for name, unfit in index_of(state).unfit.items():
        message = f"a fence level of {name} is never used: {listing(e.reason for e in unfit)}"
        remedy = "Give each host a BMC or an outlet of its own, or a watchdog."
        yield Finding("problem", "fence-unfit", message, remedy, name)
    with ThreadPoolExecutor(AT_ONCE) as threads:
        checks = [
            threads.submit(_check, state, name, device)
            for name in hosts
            for device in fit_devices(state, name).values()
        ]
        yield from filter(None, (check.result() for check in checks))


def _check(state: State, host: str, device: Device) -> Finding | None:
    which = f"the fence device of {host} ({device.agent})"
    verdict = state.hosts[host].devices.get(key_of(device))
    correct = f"Correct its address or plug, then prove it with `reberth fence --drill {host}`."
    if verdict in ("misreads", "miswired"):
        message = f"{which} read off while {host} ran, so it proves nothing"
        return Finding("problem", "fence-wrong", message, correct, host)
    for value in device.params.values():
        try:
            secrets.resolve(value)
        except BadInput:
            message = f"{which} was not checked: {value} cannot be read here"
            remedy = "Run `reberth doctor` as a worker runs, with its environment."
            return Finding("warning", "fence-unchecked", message, remedy, host)
    reading = fence_agents.call(CallDevice(device, "status", state.spec.settings.fence_timeout))
    if reading.problem:
        remedy = "Check its params, and that this machine has the agent and reaches the device."
        return Finding("problem", "fence-broken", f"{which}: {reading.problem}", remedy, host)
    if reading.power == "off" and state.hosts[host].state == "up":
        message = f"{which} reads off while {host} is up, so it controls some other machine"
        return Finding("problem", "fence-wrong", message, correct, host)
    if reading.power == "off" and verdict is None:
        message = f"{which} has never read on, so its off proves nothing"
        remedy = f"Start {host} and its agent, or run `reberth confirm-off {host}` if it is off."
        return Finding("warning", "fence-unproven", message, remedy, host)
    return None
