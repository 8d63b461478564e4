"""Counts a failure, and sets off what its rung calls for."""

from reberth.events import facts
from reberth.events.reports import Severity
from reberth.events.spec import Op
from reberth.events.support.text import duration
from reberth.services.controller.context import Context
from reberth.services.controller.resources import restart_policy
from reberth.services.controller.resources.restart_policy import Rung
from reberth.services.projector import devices
from reberth.services.projector.state import Hold, Resource

SHARED_WITHIN = 360.0  # Longer than any wait between tries of a stop or a start.
BEGAN_TOGETHER = 300.0  # A stop takes longer to fail than a start does.
ENDLESS_AFTER = 600.0  # A stop that only makes room then says nothing of other hosts.
LONGEST_MESSAGE = 1000


def counts(resource: Resource, hold: Hold) -> bool:
    """A monitor that fails while the resource is already being dealt with is no news."""
    return resource.should_run and hold.verdict is None


def fail(
    ctx: Context,
    name: str,
    host: str,
    op: Op,
    message: str,
    severity: Severity = "soft",
    *,
    cause: int | None = None,
    posted: bool = False,
    storage_lost: bool = False,
) -> facts.OpFailed:
    count, rung = next_rung(ctx, name, host, op, severity)
    if storage_lost and ctx.state.armed and not ctx.state.spec.resources[name].op(op).is_written:
        rung = _without_storage(ctx, name, host)
    earlier = ctx.state.resources[name].failures.get(host, {}).get(op)
    streak = _streak(ctx, earlier)
    event = facts.OpFailed(
        resource=name,
        host=host,
        op=op,
        message=message[:LONGEST_MESSAGE],
        count=count,
        action=rung.action,
        rung=f"{op} failure {count} on {host}: {rung.words}",
        posted=posted,
        unsafe=severity == "unsafe",
        streak=streak,
        since=earlier.streak_began if earlier and streak > 1 else 0.0,
        fenced=bool(earlier and earlier.cost_a_fence),
        storage_lost=storage_lost,
    )
    position = ctx.record(event, cause)
    target = ctx.state.hosts[host]
    if rung.action == "standby" and target.service in ("open", "cordoned"):
        why = f"{op} of {name} failed"
        ctx.record(facts.ServiceSet(host=host, service="standby", why=why), position)
    elif rung.action == "fence" and not target.condemned:
        ctx.record(facts.HostCondemned(host=host, resource=name), position)
    delay = restart_policy.back_off(op, event.streak)
    if op == "stop":
        delay_stop(ctx, name, max(1.0, delay))
    elif rung.action == "restart" and delay:
        ctx.leader.failures.back_off.start(name, delay)
    return event


def next_rung(
    ctx: Context, name: str, host: str, op: Op, severity: Severity = "soft"
) -> tuple[int, Rung]:
    earlier = ctx.state.resources[name].failures.get(host, {}).get(op)
    count = earlier.count + 1 if earlier else 1
    hold = ctx.state.resources[name].holds.get(host)
    if earlier and earlier.action == "block" and hold and hold.verdict == "block":
        return count, Rung("block", "it stays blocked")
    spec, streak = ctx.state.spec.resources[name], _streak(ctx, earlier)
    rung = restart_policy.rung(spec, op, count, severity, streak)
    if not ctx.state.armed and rung.action not in ("ignore", "retry"):
        return count, Rung("ignore", f"would {rung.words}, but the pool is not armed")
    if rung.action != "fence":
        return count, rung
    why = why_not_fence(ctx, name, host)
    if spec.op(op).is_written:
        return count, Rung("block", f"block rather than fence, as {why}") if why else rung
    if served := _room_for(ctx, ctx.state.resources[name], host):
        why = f"it was only asked to make room for {served}"
    began = earlier.streak_began if earlier else ctx.now.wall
    if why := why or _why_shared(ctx, host, began):
        return count, Rung("restart", f"retry rather than fence, as {why}")
    return count, rung


