"""Has the fence devices read, and logs which of them can be believed (safety rule 4)."""

import zlib
from collections.abc import Iterable

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.devices import Verdict, name_of
from reberth.events.jobs import FenceChecked, Job
from reberth.events.support.text import listing
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import device_proof, waits
from reberth.services.controller.leader_state import FIRST_RETRY, DeviceCheck
from reberth.services.projector import devices
from reberth.services.projector.state import Host

LAST_RETRY = 60.0  # The wait doubles after each check that leaves something open.

_HARM: dict[Verdict, str] = {
    "misreads": "read off while {host} ran, and proves nothing until it reads on",
    "miswired": "was switched off in a drill that {host} outlived, and is not used until a drill "
    "passes",
}


def take_over(ctx: Context) -> None:
    """Check again soon wherever the last leader left an alert, so that it can be cleared."""
    for name in ctx.raised(Alert.FENCE_DEVICE):
        ctx.leader.device_checks.by_host[name].failed = True


def decide(ctx: Context, name: str, host: Host) -> None:
    checks, fit = ctx.leader.device_checks.by_host[name], devices.fit_devices(ctx.state, name)
    occasion = host.boot, tuple(fit)
    if occasion != checks.occasion:
        # A new leader has no need to ask again what the log already says.
        inherited = checks.occasion is None and fit.keys() <= host.devices.keys()
        checks.occasion, checks.read_off = occasion, {}
        if fit and not inherited:
            _begin_round(ctx, name, checks)
    _weigh_off_readings(ctx, name, host, checks)
    if fit:
        _repeat(ctx, name, host, checks, fit.keys() <= set(devices.trusted(ctx.state, name)))
    else:
        ctx.alert(Alert.FENCE_DEVICE, name, None)
    harms = [
        f"{name_of(device)} {_HARM[host.devices[key]].format(host=name)}"
        for key, device in fit.items()
        if host.devices.get(key) in _HARM
    ]
    misreads = f"a fence device of {name} is wrong: {'; '.join(harms)}. Check its address and plug"
    ctx.alert(Alert.FENCE_MISREADS, name, misreads if harms else None)
    reasons = listing(each.reason for each in ctx.index.unfit.get(name, ()))
    unfit = f"a fence level of {name} is never used: {reasons}. Correct it, and `reberth apply`"
    ctx.alert(Alert.FENCE_UNFIT, name, unfit if name in ctx.index.unfit else None)


def check_soon(ctx: Context, name: str) -> None:
    if not (checks := ctx.leader.device_checks.by_host[name]).awaited:
        _begin_round(ctx, name, checks)


def _begin_round(ctx: Context, name: str, checks: DeviceCheck) -> None:
    checks.round += 1
    checks.retry = FIRST_RETRY
    _ask(ctx, name, checks)
    ctx.reconsider(name)


def _ask(ctx: Context, name: str, checks: DeviceCheck) -> None:
    checks.awaited = True
    ctx.leader.device_checks.next_check.cancel(name)
    ctx.turn.jobs.append(Job("check-fence", f"{name}/{_token(ctx, checks)}"))


def _token(ctx: Context, checks: DeviceCheck) -> str:
    return f"{zlib.crc32(ctx.token.encode()):x}-{checks.round}"


def _repeat(ctx: Context, name: str, host: Host, checks: DeviceCheck, all_trusted: bool) -> None:
    period = waits.between_checks(name, ctx.state.spec.settings.fence_check)
    broken = checks.failed or host.fence_failed
    if checks.awaited or broken or (not all_trusted and ctx.liveness.hears(name)):
        wait = min(checks.retry, period or LAST_RETRY)
    else:
        wait, checks.retry = period, FIRST_RETRY
    if wait and ctx.leader.device_checks.next_check.elapsed(name, wait, wait, background=True):
        checks.retry = min(2 * checks.retry, LAST_RETRY)
        _ask(ctx, name, checks)
        ctx.reconsider(name)


def checked(ctx: Context, note: FenceChecked) -> None:
    name, host = note.host, ctx.state.hosts.get(note.host)
    if host is None or note.token != _token(ctx, checks := ctx.leader.device_checks.by_host[name]):
        return
    checks.round, checks.awaited, checks.failed = checks.round + 1, False, bool(note.problem)
    problem = note.problem and f"{name} could not be fenced now: {note.problem}"
    ctx.alert(Alert.FENCE_DEVICE, name, problem)
    for key in note.on:
        checks.read_off.pop(key, None)
    if host.alive and ctx.liveness.hears(name):
        judge(ctx, name, note.on, "trusted", "it read on while the host was heard")
    if host.alive and note.hypervisor_answers:
        judge(
            ctx, name, note.off, "misreads", "it read off, and then the host's hypervisor answered"
        )
    read_off(ctx, name, note.off)
    if host.fence_failed and host.state == "up" and not problem and not note.off:
        ctx.record(facts.FenceDropped(host=name, why="its fence device answers again"))
    ctx.reconsider(name)


def read_off(ctx: Context, name: str, keys: Iterable[str]) -> None:
    """Keep the readings until the host is heard again, boots again or is proven off."""
    for key in keys:
        ctx.leader.device_checks.by_host[name].read_off.setdefault(key, None)
        ctx.reconsider(name)


def _weigh_off_readings(ctx: Context, name: str, host: Host, checks: DeviceCheck) -> None:
    if not host.alive:
        checks.read_off.clear()
    heartbeat, heard = ctx.state.spec.settings.heartbeat, ctx.liveness.hears(name)
    for key, reading in list(checks.read_off.items()):
        if reading is None:
            if ctx.liveness.caught_up:
                checks.read_off[key] = device_proof.OffReading(host.boot, ctx.now.monotonic)
        elif heard and device_proof.is_refuted(
            reading, host.boot, ctx.liveness.by_host[name].since, heartbeat
        ):
            del checks.read_off[key]
            judge(ctx, name, [key], "misreads", "it read off, and then the host was heard")
    if checks.read_off and (heard or not ctx.liveness.caught_up):
        ctx.leader.device_checks.off_reading.every(name, heartbeat / 2)


def judge(
    ctx: Context,
    name: str,
    keys: Iterable[str],
    found: Verdict,
    evidence: str,
    *,
    by_drill: bool = False,
) -> None:
    """Only a change of verdict is logged."""
    fit, verdicts = devices.fit_devices(ctx.state, name), ctx.state.hosts[name].devices
    for key in filter(fit.__contains__, keys):
        verdict = device_proof.verdict_after(verdicts.get(key), found, by_drill)
        if verdict != verdicts.get(key):
            agent = name_of(fit[key])
            ctx.record(
                facts.DeviceJudged(
                    host=name, device=key, agent=agent, verdict=verdict, evidence=evidence
                )
            )
            ctx.liveness.by_host[name].power = "unknown"
