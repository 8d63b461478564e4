"""Fences a host when a resource's failure calls for it, and keeps out a host that keeps failing."""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.support.text import counted
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import attempts
from reberth.services.projector.state import Host, State

EVACUATION = 60.0  # How long healthy resources have to leave a host that will be fenced.
LOSSES, WITHIN = 3, 3600.0


def decide(ctx: Context, name: str, host: Host) -> None:
    if host.condemned and host.alive:
        _pursue(ctx, name, host)
    recent = [at for at in host.losses if ctx.age(at) < WITHIN]
    if host.state == "up" and host.service == "open" and len(recent) >= LOSSES:
        why = f"it was lost {counted(len(recent), 'time')} within an hour"
        ctx.record(facts.ServiceSet(host=name, service="resting", why=why), host.cause)
    rested = ctx.leader.escalation.rested
    if host.service == "resting" and rested.elapsed(name, WITHIN, host.cause, background=True):
        ctx.record(facts.ServiceSet(host=name, service="open"), host.cause)
    message = f"{name} takes no work, as {host.service_why}. `reberth undrain {name}` lets it in"
    ctx.alert(
        Alert.HOST_KEPT_OUT, name, message if host.service in ("resting", "standby") else None
    )


def _pursue(ctx: Context, name: str, host: Host) -> None:
    holds = {each: ctx.state.resources[each].holds[name] for each in host.holds}
    if not any(hold.verdict == "fence" for hold in holds.values()) or not ctx.state.armed:
        if host.fencing and host.fencing.order.kind == "escalation" and not host.fencing.claim:
            ctx.record(facts.FenceDropped(host=name, why="the failure no longer calls for it"))
        if ctx.state.armed and not host.fencing:
            ctx.record(facts.HostCondemned(host=name, resource=None), host.cause)
        return
    if host.fencing or host.revoked or host.fence_failed or ctx.state.shut_down:
        return
    specs = ctx.state.spec.resources
    movable = any(
        hold.verdict is None and specs[each].mobility != "never" for each, hold in holds.items()
    )
    late = ctx.leader.escalation.evacuation.elapsed(name, EVACUATION, host.cause)
    if late or was_evacuated(ctx.state, name) or not movable:
        ctx.leader.escalation.evacuation.cancel(name)
        attempts.order(ctx, name, "escalation", f"{host.condemned} failed there", host.cause)


def was_evacuated(state: State, name: str) -> bool:
    """Its healthy resources have had their one chance to leave before the fence."""
    since = state.hosts[name].cause or 0
    return any(
        plan.kind == "escalation" and name in plan.hosts and plan.position > since
        for plan in state.ended_plans.values()
    )
