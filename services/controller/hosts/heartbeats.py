"""When silence makes a host lost, and when a lost host is fenced (safety rules 6 and 7)."""

import math

from reberth.events import facts
from reberth.events.support.text import counted, duration, listing
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import attempts
from reberth.services.controller.hosts import log_loss, probes
from reberth.services.controller.hosts.liveness import HostLiveness
from reberth.services.projector import devices
from reberth.services.projector.state import Host

GRACE = 30.0  # For a host not heard since we ourselves were deaf.
OPINION_OVERDUE = 30.0
MISSED = 2.1  # Heartbeats: two have been missed, and a late one has had its chance.


def contact_lost(ctx: Context) -> None:
    for name, signs in ctx.liveness.by_host.items():
        ctx.liveness.restart_silence(name, ctx.now.monotonic)
        signs.trusted = False
        ctx.reconsider(name)


def next_silence(ctx: Context) -> float:
    for signs in ctx.liveness.beating.values():
        return signs.since + MISSED * ctx.state.spec.settings.heartbeat
    return math.inf


def notice(ctx: Context) -> None:
    while next_silence(ctx) <= ctx.now.monotonic:
        ctx.liveness.fall_silent(next(iter(ctx.liveness.beating)))
        ctx.dirty = True


def judge(ctx: Context) -> None:
    if not ctx.liveness.caught_up:
        return
    silent = [(name, ctx.state.hosts[name], signs) for name, signs in ctx.liveness.silent.items()]
    for name, host, signs in silent:
        _investigate(ctx, name, host, signs)
        if host.state == "up":
            _judge_lost(ctx, name, signs)
    braked = _apply_brake(ctx)
    for name, host, signs in silent:
        if host.state == "lost":
            _judge_fence(ctx, name, host, signs, braked)
        elif host.state == "fenced":
            _prove_afresh(ctx, name, host, signs)


def _investigate(ctx: Context, name: str, host: Host, signs: HostLiveness) -> None:
    suspect = host.alive and not host.drained
    awaited = log_loss.awaits(ctx, name)
    if host.boot and not host.fencing and (suspect or awaited or _proof_is_old(host, signs)):
        probes.read_power(ctx, name)
    if awaited or (suspect and "libvirt" in host.machine.drivers):
        probes.ask_libvirt(ctx, name)


def _wants_opinion(ctx: Context, name: str) -> bool:
    spec, drivers = ctx.state.spec, ctx.state.hosts[name].machine.drivers
    return (
        spec.settings.second_opinion == "alert"
        and bool(spec.hosts[name].uri)
        and "libvirt" in drivers
    )


def patience(ctx: Context, signs: HostLiveness) -> float:
    timeout = ctx.state.spec.settings.host_timeout
    return timeout if signs.trusted else max(timeout, GRACE)


def _wait(ctx: Context, name: str, until: float, background: bool = False) -> bool:
    left = until - ctx.now.monotonic
    if left > 0:
        ctx.timers.start(("pool", name, "silence"), left, background=background)
    return left > 0


def _judge_lost(ctx: Context, name: str, signs: HostLiveness) -> None:
    if signs.reads_off or not _wait(ctx, name, signs.since + patience(ctx, signs)):
        ctx.timers.cancel(("pool", name, "silence"))
        lost = facts.HostLost(
            host=name,
            silent_for=round(ctx.now.monotonic - signs.since, 3),
            last_heartbeat=signs.heard_at and round(signs.heard_at, 3),
            reads_off=signs.reads_off,
        )
        ctx.record(lost)


def _apply_brake(ctx: Context) -> bool:
    """Whether so many hosts are silent that the fault may be ours."""
    hosts, by_host = ctx.state.hosts, ctx.liveness.silent
    suspects = [
        name
        for name, signs in by_host.items()
        if hosts[name].alive and not hosts[name].drained and not signs.reads_off
    ]
    unexplained = [name for name in suspects if not _excused_until(ctx, name)]
    braked = False
    if any(hosts[name].state == "lost" for name in unexplained):
        serving = [name for name, host in hosts.items() if host.alive and not host.drained]
        off = sum(name in by_host and by_host[name].reads_off for name in serving)
        heard = any(signs.trusted for signs in ctx.liveness.beating.values())
        braked = too_many(len(unexplained), len(serving) - off, heard)
    if braked:
        message = (
            f"{counted(len(unexplained), 'host')} fell silent ({listing(sorted(unexplained))}), so "
            "the fault may be ours and none is fenced. Check the network, or use `reberth fence` "
            "or `reberth confirm-off`"
        )
        ctx.alert("mass-failure", "", message)
    elif ctx.alerting("mass-failure"):
        # A network that heals brings its hosts back one by one.
        ctx.liveness.grace_until = ctx.now.monotonic + GRACE
        ctx.alert("mass-failure", "", None)
    return braked


