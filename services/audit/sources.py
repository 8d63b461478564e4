"""Read log entries from a server or from exported files.

A file has one entry per line. If earlier entries were archived, a first line of the type
`log.base` holds the state that they led to, so that the file can be replayed by itself.
"""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain as joined
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import msgspec
import webencodings

from reberth.events import chain
from reberth.events.chain import Head, Snapshot
from reberth.events.errors import BadInput, ReberthError
from reberth.events.facts import Event
from reberth.events.support.text import printable
from reberth.events.support.units import LAST_TIME

if TYPE_CHECKING:
    from reberth.events.redis.log import Log

_CHUNK = 2**18
_BASE = b'{"type":"log.base"'
_LONG = 2**20
# By how a line begins. A snapshot and a changed pool may be as large as one Redis value.
_MOST_LINE_MIB = ((_BASE, 512), (b'{"type":"pool.changed"', 512), (b'{"', 128), (b"", 1))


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
                with _opened(path) as chunks:
                    for page in _pages(chunks, name):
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
def _opened(path: Path) -> Iterator[Iterator[bytes]]:
    """The file in chunks of UTF-8, with plain line ends."""
    with open(0 if str(path) == "-" else path, "rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        chunks = iter(lambda: stream.read(_CHUNK), b"")
        # A damaged byte passes through unchanged, so that the error can name the event it is in.
        texts, _ = webencodings.iter_decode(chunks, "utf-8", errors="surrogateescape")
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        yield (newlines.decode(text).encode(errors="surrogateescape") for text in texts)


def _pages(chunks: Iterator[bytes], name: str) -> Iterator[Page]:
    line, unfinished = 1, io.BytesIO()  # Which gives up its bytes without a copy.
    for chunk in chunks:
        *entries, rest = chunk.split(b"\n")
        if entries:
            unfinished.write(entries[0].rstrip())
            entries[0], unfinished = unfinished.getvalue(), io.BytesIO()
            yield Page(list(map(bytes.strip, entries)), name, line)
            line += len(entries)
        unfinished.write(rest)
        if unfinished.tell() > _LONG:
            _require_within_limit(unfinished, f"{name}, line {line}")
    if unfinished.tell():
        yield Page([unfinished.getvalue().strip()], name, line)


def _require_within_limit(line: io.BytesIO, where: str) -> None:
    """How long a line may be depends on how it begins, so junk is refused before it is all read."""
    with line.getbuffer() as view:
        start = b"".join(bytes(view[:256]).split())
    most = next(mib for prefix, mib in _MOST_LINE_MIB if start.startswith(prefix))
    if line.tell() > most * 2**20:
        raise BadInput("too-large", f"{where} is over the limit of {most} MiB for such a line")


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
