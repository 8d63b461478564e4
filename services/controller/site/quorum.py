"""Lets a startup do without a dark host, though Redis has restarted (safety rule 8).

The log has that host as empty. Its lost end could only say otherwise if it held a startup. So no
startup gives out work until half of the hosts have stored its position on their own disks. If more
than half later report no position beyond what the log kept, then no such startup was lost.
"""

from collections.abc import Collection

from reberth.events.orders import Remember
from reberth.services.controller.context import Context
from reberth.services.projector.state import Site

SEND_AGAIN = 1.0


def stored_by(ctx: Context, site: Site) -> list[str]:
    """The hosts that are heard and have stored the startup. The others are asked to."""
    stored = []
    for name, host in ctx.state.hosts.items():
        if host.state != "up" or not ctx.liveness.hears(name):
            continue
        if (ctx.liveness.by_host[name].remembered or 0) >= site.startup or not host.boot:
            stored.append(name)
        elif ctx.leader.quorum.asked.every(name, SEND_AGAIN):
            notice = Remember(boot=host.boot, incarnation=host.incarnation, position=site.startup)
            ctx.turn.notices.append((name, notice))
    return stored


def is_enough(site: Site, stored: Collection[str]) -> bool:
    return 2 * sum(name in site.hosts for name in stored) >= len(site.hosts)


def excuses(ctx: Context, name: str, survey: int) -> bool:
    """Whether a doubt need not wait for this silent host, which a shutdown left empty."""
    site, host = ctx.state.site, ctx.state.hosts[name]
    empty = host.drained if host.ready_for_off else bool(site) and host.state == "fenced"
    if not empty or ctx.liveness.hears(name):
        return False
    if ctx.liveness.by_host[name].reads_off:  # Whatever it was given, it has no longer.
        return True
    if site is None:
        return False
    return 2 * sum(_denies_a_startup(ctx, site, each, survey) for each in site.hosts) > len(
        site.hosts
    )


def _denies_a_startup(ctx: Context, site: Site, name: str, survey: int) -> bool:
    host = ctx.state.hosts.get(name)
    if host is None or host.identity != site.hosts[name]:
        return False
    kept, signs = host.vouches_for, ctx.liveness.by_host[name]
    was_down = site.began <= kept and not 0 < site.startup <= kept
    answered = signs.surveyed >= survey and signs.remembered is not None
    return was_down and answered and (signs.remembered or 0) <= kept
