"""Waits for the last writes of a guest that was moved by hand, and is then found nowhere.

It has ended on some host, and an agent that never saw it there does not hold it.
"""

from reberth.events.support.text import listing
from reberth.services.controller.context import Context
from reberth.services.controller.health import excuses
from reberth.services.projector import health

LONG_BEFORE = 120.0  # A host that has had no storage for this long did not take the guest in.


def may_still_land(ctx: Context, name: str, search: int) -> bool:
    """The wait also gives an agent that has just started the time to find its storage away."""
    if ctx.state.resources[name].holds or not health.needs(ctx.state, name):
        return False
    timer = ctx.leader.queued_writes.landing
    if _where_queued(ctx, name):
        timer.cancel(name)
        return True
    return not timer.elapsed(name, excuses.STOP_AGAIN, search)


def obstacle(ctx: Context, name: str) -> str | None:
    hosts = _where_queued(ctx, name)
    remedy = "Mend the storage there, or use `reberth fence` or `reberth confirm-off`"
    return f"its last writes may be queued on {listing(hosts)}. {remedy}" if hosts else None


def _where_queued(ctx: Context, name: str) -> list[str]:
    source = ctx.state.resources[name].vanished_from
    return [
        each
        for each, host in ctx.state.hosts.items()
        if host.alive and each != source and excuses.storage_away(ctx, name, each)
        if not _was_cut_off_before(ctx, name, each)
    ]


def _was_cut_off_before(ctx: Context, name: str, host: str) -> bool:
    """A source that has been lost since then may have told of the move late."""
    resource, hosts = ctx.state.resources[name], ctx.state.hosts
    source = hosts.get(resource.vanished_from or "")
    if source is None or resource.search is None:
        return False
    latest = resource.search.since - ctx.state.spec.settings.host_timeout - LONG_BEFORE
    verdicts = (hosts[host].storage[each] for each in health.missed(ctx.state, name, host))
    return any(each.at < latest and each.position > (source.cause or 0) for each in verdicts)
