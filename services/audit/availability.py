"""The share of the time that each resource ran, of the time that it was meant to.

A resource is meant to run from when it is first seen running until somebody stops it, or it shuts
itself down. Its downtime is that of the incidents, so a restart that was asked for costs nothing.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf

from msgspec import Struct

from reberth.events import facts
from reberth.events.facts import Event
from reberth.events.support.text import timestamp
from reberth.services.audit.incidents import Outage
from reberth.services.planner.tenancy import lineage
from reberth.services.projector.state import State

BUCKETS = 30

Span = tuple[float, float]


class Share(Struct):
    name: str
    tenant: str | None = None  # Of a resource.
    expected: float = 0.0  # Seconds, like the next.
    downtime: float = 0.0
    outages: int = 0
    exact: bool = True  # False: some downtime is only a bound.
    availability: float | None = None  # From 0 to 1. None: it was never meant to run.

    def add(self, other: "Share") -> None:
        self.expected = round(self.expected + other.expected, 3)
        self.downtime = round(self.downtime + other.downtime, 3)
        self.outages += other.outages
        self.exact &= other.exact
        self.availability = 1 - self.downtime / self.expected if self.expected else None


class Bucket(Struct):
    since: float
    until: float
    downtime: float


class Availability(Struct):
    since: float  # No earlier than the log, and `until` no later than now.
    until: float
    total: Share
    tenants: list[Share]  # `acme` includes `acme/prod`.
    resources: list[Share]
    buckets: list[Bucket]


@dataclass(slots=True)
class _Record:
    name: str
    tenant: str | None
    meant: list[Span] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)

    @property
    def is_meant(self) -> bool:
        return bool(self.meant) and self.meant[-1][1] == inf

    def begin(self, at: float) -> None:
        if not self.is_meant:
            self.meant.append((at, inf))

    def end(self, at: float) -> None:
        if self.is_meant:
            self.meant[-1] = self.meant[-1][0], at

    def down(self, period: Span) -> Iterator[tuple[Outage, list[Span]]]:
        for outage in self.outages:
            end = inf if outage.outcome == "open" else outage.since + outage.downtime
            if spans := _within(_within(self.meant, (outage.since, end)), period):
                yield outage, spans


class Uptimes:
    """Is told each event once, after the fold."""

    def __init__(self, state: State) -> None:
        self.began = state.at
        self._records: dict[str, _Record] = {}
        self._removed: list[_Record] = []
        for name, resource in state.resources.items():
            record = self._records[name] = _Record(name, state.spec.resources[name].tenant)
            if resource.wanted == "started" and resource.last_host:
                record.begin(state.at)

    def see(self, event: Event, state: State, begun: Iterable[Outage]) -> None:
        self.began = self.began or event.at
        for outage in begun:
            if record := self._records.get(outage.resource):
                if state.resources[outage.resource].wanted == "started":
                    record.begin(outage.since)  # It may have failed at its very first start.
                record.outages.append(outage)
        match event:
            case facts.PoolChanged():
                self._declare(event)
            case facts.ResourceRenamed():
                self._records[event.resource] = self._records.pop(event.was)
                self._records[event.resource].name = event.resource
            case facts.OrderEnded(state="running") | facts.ResourceSeen(state="running"):
                resource = state.resources.get(event.resource)
                if resource and resource.wanted == "started":
                    self._records[event.resource].begin(event.at)
            case facts.ResourceWanted(state="started"):
                if state.resources[event.resource].seen_on:
                    self._records[event.resource].begin(event.at)
            case facts.ResourceWanted():
                record = self._records[event.resource]
                # One that is not restarted after a failure is down until somebody decides.
                if event.actor or not any(each.outcome == "open" for each in record.outages[-1:]):
                    record.end(event.at)

    def _declare(self, event: facts.PoolChanged) -> None:
        for name, spec in event.resources.items():
            if spec:
                self._records.setdefault(name, _Record(name, None)).tenant = spec.tenant
            elif record := self._records.pop(name, None):
                record.end(event.at)
                self._removed.append(record)

    def report(
        self, since: float, until: float, tenant: str | None = None, resource: str | None = None
    ) -> Availability:
        since = min(max(since, self.began or until), until)
        total, down = Share("all"), list[Span]()
        tenants: dict[str, Share] = {}
        resources: dict[str, Share] = {}
        for record in (*self._removed, *self._records.values()):
            owners = list(lineage(record.tenant))
            if resource not in (None, record.name) or tenant not in (None, *owners):
                continue
            outages = list(record.down((since, until)))
            spans = [span for _, some in outages for span in some]
            expected = _length(_within(record.meant, (since, until)))
            exact = not any(outage.bound for outage, _ in outages)
            own = Share("", None, expected, min(_length(spans), expected), len(outages), exact)
            if expected:
                down += spans
                total.add(own)
                resources.setdefault(record.name, Share(record.name, record.tenant)).add(own)
                for owner in owners:
                    tenants.setdefault(owner, Share(owner)).add(own)
        buckets = _buckets(since, until, down)
        return Availability(since, until, total, _by_name(tenants), _by_name(resources), buckets)


def as_csv(report: Availability) -> str:
    text = io.StringIO()
    rows = csv.writer(text)
    figures = ["expected_seconds", "downtime_seconds", "outages", "availability_percent", "exact"]
    rows.writerow(["kind", "name", "tenant", "since", "until", *figures])
    period = timestamp(report.since), timestamp(report.until)
    for kind, shares in (("tenant", report.tenants), ("resource", report.resources)):
        for each in shares:
            percent = "" if each.availability is None else f"{100 * each.availability:.6f}"
            times = each.expected, each.downtime, each.outages
            rows.writerow(
                [kind, each.name, each.tenant, *period, *times, percent, str(each.exact).lower()]
            )
    return text.getvalue()


def _buckets(since: float, until: float, down: list[Span]) -> list[Bucket]:
    width = (until - since) / BUCKETS
    edges = ((since + n * width, since + (n + 1) * width) for n in range(BUCKETS if width else 0))
    return [Bucket(*each, round(_length(_within(down, each)), 3)) for each in edges]


def _within(spans: list[Span], period: Span) -> list[Span]:
    cut = ((max(start, period[0]), min(end, period[1])) for start, end in spans)
    return [(start, end) for start, end in cut if start < end]


def _length(spans: list[Span]) -> float:
    return sum(end - start for start, end in spans)


def _by_name(shares: dict[str, Share]) -> list[Share]:
    return [shares[name] for name in sorted(shares)]
