"""Logs how each host stands with its storage and its uplinks, and raises the alerts."""

from collections.abc import Iterator

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.health import IN_TROUBLE, Standing
from reberth.events.support.text import counted, listing, printable
from reberth.services.controller.context import Context
from reberth.services.controller.health import excuses, policy, readings
from reberth.services.controller.health.policy import Tally
from reberth.services.controller.timers import POOL
from reberth.services.projector.health import storage_that_is
from reberth.services.projector.state import Host

_UPLINKS = ""  # In place of a storage's name.
_LONGEST_DETAIL = 300


def decide(ctx: Context) -> None:
    own, state = ctx.leader.troubles, ctx.state
    basis = readings.changes(ctx), state.spec.storage
    if basis == own.basis and not own.any:
        return
    own.basis = basis
    _forget_undeclared(ctx)
    down = [name for name in state.spec.storage if _judge_storage(ctx, name)]
    _judge_uplinks(ctx)
    troubled = {name: host for name, host in state.hosts.items() if _has_trouble(host)}
    up = {name: host for name, host in troubled.items() if host.state == "up"}
    own.any = bool(troubled or down)
    own.passing = any(storage_that_is(host, ("failing", "shared")) for host in up.values())
    own.lost = [name for name, host in up.items() if _has_lost_any(host)]
    _alert(ctx, up, down)


def storage_may_return(ctx: Context) -> bool:
    """Some host waits for its storage, and nothing is being done about that."""
    return ctx.leader.troubles.passing


def hosts_to_relieve(ctx: Context) -> list[str]:
    return ctx.leader.troubles.lost


def _has_trouble(host: Host) -> bool:
    return host.uplinks is not None or any(v.standing != "well" for v in host.storage.values())


def _has_lost_any(host: Host) -> bool:
    return _uplinks_of(host) == "lost" or bool(storage_that_is(host, ("lost",)))


def _uplinks_of(host: Host) -> Standing:
    return host.uplinks.standing if host.uplinks else "well"


def _storage_of(host: Host, storage: str) -> Standing:
    return host.storage[storage].standing if storage in host.storage else "unknown"


def _forget_undeclared(ctx: Context) -> None:
    for name, host in ctx.state.hosts.items():
        for storage in list(host.storage):
            spec = ctx.state.spec.storage.get(storage)
            if spec is None or not spec.serves(name):
                _set_storage(ctx, name, storage, "unknown", "")


def _judge_storage(ctx: Context, storage: str) -> bool:
    """Say whether most hosts have trouble with it."""
    hosts, serves = ctx.state.hosts, ctx.state.spec.storage[storage].serves
    beats = {name: readings.about(ctx, name, storage) for name in hosts if serves(name)}
    faults = {
        name: beat.storage[storage]
        for name, beat in beats.items()
        if beat and storage in beat.storage
    }

    def standing(name: str) -> Standing:
        """The log may have missed that it was well."""
        logged, beat = _storage_of(hosts[name], storage), beats[name]
        in_use = beat and beat.health and storage in beat.health.in_use
        return "well" if in_use and logged in ("unknown", "absent") else logged

    def votes() -> Iterator[tuple[bool, bool]]:
        for name in beats:
            was = standing(name)
            had_it = hosts[name].state == "up" and was not in ("unknown", "absent")
            if name in faults and not policy.is_loss(faults[name]):
                yield False, ctx.liveness.hears(name)
            elif had_it:
                yield name in faults or was != "well", False

    tally = policy.tally_of(votes())
    for name in beats:
        was, fault = standing(name), faults.get(name)
        overdue = _is_overdue(ctx, name, storage, was, tally, policy.is_loss(fault))
        now = policy.with_storage(was, fault, tally, overdue)
        if name in faults and now != _storage_of(hosts[name], storage):
            said = f"{printable(fault.detail[:_LONGEST_DETAIL])}; {_others(tally)}" if fault else ""
            _set_storage(ctx, name, storage, now, said)
    return tally.shared


def _set_storage(ctx: Context, host: str, storage: str, now: Standing, evidence: str) -> None:
    before = ctx.state.hosts[host].storage.get(storage)
    event = facts.StorageJudged(host=host, storage=storage, standing=now, evidence=evidence)
    position = ctx.record(event, before.position if before and before.standing != "well" else None)
    if before and before.standing != "well":
        excuses.clear_failed_stops(ctx, host, position)
        if now == "well":
            excuses.let_writes_land(ctx, host)


