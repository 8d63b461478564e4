"""The log's entries: each is an event's JSON, ending in a hash that covers all before it.

    entry = {"type":"host.lost",...,"hash":"<sha256(previous hash + body)>"}

The body is the entry without its `hash` member, and hashes are in hex.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple, get_args

import msgspec

from reberth.events.errors import ReberthError
from reberth.events.facts import FORMAT_VERSION, Event
from reberth.events.support.text import printable


class Head(NamedTuple):
    """A point in history. The position alone is none: a failover can reuse it."""

    position: int
    hash: str

    def __bytes__(self) -> bytes:
        return b"%d %s" % (self.position, self.hash.encode())

    @classmethod
    def parse(cls, stored: bytes | None) -> "Head":
        if not stored:
            return GENESIS
        position, digest = stored.split()
        return cls(int(position), digest.decode())


class Snapshot(NamedTuple):
    head: Head
    data: bytes
    definitions: Mapping[str, bytes] = {}  # The packed XML that `data` lists and leaves out.


class _Envelope(msgspec.Struct):
    type: str = ""
    v: int = 0
    position: int = 0


GENESIS = Head(0, "0" * 64)

_MEMBER = b',"hash":"'
_TRAILER = len(_MEMBER) + 64 + len(b'"}')
_TYPES = frozenset(each.__struct_config__.tag for each in get_args(Event))
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Event).decode


def seal(previous: str, event: Event) -> tuple[bytes, str]:
    body = _encode(event)
    digest = sha256(previous.encode() + body).hexdigest()
    return b'%s%s%s"}' % (body[:-1], _MEMBER, digest.encode()), digest


def seal_all(head: Head, events: Iterable[Event]) -> tuple[list[bytes], Head]:
    position, digest = head
    entries = []
    for event in events:
        position += 1
        if event.position != position:
            raise ValueError(f"event {event.position} cannot stand at position {position}")
        entry, digest = seal(digest, event)
        entries.append(entry)
    return entries, Head(position, digest)


def hash_of(entry: bytes) -> str:
    """The hash that the entry states, right or wrong."""
    return entry[-66:-2].decode(errors="replace")


def follows(previous: str, entry: bytes) -> bool:
    digest = sha256(previous.encode())
    digest.update(memoryview(entry)[:-_TRAILER])  # No copy: an entry can be hundreds of MiB.
    digest.update(b"}")
    return entry[-_TRAILER:] == b'%s%s"}' % (_MEMBER, digest.hexdigest().encode())


def decode(entry: bytes) -> Event:
    try:
        event: Event = _decode(entry)
    except _UNREADABLE as error:
        raise _unreadable(entry, str(error)) from None
    if event.v > FORMAT_VERSION:
        raise _unreadable(entry, "")
    return event


def decode_all(entries: Sequence[bytes]) -> list[Event]:
    try:
        events: list[Event] = list(map(_decode, entries))
        if all(event.v <= FORMAT_VERSION for event in events):
            return events
    except _UNREADABLE:
        pass
    return [decode(entry) for entry in entries]  # Slower, and names the entry at fault.


def _unreadable(entry: bytes, problem: str) -> ReberthError:
    try:
        envelope = msgspec.json.decode(entry, type=_Envelope)
    except _UNREADABLE:
        return ReberthError("bad-entry", f"an entry is not an event: {printable(problem[:200])}")
    which = f"event {envelope.position}"
    if envelope.v > FORMAT_VERSION:
        known = f"this Reberth reads up to version {FORMAT_VERSION}"
        message = f"{which} has format version {envelope.v}, and {known}; upgrade it"
        return ReberthError("newer-format", message)
    if envelope.type and envelope.type not in _TYPES:
        kind = printable(envelope.type[:64])
        message = f"{which} has the type {kind}, which this Reberth does not know; upgrade it"
        return ReberthError("newer-format", message)
    return ReberthError("bad-entry", f"{which} cannot be read: {printable(problem[:200])}")
