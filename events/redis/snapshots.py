"""The latest snapshot and the base, as Redis holds them."""

import secrets
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress

from reberth.events.chain import Head, Snapshot
from reberth.events.redis.connection import RedisConnection, Request
from reberth.events.redis.server import Unavailable

_DIGITS = "0123456789abcdef"  # One table for each, so that a table can be read in one short call.
_HEAD_BYTES = 100
_AT_ONCE = 1000
_ABANDONED_AFTER = 600


def packed(snapshot: Snapshot) -> bytes:
    return b"%s\n%s" % (bytes(snapshot.head), snapshot.data)


def head_of(link: RedisConnection, key: str) -> Head:
    return Head.parse(link.call("GETRANGE", key, 0, _HEAD_BYTES).partition(b"\n")[0])


def read(link: RedisConnection, key: str) -> Snapshot | None:
    if not (stored := link.call("GET", key)):
        return None
    head, _, data = stored.partition(b"\n")
    return Snapshot(Head.parse(head), data)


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
    """A key that holds it, for a script to rename. As an argument it would be copied twice."""
    key = f"{link.keys.log}:staged:{secrets.token_hex(8)}"
    try:
        link.call("SET", key, packed(snapshot), "EX", _ABANDONED_AFTER)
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
        yield [("RENAME", key, keys.snapshot), ("PERSIST", keys.snapshot)]
    yield from _in_groups([("HDEL", keys.definitions(d[0]), d) for d in present - wanted.keys()])


def _in_groups(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    return (requests[start : start + _AT_ONCE] for start in range(0, len(requests), _AT_ONCE))
