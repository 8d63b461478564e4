"""What can be said of one resource: its state in the operator's words, and why."""

from typing import NamedTuple

from reberth.events.support.text import listing
from reberth.events.views import HostState, ResourceState
from reberth.services.projector.index import home_of
from reberth.services.projector.state import Hold, Host, Resource, State


class ResourceStatus(NamedTuple):
    state: ResourceState
    reason: str | None = None
    settled: bool = True


def shown_state(host: Host) -> HostState:
    verdict = host.slot_verdict and host.slot_verdict.verdict
    if verdict == "quarantined" or (host.state == "up" and host.machine.quarantined):
        return "quarantined"
    return "isolated" if verdict in ("isolated", "stranded") else host.state


def status_of(state: State, resource: Resource) -> ResourceStatus:
    home = home_of(resource)
    if resource.duplicated:
        return ResourceStatus(
            "blocked", f"seen on {listing(resource.seen_on)} at once; the pool's copy is on {home}"
        )
    if resource.migration:
        now = _migrating(state, resource.migration.source, resource.migration.to)
    elif home:
        now = _held(state, resource, home, resource.holds[home])
    else:
        now = _homeless(state, resource)
    if resource.withheld:
        return ResourceStatus(now.state, f"would {resource.withheld}, but the pool is not armed")
    return now


def _migrating(state: State, source: str, to: str) -> ResourceStatus:
    for end in (source, to):
        if end in state.hosts and state.hosts[end].state != "up":
            reason = f"its migration from {source} to {to} is unresolved: {end} is not up"
            return ResourceStatus("unknown", reason, settled=False)
    return ResourceStatus("migrating", f"from {source} to {to}", settled=False)


def _held(state: State, resource: Resource, home: str, hold: Hold) -> ResourceStatus:
    host = state.hosts[home]
    rung = _rung(resource, home)
    if shown_state(host) == "quarantined" and hold.present:
        return ResourceStatus("paused", f"{home} is in quarantine")
    if host.slot_verdict and host.slot_verdict.all_run and hold.present and not hold.order:
        return ResourceStatus("running", f"{home} is isolated, and its slot says that this runs")
    if host.state != "up":
        return ResourceStatus(
            "unknown", f"{home} is silent and not proven off", host.fencing is None
        )
    if hold.verdict in ("block", "fence"):
        return ResourceStatus("blocked", rung, hold.verdict == "block")
    if hold.doing == "start":
        return ResourceStatus("starting", rung, settled=False)
    if hold.state == "unknown" and hold.doing != "stop":
        why = next(iter(host.machine.blind.values()), None)
        return ResourceStatus("unknown", why or f"{home} is being asked about it", bool(why))
    if resource.must_stop(hold):
        if state.armed:
            return ResourceStatus("stopping", rung, settled=False)
        return ResourceStatus("running" if hold.present else "stopped", rung)
    if hold.doing == "stop":
        why = resource.gave_way_to and f"the recovery of {resource.gave_way_to} needs its room"
        return ResourceStatus("stopping", why or rung, settled=False)
    if hold.paused:
        return ResourceStatus(
            "paused", "a disk is full or failing; it resumes once it can write again"
        )
    if any(each.state == "incoming" for each in resource.holds.values()):
        return ResourceStatus("migrating", "somebody is moving it by hand", settled=False)
    for plan, index in resource.steps[:1]:
        if waits := state.plans[plan].steps[index].reason:
            return ResourceStatus("running", f"its move waits: {waits}", settled=False)
    return ResourceStatus("running", rung, not resource.steps and hold.order is None)


def _homeless(state: State, resource: Resource) -> ResourceStatus:
    if failure := resource.halted:
        if failure.unsafe and resource.wanted == "started":
            return ResourceStatus("blocked", f"a start could lose data: {failure.message}")
        return ResourceStatus("stopped", failure.rung)
    if resource.wanted != "started":
        return ResourceStatus("stopped", resource.wanted_why or None)
    if resource.steps:
        plan, index = resource.steps[-1]
        to = state.plans[plan].steps[index].step.to
        return ResourceStatus("starting", f"plan {plan} starts it on {to}", settled=False)
    if resource.pending:
        return ResourceStatus(
            "pending", resource.pending.message, resource.pending.code != "backing-off"
        )
    why = f"the hosts are being asked for it, as {resource.search.why}" if resource.search else None
    return ResourceStatus("pending", why or "a place is being found for it", settled=False)


def _rung(resource: Resource, home: str) -> str | None:
    """Where its latest failure on this host left it on the ladder."""
    if home not in resource.failures:
        return None
    return max(resource.failures[home].values(), key=lambda failure: failure.position).rung
