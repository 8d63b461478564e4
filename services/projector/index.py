"""Look-ups derived from the state, kept current at the cost of what changed."""

from typing import TypeVar

from reberth.events.facts import Ordered, Until
from reberth.events.spec import PoolSpec
from reberth.services.domains.identity import Identity, is_namesake_the_guest, uuid_of
from reberth.services.planner.situation import why_not_live
from reberth.services.poolfile import power
from reberth.services.projector.changes import Changes
from reberth.services.projector.definitions import current_spec, stored_spec
from reberth.services.projector.state import Resource, State

K = TypeVar("K")
T = TypeVar("T")

MIGRATION_TRIES = 3
_BANNING = ("ban", "standby", "fence")


class Index:
    def __init__(self, state: State) -> None:
        self.homes: dict[str, str] = {}
        self.arrivals: dict[str, str] = {}
        self.pinned: dict[str, str] = {}
        self.unprotected: dict[str, bool] = {}
        self.giving_way: dict[str, bool] = {}
        self.barred: dict[str, dict[str, str]] = {}
        self.missed: dict[str, list[str]] = {}
        self.tied: dict[str, str] = {}  # Why its definition rules out a live migration.
        self.given_up: dict[str, str] = {}  # Why its live migration was given up.
        self.stopped_until: dict[str, Until] = {}
        self.orders: dict[int, dict[str, Ordered]] = {}  # Open, by plan and "HOST/RESOURCE".
        self.identities: dict[str, tuple[str, str]] = {}  # Each guest's domain name and UUID.
        self.by_domain: dict[str, str] = {}
        self.by_uuid: dict[str, str] = {}
        self.protected: dict[str, str] = {}  # The UUID of each guest that is not ignored.
        self.protected_changes = 0
        self._state = state
        self.unfit: dict[str, list[power.Unfit]] = {}  # Fence devices, by host.
        self.revision = 0  # Rises whenever the planner might answer differently.
        self.undecided = Changes()  # For the leader's next turn.
        self.unpublished = Changes()
        self.published_rules: object = None
        self._spec: PoolSpec | None = None
        self._leases: dict[str, tuple[str, ...]] = {}
        self._orders_of: dict[str, list[Ordered]] = {}
        state.touch_all()

    def refresh(self, state: State) -> None:
        touched = state.touched
        if self._spec is not state.spec:
            self._read_spec(state.spec, touched)
        if state.leases and self._leases != (leases := state.active_leases()):
            self._leases = leases
            self.revision += 1
            state.touched.hosts |= dict.fromkeys(state.hosts)
        if not (touched.hosts or touched.resources or touched.plans or touched.outbox):
            return
        self.revision += 1
        for name in touched.resources:
            self._read_resource(state, name)
        self.undecided.hosts |= touched.hosts
        self.undecided.resources |= touched.resources
        self.unpublished.add(touched)
        del state.touched

    def _read_spec(self, spec: PoolSpec, touched: Changes) -> None:
        if self._spec is None or self._spec.hosts is not spec.hosts:
            touched.hosts |= dict.fromkeys(self.unfit)  # A device may no longer be shared.
            self.unfit = power.unfit(spec.hosts)
            touched.hosts |= dict.fromkeys(self.unfit)
        self._spec = spec
        self.revision += 1

    def guest(self, domain: str, identity: Identity) -> str | None:
        """The resource that a host's domain belongs to."""
        if name := self.by_uuid.get(identity.uuid):
            return name
        if (name := self.by_domain.get(domain)) is None or not identity.uuid:
            return name
        xml = current_spec(self._state, name).xml
        return name if is_namesake_the_guest(xml, identity) else None

    def _read_identity(self, state: State, name: str) -> None:
        spec = stored_spec(state, name) if name in state.resources else None
        _put(self.tied, name, why_not_live(spec) if spec else None)
        new = (spec.domain or name, uuid_of(spec)) if spec and spec.is_guest else None
        if (old := self.identities.get(name)) != new:
            for table, key in zip((self.by_domain, self.by_uuid), old or (), strict=False):
                if table.get(key) == name:
                    del table[key]
            for table, key in zip((self.by_domain, self.by_uuid), new or (), strict=False):
                _put(table, key, key and name)
            _put(self.identities, name, new)
        uuid = new[1] if new and state.resources[name].wanted != "ignored" else ""
        if self.protected.get(name, "") != uuid:
            _put(self.protected, name, uuid)
            self.protected_changes += 1

    def _read_resource(self, state: State, name: str) -> None:
        resource = state.resources.get(name) or Resource()
        self._read_identity(state, name)
        home = home_of(resource)
        if home:
            state.touched.hosts[home] = None  # Its size may have changed.
        _put(self.homes, name, home)
        _put(self.arrivals, name, destination(state, resource))
        _put(self.pinned, name, home and _why_pinned(resource, home))
        _put(self.unprotected, name, bool(home) and not resource.should_run)
        steps = (state.plans[plan].steps[index].step for plan, index in resource.steps)
        _put(self.giving_way, name, bool(resource.steps) and any(each.room_for for each in steps))
        _put(self.barred, name, _barred(resource))
        _put(self.missed, name, list(resource.missed) if home else None)  # They bar no start.
        _put(self.given_up, name, resource.not_live)
        _put(self.stopped_until, name, resource.until)
        orders = [hold.order for hold in resource.holds.values() if hold.order]
        if orders or name in self._orders_of:
            self._read_orders(name, orders)

    def _read_orders(self, name: str, orders: list[Ordered]) -> None:
        for order in self._orders_of.pop(name, ()):
            key = f"{order.host}/{name}"
            del self.orders[order.plan][key]
            _put(self.orders, order.plan, self.orders[order.plan])
            self.unpublished.orders[order.plan, key] = None
        for order in orders:
            key = f"{order.host}/{name}"
            self.orders.setdefault(order.plan, {})[key] = order
            self.unpublished.orders[order.plan, key] = None
        _put(self._orders_of, name, orders)


