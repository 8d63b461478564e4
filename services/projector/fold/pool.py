"""Events about the pool as a whole: what is declared, the mode, leases and alerts."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.devices import key_of
from reberth.events.reports import Domain
from reberth.events.spec import LeaseSpec, PoolSpec, ResourceSpec
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import Host, Lease, Resource, Search, State, Unsent

T = TypeVar("T")
folds = Folds()

NEW = Search("everywhere", "it is new to the pool")


def follows_move(search: Search | None) -> bool:
    """The domain was seen to leave by migration, so it runs somewhere."""
    return search is not None and search.reach == "everywhere" and search != NEW


def merged(old: dict[str, T], changes: Mapping[str, T | None]) -> dict[str, T]:
    if not changes:
        return old
    return {name: value for name, value in {**old, **changes}.items() if value is not None}


def changed(spec: PoolSpec, event: facts.PoolChanged) -> PoolSpec:
    return PoolSpec(
        event.settings or spec.settings,
        merged(spec.hosts, event.hosts),
        merged(spec.resources, event.resources),
        merged(spec.rules, event.rules),
        merged(spec.leases, event.leases),
    )


@folds.on
def _pool_changed(state: State, event: facts.PoolChanged) -> None:
    before, state.spec = state.spec, changed(state.spec, event)
    for name, resource in event.resources.items():
        _declare_resource(state, name, before.resources.get(name), resource, event.position)
    for name, declared in event.hosts.items():
        state.touched.hosts[name] = None
        if declared is None:
            state.hosts.pop(name, None)
        else:
            host = state.hosts.setdefault(name, Host())
            keys = {key_of(device) for level in declared.fence for device in level.devices}
            host.devices = {key: verdict for key, verdict in host.devices.items() if key in keys}
    for name, lease in event.leases.items():
        _declare_lease(state, name, lease, event.at)
    if event.settings:
        for host in map(state.host, state.hosts):
            host.longest_lease = max(host.longest_lease, event.settings.watchdog_lease)


def _declare_resource(
    state: State, name: str, old: ResourceSpec | None, new: ResourceSpec | None, position: int
) -> None:
    state.touched.resources[name] = None
    if new is None:
        removed = state.resources.pop(name)
        for host in removed.holds:
            del state.host(host).holds[name]
        if old and old.driver == "libvirt":  # It runs on, and uses room before its agent says so.
            for host in removed.seen_on:
                domain = {old.domain or name: Domain(old.memory, old.cpus)}
                state.hosts[host].others = state.hosts[host].others | domain
        if removed.migration:
            del state.hosts[removed.migration.to].expects[name]
    elif old is None:
        state.resources[name] = Resource(search=NEW, cause=position)
    elif not is_same_thing(name, old, new):
        state.resources[name].search, state.resources[name].cause = NEW, position
    elif replace(old, xml=new.xml, memory=new.memory, cpus=new.cpus) != new:
        for hold in state.resources[name].holds.values():
            hold.watched = False


def is_same_thing(name: str, old: ResourceSpec, new: ResourceSpec) -> bool:
    """Whether what the hosts have said of one definition holds for the other."""
    was, now = ((each.driver, each.domain or name, each.agent) for each in (old, new))
    return was == now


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
        lease.state = "ended"
        return
    lease.hosts = event.hosts
    if isinstance(event, facts.LeaseStarted):
        lease.state = "active"


@folds.on
def _leader_elected(state: State, event: facts.LeaderElected) -> None:
    state.server = event.server


@folds.on
def _history_doubted(state: State, event: facts.HistoryDoubted | facts.PoolRestored) -> None:
    state.doubt = event.position
    state.restored |= isinstance(event, facts.PoolRestored)


@folds.on
def _history_trusted(state: State, event: facts.HistoryTrusted) -> None:
    state.doubt, state.restored = None, False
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
        state.resource(event.resource).withheld = event.action
    elif event.host:
        state.host(event.host).withheld = event.action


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


@folds.on
def _alert_cleared(state: State, event: facts.AlertCleared) -> None:
    _queue(state, Unsent(state.alerts.pop(f"{event.code} {event.subject}"), resolved=True))


def _queue(state: State, unsent: Unsent) -> None:
    if state.spec.settings.notify:
        state.outbox[state.position] = unsent
        state.touched.outbox[state.position] = None


@folds.on
def _alert_delivered(state: State, event: facts.AlertDelivered) -> None:
    del state.outbox[event.alert]
    state.touched.outbox[event.alert] = None