def too_many(silent: int, in_service: int, any_heard: bool) -> bool:
    return not any_heard or (silent >= 2 and 2 * silent >= in_service)


def _excused_until(ctx: Context, name: str) -> float | None:
    """An agent that said it was stopping has a while to come back."""
    until = ctx.liveness.by_host[name].since + ctx.state.spec.settings.agent_grace
    return until if ctx.state.hosts[name].agent_left and until > ctx.now.monotonic else None


def _judge_fence(ctx: Context, name: str, host: Host, signs: HostLiveness, braked: bool) -> None:
    spared = why_spare(ctx, name, host, signs, braked)
    alerted = spared if spared and not host.drained and not braked else None
    ctx.alert("host-held", name, alerted and f"{name} is silent and is not fenced: {alerted}")
    withheld = None
    if spared is None and not ctx.state.armed:
        spared = "the pool is not armed"
        withheld = "fence it" + (f" and recover {listing(host.holds)}" if host.holds else "")
    if host.withheld != withheld:
        ctx.record(facts.Withheld(host=name, action=withheld), host.cause)
    if spared is not None:
        if host.fencing and host.fencing.order.kind == "silence" and not host.fencing.claim:
            ctx.record(facts.FenceDropped(host=name, why=spared or "it has more time to answer"))
    elif not host.fencing and not host.revoked and (signs.reads_off or not host.fence_failed):
        why = "its fence device reads off" if signs.reads_off else "it is silent"
        attempts.order(ctx, name, "silence", why, host.cause)


def why_spare(ctx: Context, name: str, host: Host, signs: HostLiveness, braked: bool) -> str | None:
    """Why a lost host keeps its power for now. Empty while that is only a short wait."""
    if host.drained and not (signs.looks_off and log_loss.awaits(ctx, name)):
        return "it is in maintenance"
    if ctx.alerting("name-conflict", name):
        return "two machines claim its name"
    if signs.reads_off:
        return None
    if until := _excused_until(ctx, name):
        _wait(ctx, name, until, background=True)
        grace = duration(ctx.state.spec.settings.agent_grace)
        return f"its agent was stopped on purpose, and has {grace} to come back"
    if braked:
        return "too many hosts are silent"
    if not (devices.usable_levels(ctx.state, name) or host.machine.watchdog):
        return f"it has no fence device to use. Once it is off, run `reberth confirm-off {name}`"
    if _wait(ctx, name, max(signs.since + patience(ctx, signs), ctx.liveness.grace_until)):
        return ""
    if _wants_opinion(ctx, name) and signs.libvirt_answers is not False:
        alive = f"its libvirt still answers. Start its agent, or run `reberth fence {name}`"
        late = ctx.now.monotonic > signs.since + patience(ctx, signs) + OPINION_OVERDUE
        unasked = "nobody has said whether its libvirt answers; is a worker running?"
        return alive if signs.libvirt_answers else unasked if late else ""
    return None


def _proof_is_old(host: Host, signs: HostLiveness) -> bool:
    return host.state == "fenced" and host.off_since < signs.prove_after


def _prove_afresh(ctx: Context, name: str, host: Host, signs: HostLiveness) -> None:
    """It may have been switched on since its proof. If it has, its agent will report."""
    old = _proof_is_old(host, signs)
    message = (
        f"a migration to {name} is unresolved until that host reports or is proven off again. "
        f"If it is off, run `reberth confirm-off {name}`"
    )
    stuck = old and not host.fencing
    if not stuck or ctx.timers.elapsed(("pool", name, "afresh"), probes.LATER, signs.prove_after):
        ctx.alert("host-held", name, message if stuck else None)
    if signs.looks_off and not host.fencing and (old or log_loss.awaits(ctx, name)):
        attempts.order(ctx, name, "afresh", "its last proof is too old to rely on", ctx.state.doubt)


def welcome_back(ctx: Context, name: str, host: Host) -> None:
    """A host that is no longer silent, or no longer known to be, is not fenced for silence."""
    if name in ctx.liveness.silent:
        return
    heard = ctx.liveness.by_host[name].trusted
    if host.fencing and host.fencing.order.kind in ("silence", "afresh"):
        why = "it is heard again" if heard else "the controller itself was not listening"
        ctx.record(facts.FenceDropped(host=name, why=why))
    if host.state == "lost" and heard and not host.claims and not host.revoked:
        ctx.record(facts.HostReturned(host=name), host.cause)
    if host.state != "lost":
        ctx.alert("host-held", name, None)
        if host.withheld:
            ctx.record(facts.Withheld(host=name, action=None))
