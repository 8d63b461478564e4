"""Whether each VM's disks, networks and CPU are there on the other hosts."""

from collections.abc import Iterator, Mapping

from reberth.events.client import Client
from reberth.events.commands import Inspect, SetReach
from reberth.events.redis.log import Log
from reberth.events.reports import Inspected
from reberth.events.support.text import counted, listing
from reberth.services.onboarding import asking
from reberth.services.onboarding.findings import SHARE_STATE, Finding, or_else
from reberth.services.projector.definitions import current_spec
from reberth.services.projector.fold import replay
from reberth.services.projector.index import index_of
from reberth.services.projector.state import State

Lacks = dict[str, dict[str, str | None]]  # Resource, then host, then what it would miss there.


def examine(client: Client, state: State, timeout: float) -> Iterator[Finding]:
    """What is found is recorded, in `state` too, so that the planner avoids those hosts."""
    vms = tuple(name for name in state.resources if current_spec(state, name).xml)
    hosts = tuple(
        name
        for name, host in state.hosts.items()
        if host.state == "up" and not host.agent_left and "libvirt" in host.machine.drivers
    )
    if not (vms and hosts):
        return
    answers = asking.inspect(client, Inspect(hosts=hosts, resources=vms), timeout)
    lacks = gathered(vms, answers)
    if news := changed(state, lacks):
        asking.ask(client, SetReach(lacks=news), timeout)
        catch_up(client, state)
    findings = [
        *_unanswered(hosts, answers),
        *shortfalls(state, lacks),
        *_unshared_state(state, answers),
    ]
    yield from or_else(findings, "reach", f"{counted(len(vms), 'VM')} can run on every host")


def catch_up(client: Client, state: State) -> None:
    replay(Log(client.link).events(after=state.position), state)


def gathered(vms: tuple[str, ...], answers: Mapping[str, Inspected]) -> Lacks:
    sound = {host: answer.lacks for host, answer in answers.items() if not answer.error}
    return {
        vm: {host: listing(lacks.get(vm, ())) or None for host, lacks in sorted(sound.items())}
        for vm in vms
    }


def changed(state: State, lacks: Lacks) -> Lacks:
    news = {
        vm: {
            host: what
            for host, what in found.items()
            if state.resources[vm].lacks.get(host) != what
        }
        for vm, found in lacks.items()
    }
    return {vm: found for vm, found in news.items() if found}


def _unanswered(hosts: tuple[str, ...], answers: Mapping[str, Inspected]) -> Iterator[Finding]:
    for host in hosts:
        if why := answers[host].error if host in answers else "it did not answer in time":
            message = f"{host} could not be inspected: {why}"
            remedy = "Read its agent's log, or give a longer --timeout."
            yield Finding("warning", "not-inspected", message, remedy, host)


def _unshared_state(state: State, answers: Mapping[str, Inspected]) -> Iterator[Finding]:
    for answer in answers.values():
        for domain, why in answer.unshared_state.items():
            if vm := index_of(state).by_domain.get(domain):
                message = f"{vm} may be unable to fail over: {why}"
                yield Finding(
                    "warning",
                    "unshared-state",
                    message,
                    f"Unless every host sees that, {SHARE_STATE}.",
                    vm,
                )


def shortfalls(state: State, lacks: Lacks) -> Iterator[Finding]:
    for vm, found in lacks.items():
        missing = {host: what for host, what in found.items() if what}
        if not missing or vm not in state.resources:
            continue
        elsewhere = found.keys() - missing.keys() - state.resources[vm].holds.keys()
        stuck = not elsewhere and state.spec.resources[vm].ha != "none"
        host, what = next(iter(missing.items()))
        message = f"{vm} cannot run on {listing(missing)}: {host} lacks {what}"
        remedy = "Provide that, and run `reberth doctor` again. Until then it is not placed there."
        yield Finding("problem" if stuck else "warning", "out-of-reach", message, remedy, vm)
