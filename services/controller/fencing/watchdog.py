"""Fencing with no BMC: revoke the lease, poison the slots, and gather the evidence for a proof."""

from reberth.events import facts, watchdog_timing
from reberth.events.alerts import Alert
from reberth.events.support.text import duration, listing
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import watchdog_proof
from reberth.services.controller.fencing.watchdog_proof import Awaited, Evidence
from reberth.services.controller.hosts import remembering
from reberth.services.controller.storage import readers
from reberth.services.projector.devices import poison_needed, watchdog_timeout
from reberth.services.projector.state import Host

OVERDUE = 10.0

_AWAITED = {
    Awaited.ARMING: "it may not be armed",
    Awaited.VOUCHERS: "the log may have lost its end, and too few hosts can say that it has not",
    Awaited.REMEMBERING: "under half of the other hosts are heard, or all have been off since",
    Awaited.POISON: "no host can poison its slot on {slots}",
    Awaited.TIME: "its slot on {slots} has not stood still for long enough",
}


def revoke(ctx: Context, name: str, why: str, cause: int | None, for_good: bool) -> None:
    host = ctx.state.hosts[name]
    timeout = watchdog_timeout(host)
    if not (timeout or host.machine.quarantined) or not host.alive:
        return
    if host.revoked is None or (for_good and host.revoked.withdrawable):
        wait = _validity(ctx, host) + watchdog_timing.until_reset(timeout or 0.0)
        revoked = facts.WatchdogRevoked(
            host=name, boot=host.boot, wait=wait, why=why, withdrawable=not for_good
        )
        ctx.record(revoked, cause)


def withdraw(ctx: Context, name: str, why: str) -> None:
    revoked = ctx.state.hosts[name].revoked
    if revoked and revoked.withdrawable:
        ctx.record(facts.RevocationWithdrawn(host=name, why=why), revoked.position)


def proof(ctx: Context, name: str, host: Host) -> str | None:
    """Carry a revocation forward. Returns the evidence once the host is proven off."""
    own, revoked = ctx.leader.watchdog, host.revoked
    if revoked and not (host.machine.watchdog or host.machine.terms):
        why = "its agent has stopped or restarted since, and may have disarmed its watchdog"
        ctx.record(facts.RevocationWithdrawn(host=name, why=why), revoked.position)
        revoked = None
    if revoked is None:
        if own.remembered_at.pop(name, None) or own.overdue.deadline(name) > 0:
            own.overdue.cancel(name)
            own.due.cancel(name)
        ctx.alert(Alert.WATCHDOG_WAITS, name, None)
        return None
    evidence = _evidence(ctx, name, host, revoked)
    awaited = watchdog_proof.awaited(evidence)
    if awaited is None:
        return _in_words(evidence)
    able = all(evidence.slots.values())
    if awaited is Awaited.POISON and able and not host.poisoned:
        poisoned = facts.PoisonOrdered(host=name, boot=host.boot, storage=tuple(evidence.slots))
        ctx.record(poisoned, revoked.position)
    if (
        awaited is Awaited.TIME
        and (left := watchdog_proof.time_left(evidence, evidence.timeout or 0)) > 0
    ):
        own.due.start(name, left)
    elif own.overdue.elapsed(name, revoked.wait + OVERDUE, revoked.position):
        why = _AWAITED[awaited].format(slots=listing(evidence.slots))
        remedy = f"If it is off, run `reberth confirm-off {name}`"
        ctx.alert(
            Alert.WATCHDOG_WAITS, name, f"the watchdog of {name} proves nothing, as {why}. {remedy}"
        )
    return None


def _validity(ctx: Context, host: Host) -> float:
    return max(host.longest_lease, watchdog_timing.validity(ctx.state.spec.settings))


def _evidence(ctx: Context, name: str, host: Host, revoked: facts.WatchdogRevoked) -> Evidence:
    own, now = ctx.leader.watchdog, ctx.now.monotonic
    position, since = own.remembered_at.get(name, (0, now))
    # Asking hosts to remember more would keep them from vouching for it.
    if position != revoked.position and host.unsure is None:
        stored = revoked.position < ctx.state.position - len(ctx.turn.events) + 1
        if remembering.is_remembered(ctx, name, revoked.position) and stored:
            position, since = own.remembered_at[name] = revoked.position, now
        elif not stored:
            own.due.start(name, 0)
    remembered = position == revoked.position
    last_heard = ctx.liveness.by_host[name].since
    # Without an echo, the storage of that name may not be the medium that the host reads.
    readings = [
        each for each in readers.readings(ctx, name).values() if each.storage in host.echoed
    ]
    return Evidence(
        timeout=watchdog_timeout(host),
        validity=_validity(ctx, host),
        unrenewed_for=now - (min(last_heard, since) if remembered else last_heard),
        revoked_for=now - since if remembered else None,
        unsure=host.unsure is not None,
        slots={
            storage: [each for each in readings if each.storage == storage]
            for storage in poison_needed(host)
        },
    )


def _in_words(evidence: Evidence) -> str:
    lease = f"its lease has not been renewed for {duration(round(evidence.unrenewed_for))}"
    if not evidence.slots:
        return lease
    return f"{lease}, and its slot on {listing(evidence.slots)} is poisoned and stands still"
