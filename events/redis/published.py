"""The published state: what `status` shows, and what the workers work from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec

from reberth.events.chain import Head
from reberth.events.errors import ReberthError
from reberth.events.jobs import Note
from reberth.events.load import HostLoad
from reberth.events.orders import Order, ToAgent
from reberth.events.redis import streams
from reberth.events.redis.connection import RedisConnection, Request, is_full, seconds_in
from reberth.events.redis.keys import Keys
from reberth.events.spec import Settings
from reberth.events.support.text import duration
from reberth.events.views import (
    AlertView,
    HostView,
    Message,
    PlanView,
    PoolView,
    Publication,
    ResourceView,
    RuleView,
    Status,
    Target,
    Vitals,
    broken_among,
    unprotected_on,
)

STALE_AFTER = 5.0
_ORDERS_CAP = 20_000
_NOTES_CAP = 100_000
_FIELDS_AT_ONCE = 500  # Lua passes only so many arguments.
_UNPUBLISHED = PoolView("armed", 0, 0.0, Settings().tolerate, Settings().heartbeat, (), {})

T = TypeVar("T")


class PublishedState:
    def __init__(self, link: RedisConnection) -> None:
        self._link = link
        self._keys = link.keys

    def status(self) -> Status:
        keys = self._keys
        tables = (keys.hosts, keys.resources, keys.open_plans, keys.load)
        requests = [("MGET", keys.pool, keys.rules), *(("HGETALL", key) for key in tables)]
        (stored, rules), hosts, resources, plans, load = self._link.run(requests)
        pool = _one(PoolView, stored) or _UNPUBLISHED
        vitals, age = self._vitals()
        unled = self._unled(vitals, age)
        host_views = _table(HostView, hosts)
        if vitals and unled:
            vitals = msgspec.structs.replace(vitals, advice=())
        elif vitals:
            vitals = vitals.with_load(_table(HostLoad, load), host_views)
        rule_views = _one(dict[str, RuleView], rules) or {}
        return Status(
            mode=pool.mode,
            hosts=host_views,
            resources=_table(ResourceView, resources),
            alerts=(*unled, *pool.alerts),
            position=pool.position,
            at=pool.at,
            tolerate=pool.tolerate,
            plans=_by_id(plans),
            rules=rule_views,
            leases=pool.leases,
            vitals=vitals,
            unprotected=unprotected_on(host_views),
            broken_wishes=broken_among(rule_views),
        )

    def pool(self) -> PoolView | None:
        return _one(PoolView, self._link.call("GET", self._keys.pool))

    def position(self) -> int:
        return Head.parse(self._link.call("GET", self._keys.published)).position

    def is_partial(self) -> bool:
        """Some resources and orders are already those of a later position."""
        return bool(self._link.call("EXISTS", self._keys.partial))

    def vitals(self) -> Vitals | None:
        return self._vitals()[0]

    def load(self, hosts: Sequence[str] = ()) -> dict[str, HostLoad]:
        """The fresh figures of these hosts, or of all."""
        key, (vitals, age) = self._keys.load, self._vitals()
        names = hosts or list(self.hosts())
        if not (names and vitals and age <= STALE_AFTER):
            return {}
        stored = (_one(HostLoad, each) for each in self._link.call("HMGET", key, *names))
        found = {name: load for name, load in zip(names, stored, strict=True) if load}
        return vitals.with_load(found, found).load

    def led(self) -> bool:
        return self._vitals()[1] <= STALE_AFTER

    def unled(self) -> tuple[AlertView, ...]:
        """The alerts of `status` that are not in the log, as no controller leads."""
        return self._unled(*self._vitals())

    def host(self, name: str) -> HostView | None:
        return _one(HostView, self._link.call("HGET", self._keys.hosts, name))

    def hosts(self) -> dict[str, HostView]:
        return _table(HostView, self._link.call("HGETALL", self._keys.hosts))

    def resource(self, name: str) -> ResourceView | None:
        return self.resources([name]).get(name)

    def resources(self, names: Iterable[str]) -> dict[str, ResourceView]:
        wanted = list(names)
        stored = self._link.call("HMGET", self._keys.resources, *wanted) if wanted else []
        views = (_one(ResourceView, each) for each in stored)
        return {name: view for name, view in zip(wanted, views, strict=True) if view}

    def plan(self, id: int) -> PlanView | None:
        tables = (self._keys.open_plans, self._keys.ended_plans)
        going, ended = self._link.run([("HGET", key, id) for key in tables])
        return _one(PlanView, ended or going)

    def plans(self) -> tuple[PlanView, ...]:
        tables = (self._keys.open_plans, self._keys.ended_plans)
        going, ended = self._link.run([("HGETALL", key) for key in tables])
        return _by_id(going + ended)

    def rules(self) -> dict[str, RuleView]:
        return _one(dict[str, RuleView], self._link.call("GET", self._keys.rules)) or {}

    def orders(self, plan: int) -> list[Order]:
        stored = self._link.call("HGETALL", self._keys.plan_orders(plan))
        return sorted(_table(Order, stored).values(), key=lambda order: order.position)

    def target(self, host: str) -> Target | None:
        return _one(Target, self._link.call("HGET", self._keys.targets, host))

    def targets(self) -> dict[str, Target]:
        return _table(Target, self._link.call("HGETALL", self._keys.targets))

    def message(self, position: int) -> Message | None:
        return _one(Message, self._link.call("HGET", self._keys.outbox, position))

    def send(self, orders: Iterable[tuple[str, ToAgent | msgspec.Raw]]) -> list[bytes]:
        """Returns the id of each entry."""
        key = self._keys.orders
        appends = [streams.append(key(host), order, _ORDERS_CAP) for host, order in orders]
        return self._link.run(appends)

    def note(self, note: Note) -> None:
        self._link.call(*streams.append(self._keys.notes, note, _NOTES_CAP))

    def _vitals(self) -> tuple[Vitals | None, float]:
        """With their age by the server's clock alone, so that no two clocks need agree."""
        stored, now = self._link.run([("GET", self._keys.vitals), ("TIME",)])
        if stored is None:
            return None, float("inf")
        stamp, _, vitals = stored.partition(b" ")
        return _one(Vitals, vitals), seconds_in(now) - float(stamp)

    def _unled(self, vitals: Vitals | None, age: float) -> tuple[AlertView, ...]:
        return () if age <= STALE_AFTER else (*self._causes(), self._no_leader(vitals, age))

    def _causes(self) -> Iterator[AlertView]:
        """What keeps any controller from leading. None of them could log it."""
        if lost := self._link.call("GET", self._keys.lost):
            yield AlertView("log-lost", lost.decode(errors="replace"))
        if is_full(self._link.info("memory")):
            remedy = "raise maxmemory or run `reberth log archive`"
            yield AlertView("redis-full", f"Redis is out of memory; {remedy}")

    def _no_leader(self, last: Vitals | None, age: float) -> AlertView:
        what = f"no controller has led for {duration(age)}" if last else "no controller has led yet"
        if is_full(self._link.info("memory")):
            what += ", and Redis is out of memory"
        if halted := self._link.call("GET", self._keys.halted):
            what += f" ({halted.decode(errors='replace')})"
        message = f"{what}: resources run on, but nothing fails over and this status may be stale"
        return AlertView("no-leader", message, since=last.at if last else 0.0)


