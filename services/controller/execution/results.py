"""What follows from the end of an order. Only "it is not here" is a release (safety rule 3)."""

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.reports import ENDED_HERE, Seen
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, plans
from reberth.services.controller.health import excuses
from reberth.services.controller.hosts import log_loss
from reberth.services.controller.resources import failures


def take(ctx: Context, order: facts.Ordered, seen: Seen) -> bool:
    """End the open order if `seen` says how it ended. False while it has not."""
    if (seen.generation, seen.op) == (order.generation, order.op):
        if seen.result is None or (seen.awaiting_health and awaits_health(ctx, order)):
            return False
        _ended(ctx, order, seen)
    elif is_void(ctx, order, seen):
        _ended(ctx, order, Seen("unknown", result="interrupted", message="it never took the order"))
    else:
        return False
    return True


def awaits_health(ctx: Context, order: facts.Ordered) -> bool:
    """A start ends once `health` passes, unless the resource has to stop or leave before then."""
    resource, host = ctx.state.resources[order.resource], ctx.state.hosts[order.host]
    hold = resource.holds[order.host]
    leaving = resource.must_stop(hold) or host.service == "draining" or host.shutting_down
    return order.op == "start" and resource.should_run and not leaving


def is_void(ctx: Context, order: facts.Ordered, seen: Seen) -> bool:
    """The agent has not accepted it, and now never will."""
    restarted = order.incarnation != ctx.state.hosts[order.host].incarnation
    return restarted or seen.generation >= order.generation


def _ended(ctx: Context, order: facts.Ordered, seen: Seen) -> None:
    name, host, result = order.resource, order.host, seen.result or "interrupted"
    is_guest = ctx.state.spec.resources[name].is_guest
    died = is_guest and order.op == "migrate" and seen.cause in ENDED_HERE
    event = facts.OrderEnded(
        op=order.op,
        resource=name,
        host=host,
        result=result,
        state=seen.state if result in ("ok", "failed") else "unknown",
        message=seen.message if result != "ok" else "",
        fault="guest-ended" if died else seen.fault,
    )
    was_gone = ctx.state.resources[name].holds[host].state == "stopped"
    if was_gone and seen.cause in ("vanished", "migrated"):
        seen = replace(seen, cause=None)  # That was counted when it happened.
    position = ctx.record(event, order.position)
    if order.op == "watch" and result != "interrupted" and event.state in ("unknown", "incoming"):
        orders.note_unsure(ctx, name, host)
    elif order.op == "stop" and result == "unreachable":
        no_secret = name in ctx.state.hosts[host].machine.unreadable_secrets
        failures.delay_stop(ctx, name, orders.ASK_AGAIN if no_secret else 1.0)
    if ctx.state.resources[name].migration:
        return
    if order.op == "watch":
        if event.state == "stopped":
            gone(ctx, host, name, seen, position)
        elif event.state == "running":
            found_running(ctx, host, name, position)
    elif result == "ok":
        plans.end_ordered_step(ctx, name, "done", cause=position)
        if order.op == "stop" and seen.state == "stopped":
            resource = ctx.state.resources[name]
            shut_down = resource.wanted == "stopped" or resource.holds[host].restart_asked
            released = facts.ResourceReleased(
                resource=name, host=host, why="it was stopped", shut_down=shut_down
            )
            ctx.record(released, position)
            log_loss.stopped_in_place(ctx, order)
    else:
        reason = f"{order.op} {result} on {host}" + (seen.message and f": {seen.message}")
        plans.end_ordered_step(ctx, name, "failed", reason, position)
        if result == "failed" and order.op in ("start", "stop"):
            excuses.order_failed(ctx, order, order.op, seen, position)


def found_running(ctx: Context, host: str, name: str, cause: int) -> None:
    """What no operator stopped may be started by hand. It shows as `incoming` at first."""
    resource = ctx.state.resources[name]
    if resource.wanted == "stopped" and resource.wanted_by is None:
        why = f"somebody started it on {host}"
        ctx.record(facts.ResourceWanted(resource=name, state="started", why=why), cause)


def gone(ctx: Context, host: str, name: str, seen: Seen, cause: int | None = None) -> None:
    """The holder says that the resource is not there, though nobody ordered it stopped."""
    resource, spec = ctx.state.resources[name], ctx.state.spec.resources[name]
    why = {
        "guest-shutdown": "it shut itself down",
        "migrated": "somebody migrated it away",
        "vanished": "it has vanished",
        "quarantined": "it was stopped for a quarantine",
    }.get(seen.cause or "", "it is not there")
    vanished = seen.cause in ("migrated", "vanished") and resource.should_run
    event = facts.ResourceReleased(
        resource=name,
        host=host,
        why=why,
        vanished=vanished,
        shut_down=seen.cause == "guest-shutdown",
    )
    position = ctx.record(event, cause)
    if resource.seen_on:
        return
    if seen.cause == "migrated":  # It is somewhere, and a silent host might be the one.
        why = f"somebody migrated it away from {host}"
        ctx.record(facts.SearchBegan(resource=name, reach="everywhere", why=why), position)
    stays_off = seen.cause == "guest-shutdown" and spec.on_guest_shutdown == "stay-stopped"
    if stays_off and resource.wanted == "started":
        why = "it was shut down from inside"
        stopped = facts.ResourceWanted(resource=name, state="stopped", why=why, from_inside=True)
        ctx.record(stopped, position)
