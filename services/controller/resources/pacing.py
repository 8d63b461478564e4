"""Spreads the routine work for a great many resources over turns, as when a pool is first applied.

One turn for all of them would hold up Redis, and every heartbeat, for seconds.
"""

from itertools import islice

from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders
from reberth.services.controller.resources import locate
from reberth.services.controller.timers import POOL

AT_ONCE, PAUSE = 1000, 0.2


def regulate(ctx: Context, names: dict[str, None]) -> None:
    """Takes new resources out of the undecided `names`, and puts in some that have waited.

    Nothing can start a new one meanwhile, as its search has not begun.
    """
    own = ctx.leader.pacing
    if len(names) > AT_ONCE:
        new = [name for name in names if _is_untouched(ctx, name)]
        new.sort(key=lambda name: ctx.state.spec.resources[name].rank)  # The first get the room.
        for name in new[AT_ONCE:]:
            own.new[name] = names.pop(name)
    if (own.new or own.unwatched) and own.pause.elapsed(POOL, PAUSE):
        own.new = {name: None for name in own.new if not locate.has_begun(ctx, name)}
        for waiting in (own.new, own.unwatched):
            for name in list(islice(waiting, AT_ONCE)):
                names[name] = waiting.pop(name)
        own.pause.cancel(POOL)
        ctx.dirty = True  # For the next pause to begin.


def watch_in_turn(ctx: Context, name: str, host: str) -> None:
    """For a resource that is known to run there.

    It keeps its place beside its neighbours, as each batch costs their host a whole inventory.
    """
    own, now = ctx.leader.pacing, ctx.now.monotonic
    if now >= own.counted_until:
        own.watches, own.counted_until = 0, now + PAUSE
    if own.watches >= AT_ONCE or name in own.unwatched:
        own.unwatched[name], ctx.dirty = None, True
    else:
        own.watches += 1
        orders.watch(ctx, name, host)


def _is_untouched(ctx: Context, name: str) -> bool:
    resource = ctx.state.resources.get(name)
    return bool(
        resource and resource.is_new and not (resource.holds or locate.has_begun(ctx, name))
    )
