"""Accept an agent's report only if its machine, boot and incarnation are current (rule 4).

A report that is sent again may arrive twice, and late. So none counts after a later one. The
next leader learns each host's place from the log, and from the end of its inbox.
"""

from reberth.events import facts, reports, watchdog_timing
from reberth.events.alerts import Alert
from reberth.events.orders import Survey
from reberth.events.reports import Report
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders
from reberth.services.controller.fencing import watchdog_terms
from reberth.services.controller.guests import definitions, inspections, start_gate
from reberth.services.controller.health import readings
from reberth.services.controller.hosts import (
    heartbeats,
    inventory,
    log_loss,
    remembering,
    shutdown,
    witnesses,
)
from reberth.services.controller.hosts.liveness import HostLiveness
from reberth.services.controller.resources import locate
from reberth.services.controller.storage import duties
from reberth.services.projector.state import Host


def hear(ctx: Context, name: str, report: Report) -> None:
    host = ctx.state.hosts.get(name)
    if host is None:
        ctx.liveness.undeclared[name] = ctx.now.monotonic
        return
    if isinstance(report, reports.Goodbye):  # It may be days old, so it is no sign of life.
        if _is_current(host, report) and not host.agent_left:
            ctx.record(facts.AgentLeft(host=name))
        return
    signs = ctx.liveness.by_host[name]
    newcomer = not _is_current(host, report)
    if newcomer and not _admit(ctx, name, host, report):
        return
    if report.seq <= signs.seq:
        return
    signs.seq = report.seq
    sign_of_life(ctx, name)
    with ctx.told_by(name, report.seq):
        _take(ctx, name, report, newcomer)


def sent_earlier(ctx: Context, name: str, report: Report) -> None:
    """Only a goodbye still holds: its agent cannot say it again. Any other outdates its elders."""
    host = ctx.state.hosts.get(name)
    if host and _is_current(host, report):
        signs = ctx.liveness.by_host[name]
        signs.seq = max(signs.seq, report.seq)
        if isinstance(report, reports.Goodbye):
            hear(ctx, name, report)


def _take(ctx: Context, name: str, report: Report, newcomer: bool) -> None:
    host, signs = ctx.state.hosts[name], ctx.liveness.by_host[name]
    match report:
        case reports.Heartbeat():
            _heartbeat(ctx, name, signs, report)
        case reports.Inventory():
            routine = not newcomer and signs.revision is not None and host.machine == report.machine
            signs.revision = report.revision
            log_loss.check_position(ctx, name, report.position)
            definitions.take_all(ctx, name, report.definitions, routine)
            start_gate.reported(ctx, name, report.protection)
            inventory.take(ctx, name, report)
            ctx.dirty = True
            if newcomer:  # It has missed the surveys so far, and only now are its drivers known.
                locate.ask(ctx, [name])
        case reports.Update():
            _follow_revision(signs, report)
            inventory.reconcile(ctx, name, report.resource, report.seen)
        case reports.Redefined():
            _follow_revision(signs, report)
            definitions.take(ctx, name, report.uuid, report.summary)
        case reports.Described():
            definitions.described(ctx, name, report)
        case reports.Inspected():
            inspections.answered(ctx, name, report)
        case reports.ShuttingDown() if not host.shutting_down:
            shutdown.begin(ctx, name)


def _follow_revision(signs: HostLiveness, report: Report) -> None:
    signs.revision = report.revision if signs.revision == report.revision - 1 else None


def sign_of_life(ctx: Context, name: str) -> None:
    liveness, now = ctx.liveness, ctx.now
    signs = liveness.by_host[name]
    if not signs.trusted or name in liveness.silent:
        ctx.reconsider(name)
    gap = now.monotonic - signs.since
    if signs.trusted and gap > liveness.worst_gaps.get(name, 0) and ctx.state.hosts[name].alive:
        liveness.worst_gaps[name] = gap
    liveness.restart_silence(name, now.monotonic)
    signs.trusted, signs.heard_at = True, now.wall


def _heartbeat(ctx: Context, name: str, signs: HostLiveness, beat: reports.Heartbeat) -> None:
    signs.progress, signs.ends_in = beat.progress, beat.ends_in
    for resource in beat.in_time:
        orders.note_in_time(ctx, resource, name)
    readings.take(ctx, name, beat)
    if beat.load and beat.load.is_plausible:
        ctx.dirty |= ctx.loads.take(ctx.now, name, beat.load)
    elif beat.load:
        ctx.liveness.malformed[name] += 1
    witnesses.heard(ctx, name, beat.witnessed)
    remembering.heard(ctx, name, beat.remembered)
    duties.heard(ctx, name, beat)
    if beat.revision != signs.revision:
        signs.revision = None
        ask_inventory(ctx, name)
    elif beat.surveyed != signs.echo:
        signs.echo = beat.surveyed
        locate.answered(ctx, signs, beat.surveyed)
    if ctx.state.spec.hosts[name].fence or ctx.state.hosts[name].revoked:
        watchdog_terms.renew(ctx, name, beat)


