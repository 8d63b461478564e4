"""When missed heartbeats make a host silent, and then lost (safety rule 6)."""

import math

from reberth.events import facts
from reberth.events.drivers import hypervisor_among
from reberth.services.controller.context import Context
from reberth.services.controller.hosts import log_loss, probes, witnesses
from reberth.services.controller.hosts.liveness import HostLiveness
from reberth.services.projector.state import Host

GRACE = 30.0  # For a host not heard since the leader itself was out of contact.
RECONNECT = 10.0  # Of that, at least this much in one piece.
MARKS = 6  # Times that a host's silence is logged before its time is up.
MISSED = 2.1  # Heartbeats: two have been missed, and a late one has had its chance.


def contact_lost(ctx: Context) -> None:
    for name, signs in ctx.liveness.by_host.items():
        ctx.liveness.restart_silence(name, ctx.now.monotonic, ctx.state.hosts[name].silent_for)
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
    for name, signs in ctx.liveness.silent.items() if ctx.liveness.caught_up else ():
        host = ctx.state.hosts[name]
        _investigate(ctx, name, host, signs)
        if host.state == "up":
            _judge_lost(ctx, name, signs)
        if host.alive and not host.drained and not signs.reads_off:
            _notice_cold_start(ctx, name, host, signs)
            _log_silence(ctx, name, host, signs)


def _investigate(ctx: Context, name: str, host: Host, signs: HostLiveness) -> None:
    suspect = host.alive and not host.drained
    awaited = is_awaited(ctx, name)
    if host.boot and not host.fencing and (suspect or awaited or is_proof_too_old(host, signs)):
        probes.read_power(ctx, name)
    if awaited or (suspect and hypervisor_among(host.machine.drivers)):
        probes.ask_hypervisor(ctx, name)


def is_awaited(ctx: Context, name: str) -> bool:
    """Something waits for it to report or be proven off, even if it holds nothing."""
    return log_loss.awaits(ctx, name) or witnesses.is_awaited(ctx, name)


def is_proof_too_old(host: Host, signs: HostLiveness) -> bool:
    return host.state == "fenced" and host.off_since < signs.prove_after


def patience(ctx: Context, signs: HostLiveness) -> float:
    timeout = ctx.state.spec.settings.host_timeout
    return timeout if signs.trusted else max(timeout, GRACE, signs.earlier + RECONNECT)


def _notice_cold_start(ctx: Context, name: str, host: Host, signs: HostLiveness) -> None:
    """Most of the hosts that are heard have booted since this one fell silent."""
    if host.booting or host.fencing or ctx.leader.heartbeats.last_boot < signs.since:
        return
    heard = [each for each in ctx.liveness.beating.values() if each.trusted]
    if heard and 2 * sum(each.booted_at >= signs.since for each in heard) > len(heard):
        ctx.record(facts.HostBooting(host=name))
        signs.earlier = signs.since - ctx.now.monotonic  # Its silence counts from now.


def rebooted(ctx: Context, name: str) -> None:
    ctx.leader.heartbeats.last_boot = ctx.liveness.by_host[name].booted_at = ctx.now.monotonic


def _log_silence(ctx: Context, name: str, host: Host, signs: HostLiveness) -> None:
    """A stall of Redis ends a leader's term, and stalls that recur must not hide a dead host."""
    settings = ctx.state.spec.settings
    grace = settings.boot_grace if host.booting else settings.agent_grace * host.agent_left
    allowed = max(settings.host_timeout, GRACE, grace)
    if host.silent_for >= allowed:
        return
    step, silence = allowed / MARKS, ctx.now.monotonic - signs.silent_since
    if silence >= host.silent_for + step:
        ctx.record(facts.HostSilent(host=name, seconds=silence // 1))
    wait = host.silent_for + step - silence
    ctx.leader.heartbeats.next_mark.start(name, wait, background=True)


def _judge_lost(ctx: Context, name: str, signs: HostLiveness) -> None:
    timer = ctx.leader.heartbeats.silence
    left = signs.silent_since + patience(ctx, signs) - ctx.now.monotonic
    if left > 0 and not signs.reads_off:
        timer.start(name, left)
        return
    timer.cancel(name)
    lost = facts.HostLost(
        host=name,
        silent_for=round(ctx.now.monotonic - signs.silent_since, 3),
        last_heartbeat=signs.heard_at and round(signs.heard_at, 3),
        reads_off=signs.reads_off,
    )
    ctx.record(lost)
