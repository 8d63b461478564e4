"""A failure that its host's storage or uplinks explain is not counted against a resource."""

from reberth.events import facts
from reberth.events.reports import Seen
from reberth.events.spec import Op
from reberth.events.support.text import listing
from reberth.services.controller.context import Context
from reberth.services.controller.health import readings
from reberth.services.controller.resources import failures
from reberth.services.projector import health
from reberth.services.projector.state import Hold

STOP_AGAIN = 15.0


def storage_away(ctx: Context, name: str, host: str) -> str | None:
    """A heartbeat counts before its verdict is logged, as a failure may come in the same turn."""
    if not ctx.state.spec.storage:
        return None
    away = health.missed(ctx.state, name, host)
    if not away and (beat := readings.of(ctx, host)) and beat.health:
        had = beat.health.in_use.union(health.storage_that_is(ctx.state.hosts[host], ["well"]))
        had = had.intersection(health.needs(ctx.state, name))
        away = [
            each for each in sorted(had) if (f := beat.storage.get(each)) and f.kind == "unreadable"
        ]
    return f"{host} cannot reach the storage {listing(away)}" if away else None


def for_posted(ctx: Context, name: str, host: str) -> str | None:
    """Somebody's own monitoring looks at a resource through its host's uplinks."""
    uplinks = ctx.state.hosts[host].uplinks
    return f"{host} has {uplinks.evidence}" if uplinks else storage_away(ctx, name, host)


def monitors_failed(ctx: Context, name: str, host: str, hold: Hold, seen: Seen) -> None:
    """The agent holds back most of these. It cannot just after it has started."""
    if hold.failures < seen.failures and (why := storage_away(ctx, name, host)):
        _excuse(ctx, name, host, "monitor", why, monitors=seen.failures - hold.failures)


def order_failed(ctx: Context, order: facts.Ordered, op: Op, seen: Seen, cause: int) -> None:
    name, host = order.resource, order.host
    plan = ctx.state.plans.get(order.plan)
    recovering = op == "stop" and plan is not None and plan.kind == "storage"
    if recovering and health.missed(ctx.state, name, host, ("lost",)):
        failures.fail(ctx, name, host, op, seen.message, cause=cause, storage_lost=True)
    elif why := storage_away(ctx, name, host):
        _excuse(ctx, name, host, op, why, cause=cause)
        if op == "stop":
            failures.delay_stop(ctx, name, STOP_AGAIN)
    else:
        failures.fail(ctx, name, host, op, seen.message, seen.severity, cause=cause)


def _excuse(
    ctx: Context,
    name: str,
    host: str,
    op: Op,
    why: str,
    monitors: int = 0,
    cause: int | None = None,
) -> None:
    event = facts.FailureExcused(resource=name, host=host, op=op, why=why, monitors=monitors)
    ctx.record(event, cause)


def clear_failed_stops(ctx: Context, host: str, cause: int) -> None:
    """The host is no longer alone without its storage, which also calls off its fence."""
    for name in dict.fromkeys([*ctx.state.hosts[host].holds, *ctx.index.barred]):
        failure = ctx.state.resources[name].failures.get(host, {}).get("stop")
        if not (failure and failure.storage_lost):
            continue
        if not health.missed(ctx.state, name, host, ("absent", "failing", "lost")):
            failures.clear(ctx, failure, f"{host} is no longer alone without its storage", cause)


def let_writes_land(ctx: Context, host: str) -> None:
    """The storage is back. What ended meanwhile is released once its queue has had time."""
    for name in ctx.state.hosts[host].holds:
        if ctx.state.resources[name].holds[host].state == "failed":
            failures.delay_stop(ctx, name, STOP_AGAIN)
