"""What can be said of one resource: its state in the operator's words, and why."""

from typing import NamedTuple

from reberth.events.views import ResourceState
from reberth.events.words import listing
from reberth.services.projector.index import home_of
from reberth.services.projector.state import Hold, Resource, State


class Standing(NamedTuple):
    state: ResourceState
    reason: str | None = None
    settled: bool = True


def standing(state: State, resource: Resource) -> Standing:
    home = home_of(resource)
    if resource.duplicated:
        return Standing(
            "blocked", f"seen on {listing(resource.seen_on)} at once; the pool's copy is on {home}"
        )
    if resource.migration:
        now = _migrating(state, resource.migration.source, resource.migration.to)
    elif home:
        now = _held(state, resource, home, resource.holds[home])
    else:
        now = _homeless(state, resource)
    if resource.withheld:
        return Standing(now.state, f"would {resource.withheld}, but the pool is not armed")
    return now


def _migrating(state: State, source: str, to: str) -> Standing:
    for end in (source, to):
        if end in state.hosts and state.hosts[end].state != "up":
            reason = f"its migration from {source} to {to} is unresolved: {end} is not up"
            return Standing("unknown", reason, settled=False)
    return Standing("migrating", f"from {source} to {to}", settled=False)


def _held(state: State, resource: Resource, home: str, hold: Hold) -> Standing:
    host = state.hosts[home]
    rung = _rung(resource, home)
    if host.state != "up":
        return Standing("unknown", f"{home} is silent and not proven off", host.fencing is None)
    if hold.verdict in ("block", "fence"):
        return Standing("blocked", rung, hold.verdict == "block")
    if hold.doing == "start":
        return Standing("starting", rung, settled=False)
    if hold.state == "unknown" and hold.doing != "stop":
        why = next(iter(host.machine.blind.values()), None)
        return Standing("unknown", why or f"{home} is being asked about it", bool(why))
    if resource.must_stop(hold):
        if state.armed:
            return Standing("stopping", rung, settled=False)
        return Standing("running" if hold.present else "stopped", rung)
    if hold.doing == "stop":
        return Standing("stopping", rung, settled=False)
    if hold.paused:
        return Standing("paused", "a disk is full or failing; it resumes once it can write again")
    if any(each.state == "incoming" for each in resource.holds.values()):
        return Standing("migrating", "somebody is moving it by hand", settled=False)
    return Standing("running", rung, not resource.steps and hold.order is None)


def _homeless(state: State, resource: Resource) -> Standing:
    if failure := resource.halted:
        if failure.unsafe and resource.wanted == "started":
            return Standing("blocked", f"a start could lose data: {failure.message}")
        return Standing("stopped", failure.rung)
    if resource.wanted != "started":
        return Standing("stopped", resource.wanted_why or None)
    if resource.steps:
        plan, index = resource.steps[-1]
        to = state.plans[plan].steps[index].step.to
        return Standing("starting", f"plan {plan} starts it on {to}", settled=False)
    if resource.pending:
        return Standing("pending", resource.pending.message, resource.pending.code != "backing-off")
    why = f"the hosts are being asked for it, as {resource.search.why}" if resource.search else None
    return Standing("pending", why or "a place is being found for it", settled=False)


def _rung(resource: Resource, home: str) -> str | None:
    """Where its latest failure on this host left it on the ladder."""
    if home not in resource.failures:
        return None
    return max(resource.failures[home].values(), key=lambda failure: failure.position).rung