def _room_for(ctx: Context, resource: Resource, host: str) -> str | None:
    """Whom it is being stopped for. If it has ended and nobody waits, it needs the stop itself."""
    hold = resource.holds.get(host)
    if hold is None or hold.room_for is None:
        return None
    served = ctx.state.resources.get(hold.room_for)
    ended = hold.state in ("failed", "stopped")
    return None if ended and not (served and served.is_owed_recovery) else hold.room_for


def _without_storage(ctx: Context, name: str, host: str) -> Rung:
    """The fault has lasted, and is this host's own, so there is nothing to wait for."""
    if why := why_not_fence(ctx, name, host):
        return Rung("restart", f"retry rather than fence, as {why}")
    return Rung("fence", "fence, as its writes could land when the storage returns")


def why_not_fence(ctx: Context, name: str, host: str) -> str | None:
    """The brake on escalations: bad resources must not fence host after host."""
    hosts = ctx.state.hosts
    if not devices.can_fence(ctx.state, host):
        return f"{host} has no fence device"
    if ctx.state.shut_down:
        return "the site is being shut down"
    if hosts[host].condemned:
        return None
    for failure in ctx.state.resources[name].all_failures():
        if failure.cost_a_fence:
            return f"it has already had {failure.host} fenced"
    if not any(each.state == "up" for other, each in hosts.items() if other != host):
        return "no other host is up"
    out = 1 + sum(bool(each.condemned) for each in hosts.values())
    if out >= 2 and 2 * out >= sum(not each.drained for each in hosts.values()):
        return "failures would have half the pool fenced"
    return None


def delay_stop(ctx: Context, name: str, seconds: float) -> None:
    ctx.leader.failures.stop_again.start(name, seconds)


def is_stop_delayed(ctx: Context, name: str) -> bool:
    return ctx.leader.failures.stop_again.running(name)


def is_backing_off(ctx: Context, name: str) -> bool:
    return ctx.leader.failures.back_off.running(name)


def _streak(ctx: Context, earlier: facts.OpFailed | None) -> int:
    return earlier.streak + 1 if earlier and is_recent(ctx, earlier) else 1


def is_recent(ctx: Context, failure: facts.OpFailed) -> bool:
    return ctx.age(failure.at) < restart_policy.recent_for(failure)


def _why_shared(ctx: Context, host: str, since: float) -> str | None:
    """Stops fail elsewhere too, or starts have begun to fail, as when storage is away."""
    for resource in ctx.state.resources.values():
        for each in resource.all_failures() if resource.failures else ():
            began_too = each.streak_began > since - BEGAN_TOGETHER
            alike = each.op == "stop" or (each.op == "start" and began_too)
            if ctx.age(each.streak_began) > ENDLESS_AFTER and _room_for(ctx, resource, each.host):
                continue
            if alike and each.host != host and ctx.age(each.at) < SHARED_WITHIN:
                return f"{each.host} has failures too"
    return None


def clear(ctx: Context, failure: facts.OpFailed, why: str, cause: int | None = None) -> None:
    name = failure.resource
    ctx.record(
        facts.FailuresCleared(resource=name, host=failure.host, op=failure.op, why=why), cause
    )
    ctx.leader.failures.back_off.cancel(name)
    ctx.leader.failures.stop_again.cancel(name)


def expire(ctx: Context, name: str) -> None:
    """Each op's count, and its ban, expires from that op's latest failure."""
    timeout = ctx.state.spec.resources[name].failure_timeout
    if not timeout:
        return
    resource = ctx.state.resources[name]
    for failure in resource.all_failures():
        if ctx.age(failure.at) >= timeout:
            clear(ctx, failure, f"it expired after {duration(timeout)}", failure.position)
    if left := resource.all_failures():
        soonest = timeout - max(ctx.age(failure.at) for failure in left)
        ctx.leader.failures.expiry.start(name, min(soonest, 600), background=True)
