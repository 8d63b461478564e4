"""Gathers the evidence on each silent host for `policy.verdict`, and acts on the verdict."""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.drivers import hypervisor_among
from reberth.events.slots import SlotVerdict
from reberth.events.support.text import duration, listing
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import attempts, policy, second_opinion, watchdog
from reberth.services.controller.fencing.policy import Cause, Evidence, Fence, Hold, Reason, Wait
from reberth.services.controller.hosts import heartbeats, log_loss, probes
from reberth.services.controller.hosts.liveness import HostLiveness
from reberth.services.controller.storage import evidence as slots
from reberth.services.projector.devices import can_fence, watchdog_timeout
from reberth.services.projector.state import Host

_CAUSES = {Cause.READS_OFF: "its fence device reads off", Cause.SILENT: "it is silent"}
_REASONS = {
    Reason.MAINTENANCE: "it is in maintenance",
    Reason.SITE_DOWN: "the site is shut down",
    Reason.CONTESTED: "two machines claim its name",
    Reason.AGENT_STOPPED: "its agent was stopped on purpose, and has {grace} to come back",
    Reason.BOOTING: "it may still be booting after a cold start, and has {boot_grace} for that",
    Reason.ISOLATED: (
        "its slot shows that it is alive, so its guests run on. Mend its way to Redis, or run "
        "`reberth fence {host}`"
    ),
    Reason.WAS_ISOLATED: (
        "it was alive when its slot was last read, and no host can read that now. Mend its way to "
        "Redis, or run `reberth fence {host}`. If it is off, run `reberth confirm-off {host}`"
    ),
    Reason.MASS_FAILURE: "too many hosts are silent",
    Reason.NO_FENCE_DEVICE: (
        "it has no fence device to use. Once it is off, run `reberth confirm-off {host}`"
    ),
    Reason.STILL_ANSWERS: (
        "its {hypervisor} still answers. Start its agent, or run `reberth fence {host}`"
    ),
    Reason.NO_OPINION: "nobody has said whether its {hypervisor} answers; can a worker ask it?",
    Reason.NOT_ARMED: "the pool is not armed",
    Reason.FENCE_FAILED: "every attempt has failed",
}
_SHOWN_OTHERWISE = (Reason.NOT_ARMED, Reason.FENCE_FAILED)


def decide(ctx: Context) -> None:
    if not ctx.liveness.caught_up:
        return
    _apply_brake(ctx)
    for name, signs in list(ctx.liveness.silent.items()):
        host = ctx.state.hosts[name]
        if host.state == "lost":
            evidence = _evidence(ctx, name, host, signs)
            _act(
                ctx,
                name,
                host,
                policy.verdict(evidence, ctx.state.spec.settings, ctx.now.monotonic),
            )
        elif host.state == "fenced":
            _prove_afresh(ctx, name, host, signs)


def _evidence(ctx: Context, name: str, host: Host, signs: HostLiveness) -> Evidence:
    brake = ctx.leader.silent_hosts
    evidence = Evidence(
        silent_since=signs.silent_since,
        patience=heartbeats.patience(ctx, signs),
        reads_off=signs.reads_off,
        can_be_fenced=can_fence(ctx.state, name),
        retry_at=attempts.retry_at(ctx, name) if host.fence_failed else None,
        # To wait out a watchdog harms no host that is booting.
        booting=host.booting and attempts.can_switch(ctx, name, drill=False),
        in_maintenance=host.drained
        and not (_costs_nothing(ctx, name) and heartbeats.is_awaited(ctx, name)),
        site_down=ctx.state.shut_down,
        contested=host.contested,
        agent_left=host.agent_left,
        slot="awaited" if slots.is_awaited(ctx, name, host) else _slot_verdict(host),
        slot_unread=bool(host.slot_verdict and host.slot_verdict.unread),
        mass_failure=brake.braked,
        grace_until=brake.grace_until,
        armed=ctx.state.armed,
    )
    if not second_opinion.is_wanted(ctx, name, host):
        return evidence
    if signs.hypervisor_answers is None:
        return evidence._replace(second_opinion="awaited")
    return evidence._replace(second_opinion="alive" if signs.hypervisor_answers else "dead")


def _costs_nothing(ctx: Context, name: str) -> bool:
    """To prove an emptied host off, which somebody may be working on."""
    by_watchdog = watchdog_timeout(ctx.state.hosts[name]) and not attempts.can_switch(
        ctx, name, drill=False
    )
    return ctx.liveness.by_host[name].looks_off or bool(by_watchdog)


def _slot_verdict(host: Host) -> SlotVerdict | None:
    return host.slot_verdict.verdict if host.slot_verdict else None


