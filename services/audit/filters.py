"""Select the events of the log that match a query."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple, get_args

from reberth.events import chain, facts
from reberth.events.facts import Event
from reberth.events.support.text import unknown
from reberth.services.audit.log_times import LogTimes
from reberth.services.audit.moments import Moment
from reberth.services.audit.sources import Page, Source, newest_first

if TYPE_CHECKING:
    from reberth.events.redis.log import Log
    from reberth.events.redis.published import PublishedState

TYPES: dict[str, type] = {kind.__struct_config__.tag: kind for kind in get_args(Event)}
_RENAMED = b'"resource.renamed"'


class Filter(NamedTuple):
    """An event matches if, for every field that is given, it matches one of the values."""

    since: Moment | None = None
    until: Moment | None = None
    hosts: frozenset[str] = frozenset()
    resources: frozenset[str] = frozenset()
    types: frozenset[type] = frozenset()
    actors: frozenset[str] = frozenset()
    former_names: Mapping[str, int] = {}  # Of the resources, each up to a position.

    def matches(self, event: Event) -> bool:
        return (
            (not self.types or type(event) in self.types)
            and not (self.too_early(event) or self.too_late(event))
            and (not self.actors or not self.actors.isdisjoint(_actors(event)))
            and (not self.hosts or not self.hosts.isdisjoint(hosts_of(event)))
            and (not self.resources or self.has_any(resources_of(event), event.position))
        )

    def has_any(self, resources: Iterable[str], position: int) -> bool:
        former = self.former_names
        return any(name in self.resources or position <= former.get(name, 0) for name in resources)

    def with_former_names(self, published: "PublishedState") -> "Filter":
        views = published.resources(self.resources).values()
        return self._replace(former_names={n: p for v in views for n, p in v.former_names.items()})

    def with_names_in(self, history: Source) -> "Filter":
        """For an export, which has nothing published. It is read once more for this."""
        former: dict[str, dict[str, int]] = {}
        pages = (part for part in history.read() if isinstance(part, Page))
        for page in pages if self.resources else ():
            for event in page.events() if any(_RENAMED in each for each in page.entries) else ():
                if isinstance(event, facts.ResourceRenamed):
                    former[event.resource] = former.pop(event.was, {}) | {event.was: event.position}
        found = (former.get(name, {}) for name in self.resources)
        return self._replace(former_names={n: p for names in found for n, p in names.items()})

    def too_early(self, event: Event) -> bool:
        return self.since is not None and self.since.is_after(event.position, event.at)

    def too_late(self, event: Event) -> bool:
        return self.until is not None and self.until.is_before(event.position, event.at)

    def select(self, events: Iterable[Event]) -> Iterator[Event]:
        """A stamp that is too late ends nothing, since a clock may have been set back after it."""
        if self.until and self.until.at is None:
            events = takewhile(lambda event: not self.too_late(event), events)
        return filter(self.matches, events)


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
    names = {getattr(event, key, None) for key in ("resource", "subject", "was")}
    names.update(getattr(getattr(event, "broken", None), "resources", ()))
    names.update(getattr(event, "resources", ()))
    if isinstance(event, facts.PlanMade | facts.PlanExtended | facts.PlanEnded):
        names.update(each.resource for each in (*getattr(event, "steps", ()), *event.unplaced))
    return {name for name in names if name}


def _actors(event: Event) -> tuple[str, ...]:
    """`ann` also stands for `ann@laptop`."""
    actor = event.actor or "controller"
    return actor, actor.partition("@")[0]


def from_log(log: "Log", wanted: Filter, until: int | None = None) -> Iterator[Event]:
    """Oldest first."""
    after, last = LogTimes(log).around(wanted.since, wanted.until)
    return wanted.select(log.events(after, last if until is None else min(last, until)))


def latest(log: "Log", wanted: Filter, count: int, before: int | None = None) -> list[Event]:
    """The last few that match, oldest first."""
    found: list[Event] = []
    after, last = LogTimes(log).around(wanted.since, wanted.until)
    for entries in newest_first(log, last + 1 if before is None else min(last + 1, before)):
        events = chain.decode_all(entries)
        found += filter(wanted.matches, events)
        if len(found) >= count or events[-1].position <= after:
            break
    return found[:count][::-1]
