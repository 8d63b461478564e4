"""Works out where a guest went by orders that Redis has lost, from what the agents remember."""

from math import inf

from reberth.events import facts
from reberth.events.reports import ENDED_HERE, Seen
from reberth.services.controller.context import Context

_SEEN_RUNNING = inf  # Later than any lost order, and in the log already.


def vanished_on_the_way(ctx: Context, name: str, seen: Seen) -> bool:
    """Its agent took it for handed over, and only the migration's inquiry can tell (rule 9)."""
    if not _is_by_lost_order(ctx, name, seen) or ctx.state.resources[name].migration:
        return False
    accounted_for = seen.cause == "migrated" or seen.cause in ENDED_HERE
    return seen.op == "migrate" and seen.state == "stopped" and not accounted_for


def note(ctx: Context, host: str, name: str, seen: Seen) -> None:
    """Several hosts may have had the guest in what was lost. The latest order counts."""
    last_ran = ctx.leader.lost_moves.last_ran
    if ctx.state.doubt and seen.state == "running":
        last_ran[name] = _SEEN_RUNNING, host
    elif _is_by_lost_order(ctx, name, seen) and _ran_and_ended(seen):
        last_ran[name] = max(last_ran.get(name, (0, "")), (seen.generation, host))


def conclude(ctx: Context) -> None:
    """Every host has reported. A guest's last one has its latest XML, NVRAM and TPM state."""
    last_ran = ctx.leader.lost_moves.last_ran
    for name, (generation, host) in last_ran.items():
        resource = ctx.state.resources.get(name)
        if resource is None or generation == _SEEN_RUNNING or host not in ctx.state.hosts:
            continue
        runs = any(hold.state == "running" for hold in resource.holds.values())
        if resource.last_host != host and not runs:
            ctx.record(facts.ResourceTraced(resource=name, host=host), ctx.state.doubt)
    last_ran.clear()


def _is_by_lost_order(ctx: Context, name: str, seen: Seen) -> bool:
    return ctx.state.has_lost(seen.generation) and ctx.state.spec.resources[name].is_guest


def _ran_and_ended(seen: Seen) -> bool:
    # The gate stays open after any end but one that no agent saw.
    unseen_end = (seen.op, seen.cause) == ("start", "vanished")
    return seen.result == "ok" and (seen.startable or unseen_end)
