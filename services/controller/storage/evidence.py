"""Logs what a lost host's slots show, for the fence policy and for `status`."""

from reberth.events import facts, watchdog_timing
from reberth.events.support.text import duration
from reberth.services.controller.context import Context
from reberth.services.controller.health import troubles
from reberth.services.controller.storage import readers, verdicts
from reberth.services.projector.state import Host


def judge(ctx: Context) -> None:
    for name, signs in ctx.liveness.silent.items() if ctx.state.spec.storage else ():
        host = ctx.state.hosts[name]
        if host.alive and host.echoed:
            readings = readers.readings(ctx, name)
            lately = 2 * watchdog_timing.interval(ctx.state.spec.settings)
            signs.slot_advances = any(
                each.advanced and each.still_for < lately for each in readings.values()
            )
            if host.state == "lost" and not host.poisoned:
                timeout, judged = ctx.state.spec.settings.host_timeout, host.slot_verdict
                alive = judged is not None and judged.verdict != "dead"
                _log(ctx, name, host, verdicts.judge(readings, alive, timeout))


def _log(ctx: Context, name: str, host: Host, found: verdicts.Finding | None) -> None:
    """With no reading, a host that was alive is taken to be so still. Death needs a reading."""
    judged = host.slot_verdict
    if found is None:
        if judged and judged.verdict == "dead":
            ctx.record(facts.SlotJudged(host=name, verdict=None), host.cause)
        elif judged and judged.verdict == "isolated" and not judged.unread:
            _notice_unread(ctx, name, host, judged)
        return
    ctx.leader.evidence.unread.cancel(name)
    if found.verdict == "stranded" and not troubles.most_have_uplinks(ctx):
        found = found._replace(verdict="isolated")  # Its guests would be no better off elsewhere.
    expected = sum(ctx.state.resources[each].holds[name].present for each in host.holds)
    all_run = found.verdict == "isolated" and found.reading.health.running >= expected
    if not judged or judged.unread or (judged.verdict, judged.all_run) != (found.verdict, all_run):
        sees = f"{found.reader} sees its slot on {found.reading.storage}"
        still = f"{sees} stand still for {duration(round(found.reading.still_for))}"
        evidence = (
            f"{still}, while its own advances" if found.verdict == "dead" else f"{sees} advance"
        )
        event = facts.SlotJudged(
            host=name, verdict=found.verdict, evidence=evidence, all_run=all_run
        )
        ctx.record(event, host.cause)


def _notice_unread(ctx: Context, name: str, host: Host, judged: facts.SlotJudged) -> None:
    """It may have died since, and then only an operator can say so."""
    timeout = ctx.state.spec.settings.host_timeout
    if any(not each.fault for each in readers.readings(ctx, name).values()):
        ctx.leader.evidence.unread.cancel(name)
    elif ctx.leader.evidence.unread.elapsed(name, timeout, judged.position):
        evidence = "at least when last seen, as no host can read its slot now"
        event = facts.SlotJudged(host=name, verdict="isolated", evidence=evidence, unread=True)
        ctx.record(event, host.cause)


def is_awaited(ctx: Context, name: str, host: Host) -> bool:
    """Hosts that could tell are reading its slot, and have not found it unreadable."""
    if host.slot_verdict or not any(readers.readers_of(ctx, name, each) for each in host.echoed):
        return False
    readings = readers.readings(ctx, name).values()
    return not readings or not all(each.fault for each in readings)