def _act(ctx: Context, name: str, host: Host, verdict: policy.Verdict) -> None:
    reason = verdict.reason if isinstance(verdict, Hold) else None
    why = _in_words(ctx, name, reason) if reason else "it has more time to answer"
    told = reason not in (None, *_SHOWN_OTHERWISE) and not (
        host.drained or ctx.leader.silent_hosts.braked
    )
    ctx.alert(Alert.HOST_HELD, name, f"{name} is silent and is not fenced: {why}" if told else None)
    withheld = None
    if reason is Reason.NOT_ARMED:
        withheld = "fence it" + (f" and recover {listing(host.holds)}" if host.holds else "")
    if host.withheld != withheld:
        ctx.record(facts.Withheld(host=name, action=withheld), host.cause)
    match verdict:
        case Fence(cause):
            if not host.fencing:
                attempts.order(ctx, name, "silence", _CAUSES[cause], host.cause)
            if ctx.liveness.by_host[name].power == "unknown":  # Its BMC may have died with it.
                watchdog.revoke(ctx, name, _CAUSES[cause], host.cause, for_good=False)
        case Wait(until=until) | Hold(until=until):
            if until is not None:
                left = until - ctx.now.monotonic
                ctx.leader.silent_hosts.verdict_due.start(name, left, background=bool(reason))
            if host.fencing and host.fencing.order.kind == "silence" and not host.fencing.claim:
                ctx.record(facts.FenceDropped(host=name, why=why))
            if reason is Reason.FENCE_FAILED:
                watchdog.revoke(ctx, name, why, host.cause, for_good=False)
            elif reason not in (None, Reason.NO_OPINION):  # No news is no reason to start over.
                watchdog.withdraw(ctx, name, why)


def _in_words(ctx: Context, name: str, reason: Reason) -> str:
    settings = ctx.state.spec.settings
    grace, boot_grace = duration(settings.agent_grace), duration(settings.boot_grace)
    hypervisor = hypervisor_among(ctx.state.hosts[name].machine.drivers)
    return _REASONS[reason].format(
        host=name, grace=grace, boot_grace=boot_grace, hypervisor=hypervisor
    )


def _apply_brake(ctx: Context) -> None:
    """Hold all fencing while so many hosts are silent that the fault may be ours."""
    hosts, silent, brake = ctx.state.hosts, ctx.liveness.silent, ctx.leader.silent_hosts
    settings, now = ctx.state.spec.settings, ctx.now.monotonic
    unexplained = [
        name
        for name, signs in silent.items()
        if hosts[name].alive
        and not (hosts[name].drained or signs.reads_off)
        and _slot_verdict(hosts[name]) not in ("isolated", "dead")
        and not policy.excused_until(hosts[name].agent_left, signs.silent_since, settings, now)
    ]
    was_braked, brake.braked, heard = brake.braked, False, True
    if any(hosts[name].state == "lost" for name in unexplained):
        serving = [name for name, host in hosts.items() if host.alive and not host.drained]
        off = sum(name in silent and silent[name].reads_off for name in serving)
        heard = any(signs.trusted for signs in ctx.liveness.beating.values())
        brake.braked = policy.is_mass_failure(len(unexplained), len(serving) - off, heard)
    message = None
    if brake.braked:
        what = f"{len(unexplained):,} hosts fell silent" if heard else "no host is heard at all"
        message = (
            f"{what} ({listing(sorted(unexplained))}), so "
            "the fault may be ours and none is fenced. Check the network, or use `reberth fence` "
            "or `reberth confirm-off`"
        )
    elif was_braked:
        brake.grace_until = ctx.now.monotonic + heartbeats.GRACE
    ctx.alert(Alert.MASS_FAILURE, "", message)


def _prove_afresh(ctx: Context, name: str, host: Host, signs: HostLiveness) -> None:
    """It may have been switched on since its proof. If it has, its agent will report."""
    old = heartbeats.is_proof_too_old(host, signs)
    message = (
        f"a migration to {name} is unresolved until that host reports or is proven off again. "
        f"If it is off, run `reberth confirm-off {name}`"
    )
    stuck, timer = old and not host.fencing, ctx.leader.silent_hosts.proof_too_old
    if not stuck or timer.elapsed(name, probes.LATER, signs.prove_after):
        ctx.alert(Alert.HOST_HELD, name, message if stuck else None)
    if (
        signs.looks_off
        and not (host.fencing or ctx.state.shut_down)
        and (old or log_loss.awaits(ctx, name))
    ):
        attempts.order(ctx, name, "afresh", "its last proof is too old to rely on", ctx.state.doubt)


def welcome_back(ctx: Context, name: str, host: Host) -> None:
    """A host that is no longer silent, or no longer known to be, is not fenced for silence."""
    if name in ctx.liveness.silent:
        return
    heard = ctx.liveness.by_host[name].trusted
    if host.fencing and host.fencing.order.kind in ("silence", "afresh"):
        why = "it is heard again" if heard else "the controller itself was not listening"
        ctx.record(facts.FenceDropped(host=name, why=why))
    if heard:
        watchdog.withdraw(ctx, name, "it is heard again")
    if host.state == "lost" and heard and not host.claims and not host.revoked:
        ctx.record(facts.HostReturned(host=name), host.cause)
    if heard and (host.silent_for or host.booting):
        ctx.record(facts.HostSilent(host=name, seconds=0.0))
    if host.state != "lost":
        ctx.alert(Alert.HOST_HELD, name, None)
        if host.withheld:
            ctx.record(facts.Withheld(host=name, action=None))
