"""Whether each VM's disks, secrets, networks, devices and CPU are there on the other hosts."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from reberth.events.client import Client
from reberth.events.commands import SetReach
from reberth.events.redis.log import Log
from reberth.events.support.text import counted, listing
from reberth.services.onboarding import asking, inquiry
from reberth.services.onboarding.findings import SHARE_STATE, Finding, or_else
from reberth.services.onboarding.needs import Answers, Lacks, Questions, gathered, questions
from reberth.services.projector.definitions import current_spec
from reberth.services.projector.fold import replay
from reberth.services.projector.index import index_of
from reberth.services.projector.state import State


def examine(client: Client, state: State, timeout: float) -> Iterator[Finding]:
    """What is found is recorded, in `state` too, so that the planner avoids those hosts."""
    specs = {name: current_spec(state, name) for name in state.resources}
    vms = {name: spec.xml for name, spec in specs.items() if spec.is_guest}
    if not vms:
        return
    away = [name for name, host in state.hosts.items() if host.state != "up" or host.agent_left]
    hosts = tuple(
        name
        for name, host in state.hosts.items()
        if name not in away and "libvirt" in host.machine.drivers
    )
    asked = questions(vms)
    answers = inquiry.check(
        partial(asking.inspect_all, client, timeout=timeout), hosts, asked.needs
    )
    lacks = gathered(asked, answers)
    if news := changed(state, lacks, answers):
        asking.ask(client, SetReach(lacks=news), timeout)
        catch_up(client, state)
    findings = [
        *unchecked(asked, hosts, away, answers),
        *shortfalls(state, lacks, answers),
        *unlike_cpus(asked, answers),
        *_unshared_state(state, answers),
    ]
    checked = f"{counted(len(vms), 'VM')} can run on every host that has libvirt ({len(hosts)})"
    yield from or_else(findings, "reach", checked)


def catch_up(client: Client, state: State) -> None:
    replay(Log(client.link).events(after=state.position), state)


def unlike_cpus(asked: Questions, answers: Answers) -> Iterator[Finding]:
    """A guest that copies its host's CPU starts anywhere, but keeps that CPU while it runs."""
    for key in (key for key, need in asked.needs.items() if need.kind == "host-cpu"):
        alike = defaultdict(list)
        for host, answer in answers.sound.items():
            if cpu := answer.lacks.get(key):
                alike[cpu].append(host)
        if len(alike) > 1:
            vms = listing([vm for vm, keys in asked.keys.items() if key in keys])
            groups = "; ".join(f"{cpu[0]} on {listing(hosts)}" for cpu, hosts in alike.items())
            message = f"the CPUs' models or features differ ({groups}), so {vms} may not migrate"
            remedy = "Give them a CPU that all hosts have; see `virsh hypervisor-cpu-baseline`."
            yield Finding("warning", "cpus-differ", message, remedy)


def changed(state: State, lacks: Lacks, answers: Answers) -> Lacks:
    news: Lacks = defaultdict(dict)
    for vm, found in lacks.items():
        known = state.resources[vm].lacks
        for host in (*found, *known):
            if host in answers.sound and known.get(host) != found.get(host):
                news[vm][host] = found.get(host)
    return dict(news)


def unchecked(
    asked: Questions, hosts: tuple[str, ...], away: list[str], answers: Answers
) -> Iterator[Finding]:
    for host in (*away, *hosts):
        if host in answers.sound:
            continue
        why, remedy = "it did not answer in time", "Read its agent's log, or raise --timeout."
        if host in away:
            why, remedy = "its agent does not report", "Run `reberth doctor` again once it does."
        elif host in answers.unsound and (error := answers.unsound[host].error):
            why = error
        elif host in answers.unsound:
            why, remedy = "its agent left questions unanswered", "Upgrade its agent."
        message = f"{host} could not be inspected: {why}"
        yield Finding("problem", "not-inspected", message, remedy, host)
    for vm, why in asked.unreadable.items():
        remedy = "Start it once, or give its `xml` in the pool file."
        yield Finding("problem", "not-inspected", f"{vm} was not checked: {why}", remedy, vm)


def _unshared_state(state: State, answers: Answers) -> Iterator[Finding]:
    for answer in (answers.sound | answers.unsound).values():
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


def shortfalls(state: State, lacks: Lacks, answers: Answers) -> Iterator[Finding]:
    for vm, missing in lacks.items():
        if not missing or vm not in state.resources:
            continue
        elsewhere = answers.sound.keys() - missing.keys() - state.resources[vm].holds.keys()
        stuck = not elsewhere and state.spec.resources[vm].ha != "none"
        host, what = next(iter(missing.items()))
        message = f"{vm} cannot run on {listing(missing)}: {host} lacks {what}"
        remedy = "Provide that, and run `reberth doctor` again. Until then it is not placed there."
        yield Finding("problem" if stuck else "warning", "out-of-reach", message, remedy, vm)
