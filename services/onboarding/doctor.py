"""Check everything that a failover depends on, before one is needed."""

from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version

from reberth.events.client import Client
from reberth.events.support.text import counted, listing
from reberth.services.onboarding import asking, fences, reach, storage
from reberth.services.onboarding.findings import HAZARDS, Finding, or_else
from reberth.services.planner.reserve.tolerance import tolerance
from reberth.services.projector import unprotected
from reberth.services.projector.index import index_of
from reberth.services.projector.planner_input import situation
from reberth.services.projector.state import Host, State
from reberth.workers.queues import live_workers

OLDEST_REDIS = 7


def examine(client: Client, state: State, timeout: float) -> Iterator[Finding]:
    yield from or_else(_redis(client), "redis", "Redis keeps every write and evicts nothing")
    yield from or_else(_daemons(client), "daemons", "a controller leads; every queue has a worker")
    if not state.hosts:
        remedy = "Run `reberth adopt`, or write a pool file, and `reberth apply` it."
        yield Finding("problem", "no-hosts", "the pool has no hosts", remedy)
        return
    hosts = counted(len(state.hosts), "host")
    yield from or_else(
        agents(state), "agents", f"the agents of {hosts} report, and their drivers work"
    )
    can_try = client.board.led() and _workers(client)["checks"]
    tried = asking.try_out(client, fences.to_try(state), timeout) if can_try else {}
    yield from or_else(
        fences.examine(state, tried), "fencing", "every fence device and URI answers a worker"
    )
    if client.board.led():
        yield from reach.examine(client, state, timeout)
    yield from storage.examine(client, state, timeout)
    yield from unprotected_domains(state)
    yield reserve(state)
    for alert in state.alerts.values():
        remedy = "The alert ends by itself once its cause is gone."
        yield Finding("warning", alert.code, alert.message, remedy, alert.subject)
    if not state.armed:
        remedy = "Run `reberth arm` when you trust what `reberth log` says that it would do."
        yield Finding("warning", "not-armed", "the pool only observes: nothing fails over", remedy)


def _redis(client: Client) -> Iterator[Finding]:
    running = client.link.info("server")["redis_version"]
    if int(running.partition(".")[0]) < OLDEST_REDIS:
        remedy = f"Upgrade to Redis {OLDEST_REDIS}.0 or later, or to Valkey."
        yield Finding("problem", "redis-version", f"Redis {running} is too old", remedy)
        return
    remedy = "Change that in redis.conf, and with CONFIG SET on the running server."
    for problem in client.link.problems():
        yield Finding("problem", "redis-unfit", f"Redis: {problem}", remedy)
    if int(client.link.info("replication")["connected_slaves"]) == 1:
        message = "Redis runs on exactly two servers, so the loss of either can stop all writes"
        remedy = "Run three, with Sentinel: a write waits for a majority, and of two that is both."
        yield Finding("warning", "redis-two-servers", message, remedy)
    for advice in client.link.advice():
        message, _, remedy = advice.partition("; ")
        remedy = f"{remedy[:1].upper()}{remedy[1:]}." if remedy else "Look at the replicas."
        yield Finding("warning", "redis-advice", f"Redis: {message}", remedy)


def _workers(client: Client) -> dict[str, int]:
    with client.link.explained():
        return live_workers(client.link.redis, client.link.server.prefix)


def _daemons(client: Client) -> Iterator[Finding]:
    if not client.board.led():
        remedy = "Run `reberth controller` or `reberth up`."
        yield Finding("problem", "no-leader", "no controller leads", remedy)
    if unserved := [queue for queue, count in _workers(client).items() if not count]:
        message = f"no worker listens for {listing(unserved)}"
        yield Finding("problem", "no-worker", message, "Run `reberth worker` or `reberth up`.")


def agents(state: State) -> Iterator[Finding]:
    needed = {each.driver for each in state.spec.resources.values()}
    managed = set(index_of(state).by_domain)
    versions = defaultdict(list)
    for name, host in state.hosts.items():
        if host.state == "up" and not host.agent_left:
            versions[host.machine.version].append(name)
            yield from _drivers(name, host, sorted(needed))
            yield from _hazards(name, host, managed)
            if managed and host.machine.no_gate:
                message = f"{name} has no start gate: {host.machine.no_gate}"
                remedy = (
                    "Mend that. Until then `virsh start` or libvirt-guests can run a guest twice."
                )
                yield Finding("problem", "no-gate", message, remedy, name)
        else:
            how = "has never reported" if host.state == "unknown" else "does not report"
            remedy = f"Check that {name} is on and runs `reberth agent --host {name}`."
            message = f"the agent of {name} {how}"
            yield Finding(
                "warning" if host.drained else "problem", "no-agent", message, remedy, name
            )
    ours = version("reberth")
    for theirs, names in versions.items():
        if theirs and theirs != ours:
            message = f"the agent on {listing(names)} is version {theirs}, and this is {ours}"
            remedy = "Upgrade the older and restart it; that disturbs no resource."
            yield Finding("warning", "agent-version", message, remedy)


def _drivers(name: str, host: Host, needed: list[str]) -> Iterator[Finding]:
    for driver in needed:
        if why := host.machine.blind.get(driver):
            message = f"the {driver} driver of {name} does not work: {why}"
            remedy = "Mend that on the host; the agent keeps trying."
            yield Finding("problem", "driver-down", message, remedy, name)
        elif driver not in host.machine.drivers:
            message = f"{name} has no {driver} driver, so such resources cannot go there"
            remedy = f"Add {driver} to its agent's --drivers."
            yield Finding("warning", "no-driver", message, remedy, name)


def _hazards(name: str, host: Host, managed: set[str]) -> Iterator[Finding]:
    for hazard, (what, remedy) in HAZARDS.items():
        domains = [
            d for d, found in host.machine.hazards.items() if hazard in found and d in managed
        ]
        if domains:
            message = f"{what} on {name} could start a second copy of {listing(domains)}"
            yield Finding("problem", hazard, message, f"{remedy[:1].upper()}{remedy[1:]}.", name)


def unprotected_domains(state: State) -> Iterator[Finding]:
    for host in state.hosts:
        if found := unprotected.on(state, host):
            domains = listing(f"{domain} ({how})" for domain, how in found.items())
            message = f"nothing would restart {domains} if {host} failed"
            remedy = "Run `reberth protect NAME` for each that matters, or set protect-new = true."
            yield Finding("warning", "unprotected", message, remedy, host)


def reserve(state: State) -> Finding:
    found, target = tolerance(situation(state)), state.spec.settings.tolerate
    survives = f"the pool survives {counted(found.at_least, 'host failure')}"
    if found.at_least >= max(target, 1):
        return Finding("ok", "reserve", f"{survives}; the target is {target}")
    cause = ""
    if found.witness and found.stranded:
        first = found.stranded[0]
        cause = f"; without {listing(found.witness)}, {first.resource} stays down: {first.reason}"
    remedy = 'Add a host or memory, loosen a rule, or give resources ha = "best-effort".'
    if not target:
        return Finding("warning", "no-reserve", survives + cause, remedy)
    return Finding("problem", "overcommitted", f"{survives}, not {target}{cause}", remedy)
