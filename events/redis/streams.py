"""Every stream here has one field in each entry, and it holds JSON."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from reberth.events.redis.connection import Request

FIELD = b"e"
START = b"0-0"

T = TypeVar("T")
Entry = tuple[bytes, Sequence[bytes]]  # An id, then fields and values by turns.

encode = msgspec.json.Encoder().encode


def append(key: str, value: object, cap: int) -> Request:
    return ("XADD", key, "MAXLEN", "~", cap, "*", FIELD, encode(value))


def read(cursors: Mapping[str, bytes], count: int, block: float | None = None) -> Request:
    waiting = () if block is None else ("BLOCK", max(1, round(block * 1000)))  # 0 is for ever.
    return ("XREAD", "COUNT", count, *waiting, "STREAMS", *cursors, *cursors.values())


def newest(key: str) -> Request:
    return ("XREVRANGE", key, "+", "-", "COUNT", 1)


def pages(reply: Any) -> dict[str, list[Entry]]:
    """The answer to `read`, by key."""
    return {key.decode(): entries for key, entries in reply or ()}


def parse(decode: Callable[[bytes], T], fields: Sequence[bytes], limit: int) -> T | None:
    """None for an entry that is malformed, or longer than `limit` bytes."""
    if len(fields) != 2 or len(fields[1]) > limit:
        return None
    try:
        return decode(fields[1])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def order_of(id: bytes) -> tuple[int, int]:
    milliseconds, _, sequence = id.partition(b"-")
    return int(milliseconds), int(sequence)


def time_of(id: bytes) -> float:
    """When the server stored the entry, unless its clock has since been set back."""
    return order_of(id)[0] / 1000


def id_at(seconds: float) -> bytes:
    return b"%d-0" % (seconds * 1000)
