"""The latest snapshot and the base, as Redis holds them.

Each is a string that begins with a line for its head. The state follows that line, or else lies
in numbered, compressed parts of a hash beside it, so that no call has to copy all of it.
"""

import io
import math
import secrets
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from reberth.events.chain import Head, Snapshot
from reberth.events.redis.connection import RedisConnection, Request
from reberth.events.redis.server import Unavailable

_DIGITS = "0123456789abcdef"  # One table for each, so that a table can be read in one short call.
_HEAD_BYTES = 100
_AT_ONCE = 500
_PART = 2**20
_ABANDONED_AFTER = 600


def packed(snapshot: Snapshot) -> bytes:
    return b"%s\n%s" % (bytes(snapshot.head), snapshot.data)


def head_of(link: RedisConnection, key: str) -> Head:
    return Head.parse(link.call("GETRANGE", key, 0, _HEAD_BYTES).partition(b"\n")[0])


def parts_of(key: str) -> str:
    return f"{key}:parts"


def count_parts(snapshot: Snapshot) -> int:
    return math.ceil(len(snapshot.data) / _PART)


def read(link: RedisConnection, key: str) -> Snapshot | None:
    while stored := link.call("GET", key):
        line, _, data = stored.partition(b"\n")
        head = Head.parse(line)
        if data:
            return Snapshot(head, data)
        whole, numbers = io.BytesIO(), count()
        while part := link.call("HGET", parts_of(key), next(numbers)):
            try:
                whole.write(zlib.decompress(part))
            except zlib.error:
                break  # Cut short here, it fails to decode.
        if head_of(link, key) == head:  # Or it was replaced meanwhile.
            return Snapshot(head, whole.getvalue())
    return None


def latest(link: RedisConnection) -> Snapshot | None:
    """With its definitions. One is deleted only after the last snapshot that lists it."""
    while saved := read(link, link.keys.snapshot):
        definitions: dict[str, bytes] = {}
        for digit in _DIGITS:
            table = link.call("HGETALL", link.keys.definitions(digit))
            definitions.update(zip(map(bytes.decode, table[::2]), table[1::2], strict=True))
        if head_of(link, link.keys.snapshot) == saved.head:
            return saved._replace(definitions=definitions)
    return None


@contextmanager
def staged(link: RedisConnection, snapshot: Snapshot) -> Iterator[str]:
    """A key that holds its parts, to be renamed. After a failover some may be missing."""
    key, data = f"{link.keys.log}:staged:{secrets.token_hex(8)}", snapshot.data
    try:
        for number, start in enumerate(range(0, len(data), _PART)):
            write = ("HSET", key, number, zlib.compress(data[start : start + _PART], 1))
            link.run([write, ("EXPIRE", key, _ABANDONED_AFTER)])
        yield key
    finally:
        with suppress(Unavailable):
            link.call("UNLINK", key)


def saving(link: RedisConnection, snapshot: Snapshot) -> Generator[Sequence[Request], None, None]:
    """The writes that make it the latest, in groups to be run one after the other."""
    keys, wanted = link.keys, snapshot.definitions
    tables = link.run([("HKEYS", keys.definitions(digit)) for digit in _DIGITS])
    present = {digest.decode() for table in tables for digest in table}
    new = [("HSET", keys.definitions(d[0]), d, wanted[d]) for d in wanted if d not in present]
    yield from _in_groups(new)
    with staged(link, snapshot) as key:
        parts = parts_of(keys.snapshot)
        line = packed(snapshot._replace(data=b""))
        yield [("RENAME", key, parts), ("PERSIST", parts), ("SET", keys.snapshot, line)]
    yield from _in_groups([("HDEL", keys.definitions(d[0]), d) for d in present - wanted.keys()])


def _in_groups(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    return (requests[start : start + _AT_ONCE] for start in range(0, len(requests), _AT_ONCE))
