"""Where a history is read from: a server's log, or exported files.

A file has one entry per line. If earlier entries were archived, a first line of the type
`log.base` holds the state that they led to, so that the file can be replayed by itself.
"""

import gzip
import io
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain as joined
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, TextIO

import msgspec

from reberth.events import chain
from reberth.events.chain import Head, Snapshot
from reberth.events.errors import BadInput, ReberthError
from reberth.events.facts import Event
from reberth.events.support.text import printable
from reberth.events.support.units import LAST_TIME

if TYPE_CHECKING:
    from reberth.events.redis.log import Log

MOST_LINE_MIB = 512  # What one Redis value can hold.
_CHUNK = 2**18
_BASE = b'{"type":"log.base"'


class Page(NamedTuple):
    entries: list[bytes]
    file: str = ""
    line: int = 0  # Of the first entry.

    def where(self, index: int) -> str:
        return f"{self.file}, line {self.line + index}: " if self.file else ""

    def events(self) -> list[Event]:
        try:
            events = chain.decode_all(self.entries)
        except ReberthError:
            events = [self.event(index) for index in range(len(self.entries))]
        for index, event in enumerate(events):
            if not 0 <= event.at <= LAST_TIME:
                cause = f"the time of event {event.position} is not in Unix seconds"
                raise BadInput("bad-entry", self.where(index) + cause)
        return events

    def event(self, index: int) -> Event:
        try:
            return chain.decode(self.entries[index])
        except ReberthError as error:
            kind = BadInput if self.file else ReberthError
            raise kind(error.code, self.where(index) + error.message) from None


class Source(Protocol):
    def read(self) -> Iterator[Page | Snapshot]:
        """The entries in order. A snapshot stands for everything before the next of them."""
        ...


class Stored(NamedTuple):
    """A server's log, as far as `until`. `start` is a snapshot to begin at, to save time."""

    log: "Log"
    until: int | None = None
    start: Snapshot | None = None

    def read(self) -> Iterator[Page | Snapshot]:
        until = self.log.head().position if self.until is None else self.until
        base = self.start or self.log.base_snapshot()
        if base:
            yield base
        yield from map(Page, self.log.pages(base.head.position if base else 0, until))


class Files(NamedTuple):
    """Exports and archives, oldest first, perhaps gzipped. `-` is standard input."""

    paths: Sequence[Path]

    def read(self) -> Iterator[Page | Snapshot]:
        for path in self.paths:
            name = printable(str(path))
            try:
                with _opened(path) as text:
                    for page in _pages(text, name):
                        yield from _sorted_out(page)
            except (OSError, EOFError, UnicodeError, zlib.error) as error:
                cause = getattr(error, "strerror", None) or error
                raise BadInput("unreadable-file", f"cannot read {name}: {cause}") from None


class _BaseLine(msgspec.Struct, tag_field="type", tag="log.base"):
    position: int
    hash: str
    snapshot: msgspec.Raw


def lines(part: Page | Snapshot) -> bytes:
    """A part of a history as it stands in a file."""
    if isinstance(part, Page):
        return b"\n".join([*part.entries, b""])
    return msgspec.json.encode(_BaseLine(*part.head, msgspec.Raw(part.data))) + b"\n"


def events(history: Source) -> Iterator[Event]:
    return joined.from_iterable(part.events() for part in history.read() if isinstance(part, Page))


def newest_first(log: "Log", before: int | None = None) -> Iterator[list[bytes]]:
    """Pages that grow, since most searches end in the first."""
    size = 64
    while entries := log.newest(size, before):
        yield entries
        before, size = chain.decode(entries[-1]).position, min(size * 4, 2000)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    with open(0 if str(path) == "-" else path, "rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        encoding = json.detect_encoding(stream.peek(4)[:4])
        yield io.TextIOWrapper(stream, encoding, errors="surrogateescape")


def _pages(text: TextIO, name: str) -> Iterator[Page]:
    line, most = 1, MOST_LINE_MIB * 2**20
    while chunk := text.read(_CHUNK):
        rest = text.readline(most)
        entries = (chunk + rest).encode(errors="surrogateescape").split(b"\n")
        if len(rest) == most:
            where = f"{name}, line {line + len(entries) - 1}"
            raise BadInput("too-large", f"{where} is over the limit of {MOST_LINE_MIB} MiB")
        if not entries[-1]:
            entries.pop()
        yield Page(list(map(bytes.strip, entries)), name, line)
        line += len(entries)


def _sorted_out(page: Page) -> Iterator[Page | Snapshot]:
    """Split a page at blank lines and at base lines, keeping the line numbers right."""
    line = page.line
    for is_entry, group in groupby(
        page.entries, lambda entry: entry[: len(_BASE)] not in (b"", _BASE)
    ):
        part = Page(list(group), page.file, line)
        line += len(part.entries)
        if is_entry:
            yield part
        else:
            yield from (_base(part, index) for index, entry in enumerate(part.entries) if entry)


def _base(page: Page, index: int) -> Snapshot:
    try:
        base = msgspec.json.decode(page.entries[index], type=_BaseLine)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput("bad-entry", printable(f"{page.where(index)}{error}")) from None
    return Snapshot(Head(base.position, base.hash), bytes(base.snapshot))
