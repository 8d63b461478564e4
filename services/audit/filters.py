"""Select the events of the log that match a query."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple, get_args

from reberth.events import chain, facts
from reberth.events.facts import Event
from reberth.events.support.text import unknown
from reberth.services.audit.moments import Moment
from reberth.services.audit.sources import newest_first

if TYPE_CHECKING:
    from reberth.events.redis.log import Log

TYPES: dict[str, type] = {kind.__struct_config__.tag: kind for kind in get_args(Event)}


class Filter(NamedTuple):
    """An event matches if, for every field that is given, it matches one of the values."""

    since: Moment | None = None
    until: Moment | None = None
    hosts: frozenset[str] = frozenset()
    resources: frozenset[str] = frozenset()
    types: frozenset[type] = frozenset()
    actors: frozenset[str] = frozenset()

    def matches(self, event: Event) -> bool:
        return (
            (not self.types or type(event) in self.types)
            and not (self.too_early(event) or self.too_late(event))
            and (not self.actors or not self.actors.isdisjoint(_actors(event)))
            and (not self.hosts or not self.hosts.isdisjoint(hosts_of(event)))
            and (not self.resources or not self.resources.isdisjoint(resources_of(event)))
        )

    def too_early(self, event: Event) -> bool:
        return self.since is not None and self.since.is_after(event.position, event.at)

    def too_late(self, event: Event) -> bool:
        return self.until is not None and self.until.is_before(event.position, event.at)

    def select(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if self.too_late(event):
                return
            if self.matches(event):
                yield event


def types_named(patterns: Iterable[str]) -> frozenset[type]:
    """Each pattern is a type such as `host.lost`, a family such as `host`, or has a `*`."""
    found = set()
    for pattern in (pattern.strip().lower()[:128] for pattern in patterns):
        names = [n for n in TYPES if fnmatchcase(n, pattern) or n.startswith(f"{pattern}.")]
        if not names:
            raise unknown("type", pattern, TYPES)
        found |= {TYPES[name] for name in names}
    return frozenset(found)


def hosts_of(event: Event) -> set[str]:
    names = {getattr(event, key, None) for key in ("host", "peer", "source", "to", "subject")}
    names.update(getattr(event, "hosts", ()), getattr(event, "lacks", ()))
    for step in getattr(event, "steps", ()):
        names.update((step.source, step.to))
    return {name for name in names if name}


def resources_of(event: Event) -> set[str]:
    names = {getattr(event, "resource", None), getattr(event, "subject", None)}
    names.update(getattr(event, "resources", ()))
    if isinstance(event, facts.PlanMade | facts.PlanExtended | facts.PlanEnded):
        names.update(each.resource for each in (*getattr(event, "steps", ()), *event.unplaced))
    return {name for name in names if name}


def _actors(event: Event) -> tuple[str, ...]:
    """`ann` also stands for `ann@laptop`."""
    actor = event.actor or "controller"
    return actor, actor.partition("@")[0]


def from_log(log: "Log", wanted: Filter, until: int | None = None) -> Iterator[Event]:
    """Oldest first, without reading what lies before `since`."""
    until = log.head().position if until is None else until
    return wanted.select(log.events(_start(log, wanted, until), until))


def latest(log: "Log", wanted: Filter, count: int, before: int | None = None) -> list[Event]:
    """The last few that match, oldest first."""
    found: list[Event] = []
    for entries in newest_first(log, before):
        events = chain.decode_all(entries)
        found += filter(wanted.matches, events)
        if len(found) >= count or wanted.too_early(events[-1]):
            break
    return found[:count][::-1]


def _start(log: "Log", wanted: Filter, until: int) -> int:
    def reached(after: int) -> bool:
        return not any(map(wanted.too_early, chain.decode_all(log.entries(after, 1))))

    return bisect_left(range(until), True, key=reached) if wanted.since else 0
