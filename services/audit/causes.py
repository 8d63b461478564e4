"""Explain a resource's or a host's state by its latest event and that event's causes."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from itertools import tee
from typing import TYPE_CHECKING

from msgspec import Struct

from reberth.events import facts
from reberth.events.chain import decode, decode_all
from reberth.events.facts import Event
from reberth.events.sentences import sentence
from reberth.events.support.text import printable
from reberth.services.audit.filters import hosts_of, resources_of
from reberth.services.audit.sources import newest_first

if TYPE_CHECKING:
    from reberth.events.redis.log import Log

MOST_LINKS = 60

_OF_A_RESOURCE = (
    facts.ResourceWanted
    | facts.Ordered
    | facts.OrderEnded
    | facts.ResourceSeen
    | facts.ResourceTraced
    | facts.ResourceReleased
    | facts.MigrationEnded
    | facts.OpFailed
    | facts.GuestHung
    | facts.FailureExcused
    | facts.ResourcePending
    | facts.ResourceRenamed
    | facts.Withheld
)
_OF_A_HOST = (
    facts.HostJoined
    | facts.HostLost
    | facts.HostReturned
    | facts.ServiceSet
    | facts.HostCondemned
    | facts.StorageJudged
    | facts.UplinksJudged
    | facts.DeviceJudged
    | facts.FenceOrdered
    | facts.FenceDropped
    | facts.WatchdogRevoked
    | facts.SlotJudged
    | facts.PoisonOrdered
    | facts.QuarantineLifted
    | facts.HostFenced
    | facts.DrillEnded
)


class Line(Struct, frozen=True):
    """One line of an explanation. A last heartbeat is no event, and has no position."""

    position: int | None
    at: float
    type: str
    sentence: str
    cause: int | None = None


def chain(events: Iterable[Event], name: str, *also: int | None) -> list[Line]:
    """Oldest first. `also` gives further positions to explain, such as the loss of its host."""
    by_position = {event.position: event for event in events}
    return _story(reversed(by_position.values()), by_position.get, name, also)


def from_log(log: "Log", name: str, *also: int | None, before: int | None = None) -> list[Line]:
    """The same, reading no further back than it must."""
    return _story(mentions(log, name, before), partial(_fetch, log), name, also)


def behind(log: "Log", *positions: int | None) -> list[Line]:
    """These events, and what led to them."""
    return _story((), partial(_fetch, log), "", positions)


def mentions(log: "Log", name: str, before: int | None = None) -> Iterator[Event]:
    """The events that have the name anywhere, newest first."""
    quoted = f'"{name}"'.encode()
    return (decode(each) for page in newest_first(log, before) for each in page if quoted in each)


def _fetch(log: "Log", position: int) -> Event | None:
    found = decode_all(log.entries(position - 1, 1))
    return found[0] if found and found[0].position == position else None


def line(event: Event) -> Line:
    kind = str(event.__struct_config__.tag)
    return Line(event.position, event.at, kind, sentence(event), event.cause)


def told(events: Iterable[Event]) -> list[Line]:
    """The events in the order of time, with the last heartbeat before each silence."""
    lines = []
    for event in events:
        if isinstance(event, facts.HostLost) and event.last_heartbeat is not None:
            words = printable(f"The last heartbeat of {event.host} arrived")
            lines.append(Line(None, event.last_heartbeat, "heartbeat", words))
        lines.append(line(event))
    return sorted(lines, key=lambda each: each.at)


def _story(
    newest: Iterable[Event],
    fetch: Callable[[int], Event | None],
    name: str,
    also: Iterable[int | None],
) -> list[Line]:
    [events] = tee(newest, 1)  # A copy of this starts again from the newest.

    def latest(fits: Callable[[Event], bool]) -> int | None:
        return next((event.position for event in copy(events) if fits(event)), None)

    found: dict[int, Event] = {}
    waiting = [*also, latest(lambda event: _befalls(event, name))]
    while waiting and len(found) < MOST_LINKS:
        position = waiting.pop()
        if position and position not in found and (event := fetch(position)):
            found[position] = event
            if _has_setting(event, name):
                waiting.append(latest(partial(_is_setting, event)))
            waiting.append(event.cause)
    return told(found[position] for position in sorted(found))


def _has_setting(event: Event, name: str) -> bool:
    """An order belongs to a plan, and the end of a migration to an order, whatever their causes."""
    if isinstance(event, facts.Ordered):
        return event.resource == name and event.plan > 0
    return isinstance(event, facts.MigrationEnded) and event.resource == name


def _is_setting(event: Event, earlier: Event) -> bool:
    if earlier.position >= event.position or resources_of(event).isdisjoint(resources_of(earlier)):
        return False
    if isinstance(event, facts.Ordered):
        return (
            isinstance(earlier, facts.PlanMade | facts.PlanExtended) and earlier.plan == event.plan
        )
    if isinstance(earlier, facts.Ordered):
        return earlier.op == "migrate"
    return isinstance(earlier, facts.MigrationFound)


def _befalls(event: Event, name: str) -> bool:
    if isinstance(event, facts.Ordered | facts.OrderEnded) and event.op == "watch":
        return False  # A look changes nothing.
    if isinstance(event, _OF_A_HOST):
        return name in hosts_of(event)
    return isinstance(event, _OF_A_RESOURCE) and name in resources_of(event)
