"""Works out where a guest went by orders that Redis has lost, from what the agents remember."""

from reberth.events import facts
from reberth.events.reports import ENDED_HERE, Seen
from reberth.services.controller.context import Context


def vanished_on_the_way(ctx: Context, name: str, seen: Seen) -> bool:
    """Its agent took it for handed over, and only the migration's inquiry can tell (rule 9)."""
    if not _is_by_lost_order(ctx, name, seen) or ctx.state.resources[name].migration:
        return False
    accounted_for = seen.cause == "migrated" or seen.cause in ENDED_HERE
    return seen.op == "migrate" and seen.state == "stopped" and not accounted_for


def trace(ctx: Context, host: str, name: str, seen: Seen) -> None:
    """Its last host has its latest XML, NVRAM and TPM state. Of several, the later order counts."""
    if _is_by_lost_order(ctx, name, seen) and _ran_and_ended(seen) and _is_later(ctx, name, seen):
        event = facts.ResourceTraced(resource=name, host=host, generation=seen.generation)
        ctx.record(event, ctx.state.doubt)


def _is_later(ctx: Context, name: str, seen: Seen) -> bool:
    # A guest that has run since the loss did so after every lost order, whatever their numbers.
    known = ctx.state.resources[name].last_run
    return known is None or (
        known.seen_in != ctx.state.doubt and seen.generation > known.generation
    )


def _is_by_lost_order(ctx: Context, name: str, seen: Seen) -> bool:
    return ctx.state.has_lost(seen.generation) and ctx.state.spec.resources[name].is_guest


def _ran_and_ended(seen: Seen) -> bool:
    # The gate stays open after any end but one that no agent saw.
    unseen_end = (seen.op, seen.cause) == ("start", "vanished")
    return seen.result == "ok" and (seen.startable or unseen_end)
