"""Renews each watchdog's lease, sets the terms that go with it, and ends quarantines."""

from reberth.events import facts, watchdog_timing
from reberth.events.alerts import Alert
from reberth.events.orders import Renewal, Reset
from reberth.events.reports import Heartbeat, Report
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import watchdog
from reberth.services.controller.hosts import remembering
from reberth.services.projector.state import Host

SEND_AGAIN = 2.0
RELEASE_OVERDUE = 15.0


def renew(ctx: Context, name: str, beat: Heartbeat) -> None:
    own, host, settings = ctx.leader.watchdog_terms, ctx.state.hosts[name], ctx.state.spec.settings
    if host.revoked:
        if not host.revoked.withdrawable:
            reset(ctx, name, beat)
        return
    device, quarantined = ctx.state.spec.hosts[name].watchdog, host.machine.quarantined
    unsettled = not _has_its_terms(host)
    if device is None or not (ctx.state.armed or host.watchdog_armed or unsettled or quarantined):
        return
    if quarantined and host.unsure is not None:
        return
    seconds = watchdog_timing.validity(settings)
    told = unsettled and remembering.is_remembered(ctx, name, host.terms.position)
    token = beat.boot, beat.incarnation, told and host.terms, quarantined, seconds
    # A little early, or it would slip to every third heartbeat where two are meant.
    every = watchdog_timing.interval(settings) - settings.heartbeat / 2
    if own.renewed.every(name, every, token, background=not (told or quarantined)):
        if quarantined and not host.resumed:
            ctx.record(facts.QuarantineLifted(host=name), host.cause)
        renewal = Renewal(
            boot=beat.boot,
            incarnation=beat.incarnation,
            seq=beat.seq,
            seconds=seconds,
            device=device,
            timeout=settings.watchdog_timeout,
            terms=host.terms if told else None,
            resume=quarantined,
        )
        ctx.turn.notices.append((name, renewal))


def reset(ctx: Context, name: str, report: Report) -> None:
    """A boot that is counted as off would otherwise feed on from its slot, or in quarantine."""
    own = ctx.leader.watchdog_terms
    if ctx.state.hosts[name].machine.terms and own.reset.every(name, SEND_AGAIN, background=True):
        ctx.turn.notices.append((name, Reset(identity=report.identity, boot=report.boot)))


def _has_its_terms(host: Host) -> bool:
    return host.machine.terms in ((), (host.terms,))


def decide(ctx: Context, name: str, host: Host) -> None:
    if not (host.machine.terms or host.watchdog_armed or ctx.state.alerts):
        return
    if host.machine.quarantined and remembering.cannot_be_vouched_for(ctx, name, host):
        why = "it may have been counted as off in a part of the log that is lost"
        watchdog.revoke(ctx, name, why, host.cause, for_good=True)
    # One change at a time, so that the agent's terms and the log's are all that can be in force.
    free = host.alive and not host.revoked and host.unsure is None
    if free and host.machine.terms == (host.terms,):
        _set_terms(ctx, name, host)
    _review(ctx, name, host)


def _set_terms(ctx: Context, name: str, host: Host) -> None:
    was_armed = host.watchdog_armed or host.terms.released
    released = was_armed and (
        ctx.state.mode != "armed" or host.machine.leaving or host.ready_for_off
    )
    slots = tuple(sorted(host.echoed))
    wanted = (slots, released) != (host.terms.slots, host.terms.released)
    if wanted and remembering.may_ask(ctx, name):
        ctx.record(facts.WatchdogTermsSet(host=name, slots=slots, released=released))
        remembering.is_remembered(ctx, name, host.terms.position)


def _review(ctx: Context, name: str, host: Host) -> None:
    timer, machine = ctx.leader.watchdog_terms.release, host.machine
    held = host.alive and host.is_guarded and (machine.leaving or ctx.state.mode != "armed")
    if not held:
        timer.cancel(name)
    message = None
    if held and timer.elapsed(name, RELEASE_OVERDUE):
        message = (
            f"the watchdog of {name} is still armed, so its guests are paused if it is cut off or "
            "its agent stops. It is released once that host, and half of the others, are heard"
        )
    elif host.alive and machine.nowayout:
        message = f"the watchdog of {name} has nowayout set, so stopping its agent resets that host"
    ctx.alert(Alert.WATCHDOG_ARMED, name, message)
    waits = host.state == "up" and machine.quarantined and not host.resumed
    message = f"{name} stays in quarantine until most hosts have said that the log lost nothing"
    ctx.alert(Alert.HOST_QUARANTINED, name, message if waits and host.unsure is not None else None)
