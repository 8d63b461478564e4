"""Fencing for hosts with no BMC: the agent feeds its watchdog only while its lease is fresh.

A lease runs from the moment a heartbeat was sent, which is before the revocation. So

    wait > lease + the device's real timeout

outlasts the last feeding. We wait twice the timeout, and a margin for clocks that drift.
"""

from reberth.events import facts
from reberth.events.orders import Renewal
from reberth.events.reports import Heartbeat
from reberth.services.controller.context import Context

MARGIN = 5.0
RENEWALS_PER_LEASE = 6


def renew(ctx: Context, name: str, beat: Heartbeat) -> None:
    host, device = ctx.state.hosts[name], ctx.state.spec.hosts[name].watchdog
    if device is None or host.revoked or not (ctx.state.armed or host.watchdog_armed):
        return
    lease = ctx.state.spec.settings.watchdog_lease
    token = beat.boot, beat.incarnation
    if ctx.leader.watchdog.renewed.every(name, lease / RENEWALS_PER_LEASE, token, background=True):
        renewal = Renewal(
            boot=beat.boot, incarnation=beat.incarnation, seq=beat.seq, seconds=lease, device=device
        )
        ctx.turn.notices.append((name, renewal))


def revoke(ctx: Context, name: str, cause: int | None) -> None:
    host = ctx.state.hosts[name]
    if host.machine.watchdog and not host.revoked:
        wait = host.longest_lease + 2 * host.machine.watchdog + MARGIN
        ctx.record(facts.WatchdogRevoked(host=name, boot=host.boot, wait=wait), cause)


def is_waited_out(ctx: Context, name: str, revoked: facts.WatchdogRevoked) -> bool:
    return ctx.leader.watchdog.revoked.elapsed(name, revoked.wait, revoked.position)
