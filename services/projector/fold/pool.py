"""Events about the pool as a whole: what is declared, the mode, leases and alerts."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from reberth.events import facts, watchdog_timing
from reberth.events.devices import key_of
from reberth.events.reports import Domain
from reberth.events.spec import LeaseSpec, PoolSpec, ResourceSpec, Settings, StorageSpec
from reberth.services.domains.identity import digest_of, uuid_of
from reberth.services.projector import upgrades
from reberth.services.projector.definitions import with_learned
from reberth.services.projector.fold.definitions import (
    drop_unused,
    keep_xml_of,
    take_applied,
    used_by,
)
from reberth.services.projector.fold.health import begin_anew
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import Host, Lease, Resource, Search, State, Unsent

T = TypeVar("T")
folds = Folds()

NEW = Search("everywhere", "it is new to the pool")


def merged(old: dict[str, T], changes: Mapping[str, T | None]) -> dict[str, T]:
    if not changes:
        return old
    new = old.copy()
    for name, value in changes.items():
        if value is None:
            new.pop(name, None)
        else:
            new[name] = value
    return new


def changed(spec: PoolSpec, event: facts.PoolChanged) -> PoolSpec:
    return PoolSpec(
        event.settings or spec.settings,
        merged(spec.hosts, event.hosts),
        merged(spec.resources, event.resources),
        merged(spec.rules, event.rules),
        merged(spec.leases, event.leases),
        merged(spec.storage, event.storage),
    )


@folds.on
def _pool_changed(state: State, event: facts.PoolChanged) -> None:
    table, used = state.definitions, used_by(state, event.resources)
    resources = {name: new and keep_xml_of(table, new) for name, new in event.resources.items()}
    before, state.spec = state.spec, changed(state.spec, replace(event, resources=resources))
    redefined = set(event.redefined)
    for name, new in resources.items():
        old = before.resources.get(name)
        if new is None:
            _remove_resource(state, name, before.resources[name])
        elif old is None:
            state.resources[name] = Resource(
                search=NEW, cause=event.position, as_applied=name in redefined
            )
        else:
            _change_resource(state, name, old, new, name in redefined)
        state.touched.resources[name] = None
    if used and not used <= used_by(state, resources):
        drop_unused(state)
    for name, declared in event.hosts.items():
        state.touched.hosts[name] = None
        if declared is None:
            removed = state.hosts.pop(name, Host())
            state.removed_proven |= event.v >= 2 and removed.proof is not None
            if removed.vouches_for:
                _name_witnesses(state, 0)
            for each in state.hosts.values():  # It may have been the one that remembered.
                each.unsure = each.unsure and 0
        else:
            host = state.hosts.setdefault(name, Host())
            keys = {key_of(device) for level in declared.fence for device in level.devices}
            host.devices = {key: verdict for key, verdict in host.devices.items() if key in keys}
    for name, lease in event.leases.items():
        _declare_lease(state, name, lease, event.at)
    if event.settings:
        leases = lease_of(event.settings, event), lease_of(before.settings, event) * (event.v >= 2)
        for host in map(state.host, state.hosts):
            host.longest_lease = max(host.longest_lease, *leases)
    for name, storage in event.storage.items():
        _change_storage(state, name, before.storage.get(name), storage)


def lease_of(settings: Settings, event: facts.Fact) -> float:
    return watchdog_timing.validity(settings) if event.v >= 2 else settings.watchdog_lease


def _change_storage(
    state: State, name: str, old: StorageSpec | None, new: StorageSpec | None
) -> None:
    """Neither an echo nor a verdict says anything of another medium."""
    same = old and new and replace(old, hosts=new.hosts) == new
    for key in state.hosts:
        host = state.host(key)
        if not (same and new and new.serves(key)):
            host.echoed.pop(name, None)
        if new and not same:
            begin_anew(host, name)
            state.touched.resources |= host.holds
        if not host.echoed:
            host.slot_verdict = None
            state.touched.resources |= host.holds


def _remove_resource(state: State, name: str, applied: ResourceSpec) -> None:
    removed = state.resources.pop(name)
    spec, stored = with_learned(name, applied, removed), removed.definition
    for holder, hold in removed.holds.items():
        host = state.host(holder)
        del host.holds[name]
        if hold.state == "stopped" and not hold.order:
            continue
        if not spec.is_guest:
            host.left_running[name] = None
        else:  # It uses room before its agent says so.
            domain = Domain(spec.memory, spec.cpus, not hold.present, stored.uuid if stored else "")
            host.others = host.others | {spec.domain or name: domain}
    if state.spec.settings.protect_new and (uuid := stored.uuid if stored else uuid_of(spec)):
        state.let_go[uuid] = None
    if stored and stored.autostart and stored.host in state.hosts:
        state.host(stored.host).owed_autostart[stored.uuid] = stored.domain
    if removed.migration:
        del state.hosts[removed.migration.to].expects[name]


def _change_resource(
    state: State, name: str, old: ResourceSpec, new: ResourceSpec, redefined: bool
) -> None:
    resource = state.resources[name]
    current = with_learned(name, old, resource)
    if not (is_same_guest(name, old, current, new) if redefined else is_same_thing(name, old, new)):
        resource.search, resource.cause = NEW, state.position
        if redefined or resource.definition:
            resource.definition, resource.last_host, resource.as_applied = None, None, redefined
        return
    if redefined:
        take_applied(state, name, digest_of(current), new)
    if replace(old, stored_xml=new.stored_xml, memory=new.memory, cpus=new.cpus) != new:
        for hold in resource.holds.values():
            hold.watched = False


def is_same_thing(name: str, old: ResourceSpec, new: ResourceSpec) -> bool:
    """Whether what the hosts have said of one definition holds for the other."""
    was, now = ((each.driver, each.domain or name, each.agent) for each in (old, new))
    return was == now


def is_same_guest(
    name: str, applied: ResourceSpec, current: ResourceSpec, new: ResourceSpec
) -> bool:
    """By UUID where both have one, and else by the name that it was applied under or has now."""
    was, now = uuid_of(current), uuid_of(new)
    if was and now:
        return was == now
    return is_same_thing(name, applied, new) or is_same_thing(name, current, new)


def _declare_lease(state: State, name: str, spec: LeaseSpec | None, at: float) -> None:
    lease = state.leases.get(name)
    if spec is None:
        state.leases.pop(name, None)
    elif lease is None or (lease.state == "ended" and (spec.end is None or spec.end > at)):
        state.leases[name] = Lease(hosts=spec.hosts)
    elif spec.hosts:
        lease.hosts = spec.hosts


@folds.on
def _lease_moved_on(
    state: State, event: facts.LeaseReserved | facts.LeaseStarted | facts.LeaseEnded
) -> None:
    lease = state.leases[event.lease]
    if isinstance(event, facts.LeaseEnded):
        lease.state, lease.expired = "ended", event.expired
        return
    lease.hosts = event.hosts
    if isinstance(event, facts.LeaseStarted):
        lease.state = "active"


@folds.on
def _lease_reset(state: State, event: facts.LeaseReset) -> None:
    lease = state.leases[event.lease]
    lease.state, lease.expired = "future", False


@folds.on
def _leader_elected(state: State, event: facts.LeaderElected) -> None:
    state.server = event.server


@folds.on
def _history_doubted(state: State, event: facts.HistoryDoubted | facts.PoolRestored) -> None:
    kept = event.kept if isinstance(event, facts.HistoryDoubted) else 0
    if state.doubt is None or not kept:  # A second loss does not excuse the first.
        _name_witnesses(state, kept)
    if event.v >= 2:
        _doubt_watchdogs(state, kept)
        if state.kept_generation is None:
            state.kept_generation = state.generation
        for name in [name for name, host in state.hosts.items() if host.silent_for]:
            state.host(name).silent_for = 0.0  # It may have been heard in what was lost.
    state.doubt = event.position
    state.restored |= isinstance(event, facts.PoolRestored)
    for resource in state.resources.values():
        resource.restart_on = None


def _doubt_watchdogs(state: State, kept: int) -> None:
    """A revocation that the log kept may have been followed by a proof that it lost."""
    for name, spec in state.spec.hosts.items():
        if spec.watchdog and state.hosts[name].alive:
            host = state.host(name)
            host.unsure = kept if host.unsure is None else min(host.unsure, kept)
            host.revoked = host.revoked and replace(host.revoked, withdrawable=False)


def _name_witnesses(state: State, kept: int) -> None:
    for host in state.hosts.values():
        host.vouches_for = kept if host.alive else 0
        host.away_in_doubt = bool(kept) and host.state == "fenced"


@folds.on
def _history_trusted(state: State, event: facts.HistoryTrusted) -> None:
    _name_witnesses(state, 0)
    state.doubt, state.kept_generation, state.restored = None, None, False
    # A forgotten migration may have landed on a host just after that host had reported.
    for resource in state.resources.values():
        if not resource.holds and not resource.search:
            resource.search = Search("nearby", "history may have been lost")
    state.touch_all()


@folds.on
def _mode_set(state: State, event: facts.ModeSet) -> None:
    state.mode = event.mode
    state.touch_all()


@folds.on
def _withheld(state: State, event: facts.Withheld) -> None:
    if event.resource:
        resource = state.resource(event.resource)
        resource.withheld, resource.withheld_op = event.action, event.op
    elif event.host:
        state.host(event.host).withheld = event.action


@folds.on
def _wish_judged(state: State, event: facts.WishJudged) -> None:
    old, new = state.broken_wishes.get(event.rule), event.broken
    state.broken_wishes = merged(state.broken_wishes, {event.rule: new})
    for name in old.resources if old else ():
        if name in state.resources:
            resource = state.resource(name)
            resource.broken_wishes = [each for each in resource.broken_wishes if each != event.rule]
    for name in new.resources if new else ():
        state.resource(name).broken_wishes.append(event.rule)


@folds.on
def _command_answered(state: State, event: facts.CommandAccepted | facts.CommandRefused) -> None:
    """Kept for the audit. What a command changes follows in events of its own."""


@folds.on
def _alert_raised(state: State, event: facts.AlertRaised) -> None:
    key = f"{event.code} {event.subject}"
    if key in state.alerts:
        state.alerts[key] = replace(state.alerts[key], message=event.message)
    else:
        state.alerts[key] = event
        _queue(state, Unsent(event, resolved=False))
    upgrades.follow_alert(state, event)


@folds.on
def _alert_cleared(state: State, event: facts.AlertCleared) -> None:
    _queue(state, Unsent(state.alerts.pop(f"{event.code} {event.subject}"), resolved=True))
    upgrades.follow_alert(state, event)


def _queue(state: State, unsent: Unsent) -> None:
    if state.spec.settings.notify:
        state.outbox[state.position] = unsent
        state.touched.outbox[state.position] = None


@folds.on
def _alert_delivered(state: State, event: facts.AlertDelivered) -> None:
    del state.outbox[event.alert]
    state.touched.outbox[event.alert] = None
