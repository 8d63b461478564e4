"""What storage and uplinks mean for a step that is about to be ordered."""

from reberth.events.steps import Step
from reberth.services.projector import health
from reberth.services.projector.state import Plan, State


def why_obsolete(state: State, plan: Plan, step: Step) -> str | None:
    name, source = step.resource, state.hosts.get(step.source or "")
    if step.to in state.hosts and step.to and (why := health.why_barred(state, name, step.to)):
        return f"{step.to} {why}"
    if source is None or step.source is None:
        return None
    if is_rescue(plan, step):
        resource = state.resources[name]
        hold = resource.holds.get(step.source)
        if hold is None or len(resource.holds) > 1 or hold.verdict in ("block", "fence"):
            return f"it is no longer on {step.source} alone, or may not be touched"
        lost = source.state == "up" and health.missed(state, name, step.source, ("lost",))
        return None if lost else f"{step.source} is no longer alone without its storage"
    if health.missed(state, name, step.source):
        return health.of_resource(state, name, step.source)
    if plan.kind == "uplink" and not _empties_a_host(state, plan):
        return "its uplink is back, or most hosts have lost theirs"
    return None


def _empties_a_host(state: State, plan: Plan) -> bool:
    sources = (state.hosts.get(each.step.source or "") for each in plan.steps)
    return any(host and host.uplinks and host.uplinks.standing == "lost" for host in sources)


def is_rescue(plan: Plan, step: Step) -> bool:
    """The stop of what has lost its storage. It need not be running well, nor its driver answer."""
    return plan.kind == "storage" and step.op == "stop"


def must_discard(state: State, plan: Plan, step: Step) -> bool:
    """It fails all I/O that the host has queued for that storage, so nothing less calls for it."""
    return is_rescue(plan, step) and state.spec.resources[step.resource].is_guest


def awaits_storage(state: State, name: str, host: str) -> bool:
    """A guest that has ended may have writes queued, and stopping it again would not help."""
    failed = state.resources[name].holds[host].state == "failed"
    return failed and state.spec.resources[name].is_guest and bool(health.missed(state, name, host))
