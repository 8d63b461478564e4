"""When missed heartbeats make a host silent, and then lost (safety rule 6)."""

import math

from reberth.events import facts
from reberth.events.drivers import hypervisor_among
from reberth.services.controller.context import Context
from reberth.services.controller.hosts import log_loss, probes
from reberth.services.controller.hosts.liveness import HostLiveness
from reberth.services.projector.state import Host

GRACE = 30.0  # For a host not heard since the leader itself was out of contact.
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
    for name, signs in ctx.liveness.silent.items() if ctx.liveness.caught_up else ():
        host = ctx.state.hosts[name]
        _investigate(ctx, name, host, signs)
        if host.state == "up":
            _judge_lost(ctx, name, signs)


def _investigate(ctx: Context, name: str, host: Host, signs: HostLiveness) -> None:
    suspect = host.alive and not host.drained
    awaited = log_loss.awaits(ctx, name)
    if host.boot and not host.fencing and (suspect or awaited or is_proof_too_old(host, signs)):
        probes.read_power(ctx, name)
    if awaited or (suspect and hypervisor_among(host.machine.drivers)):
        probes.ask_hypervisor(ctx, name)


def is_proof_too_old(host: Host, signs: HostLiveness) -> bool:
    return host.state == "fenced" and host.off_since < signs.prove_after


def patience(ctx: Context, signs: HostLiveness) -> float:
    timeout = ctx.state.spec.settings.host_timeout
    return timeout if signs.trusted else max(timeout, GRACE)


def _judge_lost(ctx: Context, name: str, signs: HostLiveness) -> None:
    timer = ctx.leader.heartbeats.silence
    left = signs.since + patience(ctx, signs) - ctx.now.monotonic
    if left > 0 and not signs.reads_off:
        timer.start(name, left)
        return
    timer.cancel(name)
    lost = facts.HostLost(
        host=name,
        silent_for=round(ctx.now.monotonic - signs.since, 3),
        last_heartbeat=signs.heard_at and round(signs.heard_at, 3),
        reads_off=signs.reads_off,
    )
    ctx.record(lost)