class _Dated(msgspec.Struct):
    at: float


def last_led(link: RedisConnection) -> float | None:
    """Only the time is read, since the vitals may be another version's."""
    stored = link.call("GET", link.keys.vitals) or b""
    try:
        return msgspec.json.decode(stored.partition(b" ")[2], type=_Dated).at
    except msgspec.DecodeError:
        return None


def bulk_of(keys: Keys, change: Publication) -> dict[str, Mapping[str, object]]:
    """The changes to those tables that have an entry for each resource."""
    orders = {keys.plan_orders(plan): orders for plan, orders in change.orders.items()}
    return {keys.resources: change.resources, **orders}


def publishing(keys: Keys, change: Publication, head: Head) -> Iterator[Request]:
    """The other writes that put a publication on the board."""
    yield "MSET", keys.published, bytes(head), keys.pool, streams.encode(change.pool)
    yield "DEL", keys.partial
    if change.rules is not None:
        yield "SET", keys.rules, streams.encode(change.rules)
    yield from updating(keys.hosts, change.hosts)
    yield from updating(keys.targets, change.targets)
    yield from updating(keys.outbox, change.outbox)
    for key, is_open in ((keys.open_plans, True), (keys.ended_plans, False)):
        plans = {
            id: plan if plan and (plan.state == "open") == is_open else None
            for id, plan in change.plans.items()
        }
        yield from updating(key, plans)


def updating(key: str, changes: Mapping[Any, object]) -> Iterator[Request]:
    items = list(changes.items())
    for start in range(0, len(items), _FIELDS_AT_ONCE):
        kept, gone = [], []
        for field, value in items[start : start + _FIELDS_AT_ONCE]:
            if value is None:
                gone.append(field)
            else:
                kept += [field, streams.encode(value)]
        if kept:
            yield "HSET", key, *kept
        if gone:
            yield "HDEL", key, *gone


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def _decoded(kind: Any, values: Iterable[bytes]) -> list[Any]:
    try:
        return list(map(_decoder(kind).decode, values))
    except msgspec.DecodeError as error:
        cause = f"the controller may be of another version ({error})"
        raise ReberthError("bad-board", f"the published state cannot be read: {cause}") from None


def _one(kind: type[T], stored: bytes | None) -> T | None:
    return None if stored is None else _decoded(kind, [stored])[0]


def _table(kind: type[T], reply: Sequence[bytes]) -> dict[str, T]:
    table = dict(zip(map(bytes.decode, reply[::2]), _decoded(kind, reply[1::2]), strict=True))
    return {name: table[name] for name in sorted(table)}


def _by_id(reply: Sequence[bytes]) -> tuple[PlanView, ...]:
    return tuple(sorted(_table(PlanView, reply).values(), key=lambda plan: plan.id))
