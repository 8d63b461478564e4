"""Why a resource or host is as it is: the latest thing that befell it, and what led to that."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from reberth.events import facts
from reberth.events.chain import decode, decode_all
from reberth.events.facts import Event
from reberth.events.sentences import sentence
from reberth.events.words import printable
from reberth.services.audit.filters import hosts_of, resources_of
from reberth.services.audit.history import newest_first

if TYPE_CHECKING:
    from reberth.events.log import Log

MOST_LINKS = 40

_OF_A_RESOURCE = (
    facts.ResourceWanted
    | facts.Ordered
    | facts.OrderEnded
    | facts.ResourceSeen
    | facts.ResourceReleased
    | facts.MigrationEnded
    | facts.OpFailed
    | facts.ResourcePending
    | facts.Withheld
)
_OF_A_HOST = (
    facts.HostJoined
    | facts.HostLost
    | facts.HostReturned
    | facts.ServiceSet
    | facts.HostCondemned
    | facts.FenceOrdered
    | facts.FenceDropped
    | facts.WatchdogRevoked
    | facts.HostFenced
    | facts.DrillEnded
)


class Line(Struct, frozen=True):
    """One line of a story. A last heartbeat is no event, and has no position."""

    position: int | None
    at: float
    type: str
    sentence: str
    cause: int | None = None


def chain(events: Iterable[Event], name: str, *also: int | None) -> list[Line]:
    """Oldest first. `also` gives further positions to explain, such as the loss of its host."""
    by_position = {event.position: event for event in events}
    return _story(reversed(by_position.values()), by_position.get, name, also)


def from_log(log: "Log", name: str, *also: int | None) -> list[Line]:
    """The same, reading no further back than it must."""
    quoted = f'"{name}"'.encode()
    mentions = (decode(entry) for page in newest_first(log) for entry in page if quoted in entry)

    def fetch(position: int) -> Event | None:
        found = decode_all(log.entries(position - 1, 1))
        return found[0] if found and found[0].position == position else None

    return _story(mentions, fetch, name, also)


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
    tip = next((event.position for event in newest if _befalls(event, name)), None)
    found: dict[int, Event] = {}
    for position in (tip, *also):
        for _ in range(MOST_LINKS):
            if not position or position in found or (event := fetch(position)) is None:
                break
            found[position], position = event, event.cause
    return told(found[position] for position in sorted(found))


def _befalls(event: Event, name: str) -> bool:
    if isinstance(event, facts.Ordered | facts.OrderEnded) and event.op == "watch":
        return False  # A look changes nothing.
    if isinstance(event, _OF_A_HOST):
        return name in hosts_of(event)
    return isinstance(event, _OF_A_RESOURCE) and name in resources_of(event)
