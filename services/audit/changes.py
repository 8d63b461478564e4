"""Compare the pool's state at two moments."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from reberth.events.spec import PoolSpec
from reberth.events.support.text import counted, listing
from reberth.events.views import HostView, LeaseView, ResourceView, Status
from reberth.services.audit import replay
from reberth.services.audit.moments import Moment
from reberth.services.audit.sources import Source
from reberth.services.poolfile.diff import Change, diff


class Difference(Struct, frozen=True):
    kind: str  # pool, host, resource, lease or alert.
    name: str
    before: str | None
    after: str | None


class Comparison(Struct, frozen=True):
    since: int
    until: int
    declared: list[Change]
    changes: list[Difference]


class _View(NamedTuple):
    status: Status
    spec: PoolSpec


def between(history: Source, since: Moment, until: Moment | None) -> Comparison:
    states = replay.states_at(history, [since, until])
    old, new = (_View(replay.status(state), state.spec) for state in states)
    return Comparison(
        old.status.position,
        new.status.position,
        diff(old.spec, new.spec),
        list(differences(old.status, new.status)),
    )


def differences(old: Status, new: Status) -> Iterator[Difference]:
    def alerts(status: Status) -> dict[str, str]:
        return {f"{alert.code} {alert.subject}".strip(): alert.message for alert in status.alerts}

    yield from _compared("pool", {"mode": old.mode}, {"mode": new.mode}, str)
    yield from _compared("host", old.hosts, new.hosts, _host)
    yield from _compared("resource", old.resources, new.resources, _resource)
    yield from _compared("lease", old.leases, new.leases, _lease)
    yield from _compared("alert", alerts(old), alerts(new), str)


def _compared(
    kind: str, old: Mapping[str, Any], new: Mapping[str, Any], words: Callable[[Any], str]
) -> Iterator[Difference]:
    for name in {**old, **new}:
        before, after = (words(side[name]) if name in side else None for side in (old, new))
        if before != after:
            yield Difference(kind, name, before, after)


def _host(host: HostView) -> str:
    service = "" if host.service == "open" else f", {host.service}"
    return f"{host.state}{service}" + (f", boot {host.boot}" if host.boot else "")


def _resource(resource: ResourceView) -> str:
    failures = sum(count for ops in resource.failures.values() for count in ops.values())
    where = f" on {resource.host}" if resource.host else ""
    return f"{resource.state}{where}" + (f", {counted(failures, 'failure')}" if failures else "")


def _lease(lease: LeaseView) -> str:
    return f"{lease.state} on {listing(lease.hosts)}" if lease.hosts else lease.state
