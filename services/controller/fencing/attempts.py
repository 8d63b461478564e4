"""From the order to fence a host to the proof that it is off (safety rules 4 and 5)."""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.facts import FenceKind
from reberth.events.jobs import ClaimAsked, FenceReported, Job
from reberth.events.proofs import Proof
from reberth.events.support.text import counted
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import (
    device_checks,
    device_proof,
    power_on,
    waits,
    watchdog,
)
from reberth.services.controller.hosts import shutdown
from reberth.services.projector import devices
from reberth.services.projector.state import Fencing, Host

SEND_AGAIN = 2.0
UNCLAIMED = 10.0  # Then an alert asks after the workers.
STALLED = 20.0  # Then the next attempt starts beside the one that has not ended.
LONGEST_MESSAGE = 1000

_FLAWS: dict[device_proof.Flaw, str] = {
    "redeclared": "that level is not declared so now",
    "untrusted": "that level is no longer trusted",
    "still-running": "the host still answers",
}


def can_switch(ctx: Context, name: str, drill: bool) -> bool:
    return bool((devices.fit_levels if drill else devices.usable_levels)(ctx.state, name))


def _is_running(ctx: Context, name: str) -> bool:
    heard = ctx.liveness.hears(name) and ctx.state.hosts[name].alive
    return heard or bool(ctx.liveness.by_host[name].hypervisor_answers)


def order(
    ctx: Context, name: str, kind: FenceKind, why: str, cause: int | None = None, tries: int = 1
) -> None:
    if can_switch(ctx, name, kind == "drill"):
        host, running = ctx.state.hosts[name], _is_running(ctx, name)
        read_on = ctx.liveness.by_host[name].power in ("on", "disputed")
        was_on = running or read_on or bool(host.fencing and host.fencing.order.was_on)
        ordered = facts.FenceOrdered(
            host=name,
            boot=host.boot,
            kind=kind,
            why=why,
            tries=tries,
            running=running,
            was_on=was_on,
        )
        ctx.record(ordered, cause)
    else:
        watchdog.revoke(ctx, name, why, cause, for_good=kind != "silence")


def prove(
    ctx: Context, name: str, by: Proof, evidence: str, cause: int | None = None, since: int = 0
) -> None:
    host = ctx.state.hosts[name]
    event = facts.HostFenced(host=name, boot=host.boot, proof=by, evidence=evidence, since=since)
    was_alive = host.alive
    ctx.record(event, cause)
    if was_alive:
        shutdown.boot_ended(ctx, name)
    ctx.liveness.fall_silent(name)
    ctx.liveness.by_host[name].forget_findings()


def claim_asked(ctx: Context, note: ClaimAsked) -> None:
    """Claims are granted after this turn's verdicts, which may have withdrawn the attempt."""
    ctx.leader.attempts.claims_asked.append(note)
    ctx.dirty = True


def grant_claims(ctx: Context) -> None:
    requests = ctx.leader.attempts.claims_asked
    if not ctx.liveness.caught_up:
        return
    for note in requests:
        host = ctx.state.hosts.get(note.host)
        fencing = host and host.fencing
        if note.power_on:
            power_on.grant(ctx, note)
        elif fencing and fencing.claim is None and fencing.order.position == note.attempt:
            claimed = facts.FenceClaimed(host=note.host, claim=note.claim, claimant=note.claimant)
            ctx.record(claimed, note.attempt)
    requests.clear()


def reported(ctx: Context, note: FenceReported) -> None:
    requests = ctx.leader.attempts.claims_asked
    requests[:] = [each for each in requests if each.claim != note.claim]
    host = ctx.state.hosts.get(note.host)
    claim = host.claims.get(note.claim) if host else None
    if host is None or claim is None:
        return
    name, message, flaw = note.host, note.message[:LONGEST_MESSAGE], None
    if note.off:
        declared, trusted = devices.fit_devices(ctx.state, name), devices.trusted(ctx.state, name)
        if flaw := device_proof.flaw_in(note, declared, trusted, _is_running(ctx, name)):
            message = f"{message}, but {_FLAWS[flaw]}"
    off = note.off and not flaw
    ended = facts.ClaimEnded(
        host=name, claim=note.claim, off=off, message=message, devices=note.devices, on=note.on
    )
    position = ctx.record(ended, claim.position)
    ctx.leader.attempts.last_error[name] = message
    if not note.off or claim.kind == "drill":
        return
    if off and claim.boot == host.boot:
        device_checks.judge(ctx, name, note.read_on, "trusted", "it read on just before the off")
        was_alive = host.alive
        prove(ctx, name, "power-off", message, position, since=claim.position)
        if was_alive and claim.kind != "operator" and (claim.was_on or note.read_on):
            power_on.after_fence(ctx, name, host)
    else:  # No proof about this boot, but no place for new work until it is heard again.
        ctx.liveness.fall_silent(name)