def most_have_uplinks(ctx: Context) -> bool:
    """Even if every host that is silent has lost its own. Theirs may be the next to return."""
    if ctx.leader.troubles.uplinks_returning.running(POOL):
        return False
    tally = _count_uplinks(ctx)[1]
    silent = sum(ctx.state.hosts[name].alive for name in ctx.liveness.silent)
    return tally.heard_well >= tally.troubled + silent


def _count_uplinks(ctx: Context) -> tuple[dict[str, dict[str, bool]], Tally]:
    hosts = ctx.state.hosts
    beats = ((name, readings.of(ctx, name)) for name in hosts)
    reports = {name: beat.health for name, beat in beats if beat and beat.health}
    used = {uplink for report in reports.values() for uplink in report.uplinks}
    carriers = {name: policy.carriers(report, used) for name, report in reports.items()}

    def votes() -> Iterator[tuple[bool, bool]]:
        for name, host in hosts.items():
            if carriers.get(name):
                yield not all(carriers[name].values()), ctx.liveness.hears(name)
            elif name not in carriers and host.state == "up" and host.uplinks:
                yield True, False

    return carriers, policy.tally_of(votes())


def _judge_uplinks(ctx: Context) -> None:
    carriers, tally = _count_uplinks(ctx)
    for name, host in ctx.state.hosts.items():
        was = _uplinks_of(host)
        down = [printable(uplink) for uplink, up in carriers.get(name, {}).items() if not up]
        overdue = _is_overdue(ctx, name, _UPLINKS, was, tally, bool(down))
        now = policy.in_trouble(was, tally, overdue) if down else "well"
        if name in carriers and now != was:
            said = f"no carrier on {listing(down)}; {_others(tally)}" if down else ""
            event = facts.UplinksJudged(host=name, standing=now, evidence=said)
            ctx.record(event, host.uplinks.position if host.uplinks else None)
            if now == "well":
                wait = policy.patience(was, ctx.state.spec.settings.host_timeout)
                ctx.leader.troubles.uplinks_returning.start(POOL, wait, background=True)


def _is_overdue(
    ctx: Context, host: str, what: str, was: Standing, tally: Tally, troubled: bool
) -> bool:
    """The time counts only while the host itself keeps saying so."""
    timer = ctx.leader.troubles.lasted
    says_so = troubled and ctx.liveness.hears(host)
    self_inflicted = ctx.state.hosts[host].machine.quarantined
    if not says_so or self_inflicted or was not in IN_TROUBLE or tally.shared:
        timer.cancel((host, what))
        return False
    patience = policy.patience(was, ctx.state.spec.settings.host_timeout)
    return was != "lost" and timer.elapsed((host, what), patience, was) and ctx.liveness.caught_up


def _others(tally: Tally) -> str:
    return f"it works on {tally.well} of {counted(tally.well + tally.troubled, 'host')}"


def _alert(ctx: Context, troubled: dict[str, Host], down: list[str]) -> None:
    """The wording names no host where all may be hit, so that one alert does for all."""
    shared = (each for host in troubled.values() for each in storage_that_is(host, ("shared",)))
    outages = {
        name: f"most hosts cannot use the storage {name}. Nothing is moved or restarted for that"
        for name in (*down, *shared)
    }
    ctx.set_alerts(Alert.STORAGE_DOWN, outages)
    losses = {
        name: f"{name} has lost the storage {listing(lost)}, which works on other hosts"
        for name, host in troubled.items()
        if (lost := storage_that_is(host, ("lost",)))
    }
    ctx.set_alerts(Alert.STORAGE_LOST, losses)
    offline = any(_uplinks_of(host) == "shared" for host in troubled.values())
    message = "most hosts have lost their uplinks. Nothing is moved or restarted for that"
    ctx.alert(Alert.UPLINKS_DOWN, "", message if offline else None)
    cut_off = {
        name: f"{name} is emptied by live migration, and takes no work: {host.uplinks.evidence}"
        for name, host in troubled.items()
        if host.uplinks and host.uplinks.standing == "lost"
    }
    ctx.set_alerts(Alert.UPLINK_LOST, cut_off)
