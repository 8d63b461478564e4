"""Judge what the fence devices and the hosts' URIs gave the workers."""

from collections.abc import Iterator, Mapping

from reberth.events.devices import key_of
from reberth.events.spec import Device
from reberth.events.support.text import listing
from reberth.services.onboarding.findings import Finding
from reberth.services.projector.devices import fit_devices, usable_levels
from reberth.services.projector.index import index_of
from reberth.services.projector.state import State
from reberth.workers.jobs.requests import DomainList, Reading, Tryout


def examine(state: State, tried: Mapping[str, Tryout]) -> Iterator[Finding]:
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
    if untried := [name for name in to_try(state) if name not in tried]:
        message = f"no worker has tried the fence devices and URIs of {listing(untried)}"
        remedy = "See that a controller and a worker run, or give a longer --timeout."
        yield Finding("problem", "fence-unchecked", message, remedy)
    for name in hosts:
        tryout = tried.get(name)
        used = {key_of(each) for level in usable_levels(state, name) for each in level.devices}
        for key, device in fit_devices(state, name).items():
            reading = tryout.devices.get(key) if tryout else None
            if found := _device(state, name, device, reading):
                yield found
            elif tryout and key in used and reading is None:
                message = f"the fence device of {name} changed while it was being checked"
                remedy = "Run `reberth doctor` again."
                yield Finding("problem", "fence-unchecked", message, remedy, name)
        if tryout and tryout.hypervisor:
            yield from _uri(state, name, tryout.hypervisor)


def to_try(state: State) -> tuple[str, ...]:
    hosts = state.spec.hosts
    return tuple(name for name in hosts if hosts[name].uri or fit_devices(state, name))


def _uri(state: State, host: str, found: DomainList) -> Iterator[Finding]:
    uri = state.spec.hosts[host].uri
    if found.problem:
        message = f"a worker cannot ask the libvirt of {host} at {uri}: {found.problem}"
        remedy = "Correct the uri, or give the workers' user virsh and a certificate or SSH key."
        yield Finding("problem", "uri-broken", message, remedy, host)
    elif found.domains is None and state.hosts[host].state == "up":
        message = f"{host} is up, but its libvirt does not answer a worker at {uri}"
        remedy = "Have libvirt listen there, and let the workers reach it."
        yield Finding("problem", "uri-silent", message, remedy, host)


def _device(state: State, host: str, device: Device, reading: Reading | None) -> Finding | None:
    which = f"the fence device of {host} ({device.agent})"
    verdict = state.hosts[host].devices.get(key_of(device))
    correct = f"Correct its address or plug, then prove it with `reberth fence --drill {host}`."
    if verdict in ("misreads", "miswired"):
        message = f"{which} read off while {host} ran, so it proves nothing"
        return Finding("problem", "fence-wrong", message, correct, host)
    if reading is None:
        return None
    if reading.problem:
        remedy = "Check its params, and that the workers have the agent and reach the device."
        return Finding("problem", "fence-broken", f"{which}: {reading.problem}", remedy, host)
    if reading.power == "off" and state.hosts[host].state == "up":
        message = f"{which} reads off while {host} is up, so it controls some other machine"
        return Finding("problem", "fence-wrong", message, correct, host)
    if reading.power == "off" and verdict is None:
        message = f"{which} has never read on, so its off proves nothing"
        remedy = f"Start {host} and its agent, or run `reberth confirm-off {host}` if it is off."
        return Finding("warning", "fence-unproven", message, remedy, host)
    return None
