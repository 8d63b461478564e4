"""Pages of the log, as the API gives them."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec
from litestar.params import QueryParameter

from reberth.events import chain
from reberth.events.facts import Event
from reberth.events.redis.log import Log
from reberth.events.sentences import sentence

LAST_POSITION = 2**53
MOST_EXAMINED = 100_000
_AT_ONCE = 500
_LARGEST_EVENT = 64 * 1024

Brief = Annotated[bool, QueryParameter(description="Cut events over 64 KiB to their common keys.")]
Stored = tuple[bytes, Event]


class Entry(msgspec.Struct):
    position: int
    sentence: str
    event: Any  # As it is stored, with its hash.


class Page(msgspec.Struct):
    entries: list[Entry]
    next: int | None  # Where to go on from; None once the end of the log was reached.


def entry_of(line: bytes, event: Event, brief: bool) -> Entry:
    """One event can hold a whole pool, which a timeline does not want."""
    shown: object = msgspec.Raw(line)
    if brief and len(line) > _LARGEST_EVENT:
        common = {key: getattr(event, key) for key in ("v", "position", "at", "cause", "actor")}
        shown = {"type": event.__struct_config__.tag, **common}
    return Entry(event.position, sentence(event), shown)


def forwards(log: Log, after: int, before: int) -> Iterator[Stored]:
    for lines in log.pages(after, max(before - 1, 0), _AT_ONCE):
        yield from zip(lines, chain.decode_all(lines), strict=True)


def backwards(log: Log, after: int, before: int) -> Iterator[Stored]:
    while lines := log.newest(min(_AT_ONCE, before - after - 1), before):
        for line, event in zip(lines, chain.decode_all(lines), strict=True):
            if event.position <= after:
                return
            before = event.position
            yield line, event


def page(stored: Iterator[Stored], wanted: Callable[[Event], bool], most: int, brief: bool) -> Page:
    found, resume = [], None
    for examined, (line, event) in enumerate(stored, 1):
        if wanted(event):
            found.append(entry_of(line, event, brief))
        if len(found) == most or examined == MOST_EXAMINED:
            resume = event.position
            break
    return Page(sorted(found, key=lambda entry: entry.position), resume)