def ask_inventory(ctx: Context, name: str) -> None:
    interval = ctx.state.spec.settings.heartbeat
    if ctx.leader.agent_reports.inventory_asked.every(name, 2 * interval):
        ctx.turn.notices.append((name, Survey(full=True, heartbeat=interval)))


def _is_current(host: Host, report: Report) -> bool:
    return (
        report.incarnation == host.incarnation
        and report.boot == host.boot
        and report.identity == host.identity
        and host.alive
    )


def _admit(ctx: Context, name: str, host: Host, report: Report) -> bool:
    """Take in a new boot or incarnation, which counts only once its inventory is here."""
    stranger = is_stranger(host, report)
    if stranger and (host.alive or host.contested):
        _contest(ctx, name, host)
        return False
    if not stranger and is_retired(host, report):
        _retired_boot_heard(ctx, name, report)
        return False
    if not stranger and (report.boot, report.incarnation) < (host.boot, host.incarnation):
        return False
    if not isinstance(report, reports.Inventory):
        sign_of_life(ctx, name)
        ask_inventory(ctx, name)
        return False
    if report.boot == host.boot and not stranger:
        told = name, report.seq
        ctx.record(facts.AgentRestarted(host=name, incarnation=report.incarnation, report=told))
    elif host.boot and report.boot_id in (host.boot_id, *host.retired):
        _retired_boot_heard(ctx, name, report)
        return False
    else:
        _join(ctx, name, host, report)
    ctx.liveness.by_host[name].seq = -1
    return True


def is_stranger(host: Host, report: Report) -> bool:
    return bool(host.boot) and report.identity != host.identity


def is_retired(host: Host, report: Report) -> bool:
    return report.boot < host.boot or (report.boot == host.boot and host.state == "fenced")


def _join(ctx: Context, name: str, host: Host, report: reports.Inventory) -> None:
    was_away = not host.alive and witnesses.are_needed(ctx.state)
    if host.alive and host.boot:
        evidence = f"boot {report.boot} of the same machine has sent its inventory"
        proof = facts.HostFenced(host=name, boot=host.boot, proof="later-boot", evidence=evidence)
        ctx.record(proof, host.cause if host.state == "lost" else None)
        shutdown.boot_ended(ctx, name)
    if host.boot:
        heartbeats.rebooted(ctx, name)
    joined = facts.HostJoined(
        host=name,
        boot=report.boot,
        incarnation=report.incarnation,
        boot_id=report.boot_id,
        identity=report.identity,
        was_away=was_away,
        report=(name, report.seq),
    )
    ctx.record(joined)
    ctx.alert(Alert.RETIRED_BOOT, name, None)


def _contest(ctx: Context, name: str, host: Host) -> None:
    if not host.contested:
        ctx.record(facts.HostContested(host=name, contested=True))
    ctx.leader.agent_reports.contest_quiet.cancel(name)
    ctx.reconsider(name)
    ctx.alert(
        Alert.NAME_CONFLICT,
        name,
        f"two machines claim to be {name}; it takes no new work and is not fenced automatically. "
        "Stop the agent that has the wrong name. If the host was reinstalled, stop its agent, run "
        f"`reberth confirm-off {name}`, and start the agent once this alert is over",
    )


def _retired_boot_heard(ctx: Context, name: str, report: Report) -> None:
    """A few reports may have been on their way. If they go on, the proof was false."""
    watchdog_terms.reset(ctx, name, report)
    host = ctx.state.hosts[name]
    patience = 5 * ctx.state.spec.settings.heartbeat
    if host.proof == "watchdog":  # It is in quarantine until the reset.
        patience += watchdog_timing.until_reset(host.machine.watchdog or 0.0)
    token = report.boot, host.cause
    if ctx.leader.agent_reports.retired_boot_heard.elapsed(name, patience, token, background=True):
        ctx.alert(
            Alert.RETIRED_BOOT,
            name,
            f"boot {report.boot} of {name} was proven off but is still heard, so its resources "
            "may be running twice. Reboot it, and check which machine its fence device controls",
        )


def review_contest(ctx: Context, name: str, host: Host) -> None:
    """The contest for a host's name is over once the other machine has been quiet for a while."""
    quiet = 2 * ctx.state.spec.settings.host_timeout
    timer = ctx.leader.agent_reports.contest_quiet
    if host.contested and timer.elapsed(name, quiet, background=True):
        ctx.record(facts.HostContested(host=name, contested=False))
        ctx.alert(Alert.NAME_CONFLICT, name, None)
