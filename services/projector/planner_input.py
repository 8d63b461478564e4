"""The live pool as the planner is told of it."""

from collections.abc import Container, Mapping

from reberth.events.load import HostLoad
from reberth.events.support.text import counted
from reberth.services.domains.identity import Identity
from reberth.services.planner.situation import HostCondition, PlannerInput
from reberth.services.projector import health
from reberth.services.projector.index import MIGRATION_TRIES, Index, index_of
from reberth.services.projector.state import Host, State

_CLOSED = {
    "cordoned": "is cordoned",
    "draining": "is being drained",
    "maintenance": "is in maintenance",
    "standby": "is on standby",
    "resting": "is kept out after failing again and again",
}


def situation(
    state: State,
    silent: Container[str] = (),
    forgive: bool = False,
    load: Mapping[str, HostLoad] = {},
) -> PlannerInput:
    """`silent` hosts take no new work. `forgive` gives failed migrations another chance."""
    index = index_of(state)
    pinned, barred = dict(index.pinned), dict(index.barred)
    for name, missed in () if forgive else index.missed.items():
        failed = dict.fromkeys(missed, "a migration there failed")
        barred[name] = failed | barred.get(name, {})
        if len(missed) >= MIGRATION_TRIES:
            pinned.setdefault(name, f"failed to migrate {counted(len(missed), 'time')}")
    if state.spec.storage:
        health.restrict(state, barred, pinned)
    hosts = {
        name: _condition(index, host, why_closed(state, name, name in silent))
        for name, host in state.hosts.items()
    }
    return PlannerInput(
        state.spec,
        hosts,
        dict(index.homes),
        dict(index.arrivals),
        pinned,
        frozenset(index.unprotected),
        barred,
        state.active_leases(),
        not_live=index.tied | ({} if forgive else index.given_up),
        giving_way=frozenset(index.giving_way),
        load=load,
    )


def why_closed(state: State, name: str, silent: bool = False) -> str | None:
    """Why a host that is up takes no new work."""
    host = state.hosts[name]
    if host.condemned or host.fencing or host.revoked:
        return "is about to be fenced"
    if host.claims:
        return "is held out while a fence job may still switch it off"
    if host.machine.quarantined:
        return "is in quarantine"
    if host.contested:
        return "is claimed by two machines"
    if host.returned:
        return "is back, and waits until another host is heard or all the others are proven off"
    if host.shutting_down:
        return "is shutting down"
    if host.ready_for_off or (state.site and not state.site.opened):
        return "is shut down with the site"
    if host.service != "open":
        return _CLOSED[host.service]
    if host.uplinks and host.uplinks.standing != "shared":
        return "has no uplink"
    if host.agent_left:
        return "has no agent running"
    return "has missed its heartbeats" if silent else None


def unmanaged(index: Index, host: Host) -> tuple[int, int]:
    """The memory and CPUs of the domains that are none of ours."""
    domains = [
        each
        for name, each in host.others.items()
        if not index.guest(name, Identity(each.uuid, each.disk))
    ]
    return sum(each.memory for each in domains), sum(each.cpus for each in domains)


def _condition(index: Index, host: Host, closed: str | None) -> HostCondition:
    machine = host.machine
    memory, cpus = unmanaged(index, host) if host.others else (0, 0)
    return HostCondition(
        up=host.state == "up",
        closed=closed,
        maintenance=host.service in ("draining", "maintenance"),
        memory=machine.memory,
        cpus=machine.cpus,
        unmanaged_memory=memory,
        unmanaged_cpus=cpus,
        drivers=frozenset(machine.drivers).difference(machine.blind),
    )
