"""Spreads the routine work for a great many resources over turns, as when a pool is first applied.

One turn for all of them would hold up Redis, and every heartbeat, for seconds.
"""

from collections.abc import Container
from itertools import islice

from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders
from reberth.services.controller.resources import locate
from reberth.services.controller.timers import POOL

AT_ONCE, PAUSE = 1000, 0.2
PATIENCE = 5.0  # For the answers to the last batch, since some may never come.


def regulate(ctx: Context, names: dict[str, None]) -> None:
    """Takes new resources out of the undecided `names`, and puts in some that have waited.

    Nothing can start a new one meanwhile, as its search has not begun.
    """
    own = ctx.leader.pacing
    if len(names) > AT_ONCE:
        new = [name for name in names if _is_untouched(ctx, name)]
        specs = ctx.state.spec.resources
        # The first get the room. Neighbours stay together: a batch costs their host an inventory.
        new.sort(key=lambda name: (specs[name].rank, specs[name].host or ""))
        for name in new[AT_ONCE:]:
            own.new[name] = names.pop(name)
    if not (own.new or own.unwatched) or not own.pause.elapsed(POOL, PAUSE):
        return
    overdue = own.patience.elapsed(POOL, PATIENCE)
    if overdue or not _is_behind(ctx):
        _admit(own.unwatched, names, AT_ONCE)
    if overdue or not (own.unwatched or _is_behind(ctx) or locate.under_way(ctx)):
        own.new = {name: None for name in own.new if not locate.has_begun(ctx, name)}
        _admit(own.new, names, 2 * AT_ONCE)  # Their search costs every host an inventory.
        own.patience.cancel(POOL)
    own.pause.cancel(POOL)
    ctx.dirty = True  # For the next pause to begin.


def _is_behind(ctx: Context) -> bool:
    """More work would only have what is late sent again."""
    return not ctx.liveness.caught_up or len(ctx.index.orders.get(0, ())) > AT_ONCE


def _admit(waiting: dict[str, None], names: dict[str, None], most: int) -> None:
    for name in list(islice(waiting, most)):
        names[name] = waiting.pop(name)


def watch_in_turn(ctx: Context, name: str, host: str) -> None:
    """For a resource that is known to run there. It keeps its place beside its neighbours."""
    own, now = ctx.leader.pacing, ctx.now.monotonic
    if now >= own.counted_until:
        own.watches, own.counted_until = 0, now + PAUSE
    if own.watches >= AT_ONCE or name in own.unwatched:
        own.unwatched[name], ctx.dirty = None, True
    else:
        own.watches += 1
        orders.watch(ctx, name, host)


def put_off(ctx: Context) -> Container[str]:
    """The running resources that wait for their turn."""
    return ctx.leader.pacing.unwatched


def _is_untouched(ctx: Context, name: str) -> bool:
    resource = ctx.state.resources.get(name)
    return bool(
        resource and resource.is_new and not (resource.holds or locate.has_begun(ctx, name))
    )