def index_of(state: State) -> Index:
    """The state's index, up to date. It lives beside the state and is not in its snapshot."""
    index: Index = vars(state).get("index") or vars(state).setdefault("index", Index(state))
    index.refresh(state)
    return index


def home_of(resource: Resource) -> str | None:
    if len(resource.holds) > 1 and (occupied := _occupied(resource)):
        return occupied[0]
    return next(iter(resource.holds), None)


def _occupied(resource: Resource) -> list[str]:
    """The holders that have it or are getting it. Any other has only yet to be released."""
    migration, holds = resource.migration, resource.holds
    ends = [end for end in (migration.source, migration.to) if end in holds] if migration else []
    starting = (host for host, hold in holds.items() if hold.doing == "start")
    occupied = [*ends, *resource.seen_on, *starting]
    if len(holds) <= 2:
        return occupied
    # The planner keeps room on two hosts, so a source that it has left gives way to a third.
    incoming = (host for host, hold in holds.items() if hold.state == "incoming")
    occupied = list(dict.fromkeys([*occupied, *incoming]))
    has_left = len(ends) == 2 and holds[ends[0]].state == "stopped"
    return occupied[1:] if has_left and len(occupied) > 2 else occupied


def destination(state: State, resource: Resource) -> str | None:
    """The other host that keeps room for it."""
    others = []
    if len(resource.holds) > 1:
        home = home_of(resource)
        others = [host for host in resource.holds if host != home]
        if occupied := [host for host in _occupied(resource) if host != home]:
            return occupied[0]
    for plan, index in reversed(resource.steps):
        to = state.plans[plan].steps[index].step.to
        if to and to not in resource.holds and to in state.hosts:
            return to
    return others[0] if others else None


def _why_pinned(resource: Resource, home: str) -> str | None:
    hold = resource.holds[home]
    if resource.wanted == "ignored":
        return "is ignored"
    if resource.duplicated or hold.verdict in ("block", "fence"):
        return "is blocked"
    if hold.verdict or hold.doing == "stop" or not resource.should_run:
        return "is stopping"
    if hold.doing == "start":
        return "is starting"
    if hold.paused:
        return "is paused by a disk error"
    if resource.migration or resource.steps or len(resource.holds) > 1:
        return "is already moving"
    return None if hold.state == "running" else "is not known to be running"


def _barred(resource: Resource) -> dict[str, str]:
    if not (resource.failures or resource.lacks):
        return {}
    bans = {
        failure.host: f"banned after {failure.op} failure {failure.count}"
        for failure in resource.all_failures()
        if failure.action in _BANNING
    }
    return {host: f"lacks {what}" for host, what in resource.lacks.items()} | bans


def _put(table: dict[K, T], key: K, value: T | None) -> None:
    if value:
        table[key] = value
    else:
        table.pop(key, None)