def decide(ctx: Context, name: str, host: Host) -> None:
    if evidence := watchdog.proof(ctx, name, host):
        prove(ctx, name, "watchdog", evidence, host.revoked.position if host.revoked else None)
    if host.fencing:
        _pursue(ctx, name, host, host.fencing)
    if not host.fencing or host.fencing.claim:
        ctx.alert(Alert.FENCE_UNCLAIMED, name, None)
    remedy = f"It is tried again. If it is off, run `reberth confirm-off {name}`"
    failed = host.fence_failed and f"{name} is not proven off: {host.fence_failed}. {remedy}"
    if not host.fencing:
        ctx.leader.attempts.progress.cancel(name)
        ctx.alert(Alert.FENCE_FAILED, name, None if host.revoked else failed, host.cause)
    if not (host.fencing or host.fence_failed):
        ctx.leader.attempts.failed_rounds.pop(name, None)
    _review_claims(ctx, name, host)


def retry_at(ctx: Context, name: str) -> float:
    """Soon if the device answers when it is read. One that does not is still tried, but rarely."""
    rounds, ended = ctx.leader.attempts.failed_rounds.setdefault(name, (0, ctx.now.monotonic))
    answers = ctx.liveness.by_host[name].power != "unknown"
    return ended + (waits.before_retry(rounds) if answers else waits.LAST_RETRY)


def _pursue(ctx: Context, name: str, host: Host, fencing: Fencing) -> None:
    attempt = fencing.order.position
    if fencing.claim is None:
        if ctx.leader.attempts.job_sent.every(name, SEND_AGAIN, attempt):
            ctx.turn.jobs.append(Job("fence", name))
        if ctx.leader.attempts.progress.elapsed(name, UNCLAIMED, attempt, background=True):
            ctx.alert(Alert.FENCE_UNCLAIMED, name, f"no worker has taken the job of fencing {name}")
    elif fencing.off:
        _judge_drill(ctx, name, attempt, fencing.devices)
    else:
        wait = STALLED if fencing.off is None else 2.0 ** (fencing.order.tries - 1)
        last = fencing.order.tries >= ctx.state.spec.settings.fence_attempts
        over = last and fencing.off is False
        if over or ctx.leader.attempts.progress.elapsed(name, wait, (attempt, fencing.off)):
            _try_again(ctx, name, host, fencing.order, last)


def _try_again(ctx: Context, name: str, host: Host, tried: facts.FenceOrdered, last: bool) -> None:
    if not last and can_switch(ctx, name, tried.kind == "drill"):
        order(ctx, name, tried.kind, tried.why, tried.position, tried.tries + 1)
        return
    error = ctx.leader.attempts.last_error.get(name, "no result has come")
    if tried.kind == "drill":
        _end_drill(ctx, name, False, f"the fence device of {name} failed: {error}")
    else:
        signs, failed = ctx.liveness.by_host[name], ctx.leader.attempts.failed_rounds
        answered = failed[name][0] + (signs.power != "unknown") if name in failed else 0
        failed[name] = answered, ctx.now.monotonic
        signs.forget_findings()
        why = f"{counted(tried.tries, 'attempt')} to fence it failed ({error})"
        ctx.record(facts.FenceDropped(host=name, why=why, failed=True), tried.position)
        watchdog.revoke(ctx, name, why, tried.position, for_good=tried.kind != "silence")


def _judge_drill(ctx: Context, name: str, attempt: int, level: tuple[str, ...]) -> None:
    """The device says off. That is proof only if the host falls silent too."""
    timeout = ctx.state.spec.settings.host_timeout
    if not ctx.leader.attempts.progress.elapsed(name, timeout, (attempt, "drill")):
        return
    if name in ctx.liveness.silent:
        prove(ctx, name, "power-off", "a drill: it read back off, and fell silent", attempt)
        device_checks.judge(ctx, name, level, "trusted", "it passed a drill", by_drill=True)
        _end_drill(ctx, name, True, f"the fence device of {name} controls that machine")
    elif ctx.liveness.by_host[name].trusted:
        device_checks.judge(ctx, name, level, "miswired", "the host outlived a drill")
        _end_drill(ctx, name, False, f"the fence device of {name} reads off, but {name} runs on")
    else:
        ctx.leader.attempts.progress.cancel(name)
        ctx.reconsider(name)


def _end_drill(ctx: Context, name: str, passed: bool, message: str) -> None:
    position = ctx.record(facts.DrillEnded(host=name, passed=passed, message=message))
    ctx.alert(Alert.DRILL_FAILED, name, None if passed else message, position)


def _review_claims(ctx: Context, name: str, host: Host) -> None:
    message = None
    if host.claims:
        oldest = next(iter(host.claims.values()))
        count = sum(len(level.devices) for level in ctx.state.spec.hosts[name].fence)
        longest = 4 * max(count, 1) * ctx.state.spec.settings.fence_timeout
        if ctx.leader.attempts.claim_open.elapsed(name, longest, oldest.position, background=True):
            message = (
                f"a fence job on {oldest.claimant.hostname} (process {oldest.claimant.pid}) may "
                f"still switch {name} off, so it is held out. Once that job is gone, run "
                f"`reberth release-claims {name}`"
            )
    ctx.alert(Alert.CLAIM_OVERDUE, name, message)
