"""Read, archive and restore the log, a Redis stream with ids of the form `POSITION-0`."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress

from reberth.events import chain
from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.errors import ReberthError, Refused
from reberth.events.facts import Event
from reberth.events.redis import lost_log, snapshots, streams
from reberth.events.redis.connection import RedisConnection, Request
from reberth.events.redis.server import Unavailable

PAGE = 2000
_ABANDONED_AFTER = 3600

_RESTORE = """
local log, head, base, snapshot, loaded = unpack(KEYS, 1, 5)
if (redis.call('GET', head) or ARGV[3]) ~= ARGV[4] then return 0 end
redis.call('SET', head, ARGV[1])
redis.call('DEL', log, unpack(KEYS, 6))
if redis.call('EXISTS', loaded) == 1 then
  redis.call('RENAME', loaded, log)
  redis.call('PERSIST', log)
end
redis.call('DEL', base, snapshot)
if ARGV[2] ~= '' then redis.call('MSET', base, ARGV[2], snapshot, ARGV[2]) end
return 1
"""

# A full server stages nothing. There a deletion comes first, since a begun script may finish.
_ARCHIVE = """
local log, base, base_parts, snapshot, snapshot_parts, staged = unpack(KEYS)
local position, hash, stored, parts = unpack(ARGV)
local last = redis.call('XRANGE', log, position, position)[1]
if not last or string.sub(last[2][2], -66, -3) ~= hash then return 0 end
if staged then
  if redis.call('HLEN', staged) ~= tonumber(parts) then
    return redis.error_reply('part of the new base was lost, so nothing was archived')
  end
  redis.call('RENAME', staged, base_parts)
  redis.call('PERSIST', base_parts)
else
  redis.call('UNLINK', base_parts)
end
redis.call('XTRIM', log, 'MINID', position .. '-1')
redis.call('SET', base, stored)
local saved = string.match(redis.call('GETRANGE', snapshot, 0, 20), '^%d+') or 0
if tonumber(saved) < tonumber(position) then redis.call('UNLINK', snapshot, snapshot_parts) end
return 1
"""


def appending(key: str, after: int, entries: Iterable[bytes]) -> list[Request]:
    numbered = enumerate(entries, after + 1)
    return [("XADD", key, b"%d-0" % at, streams.FIELD, entry) for at, entry in numbered]


class Log:
    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._keys = connection.keys

    def head(self) -> Head:
        return Head.parse(self._connection.call("GET", self._keys.head))

    def base(self) -> Head:
        """The last event that was archived."""
        return snapshots.head_of(self._connection, self._keys.base)

    def size(self) -> int:
        """The bytes that it takes in the server."""
        return int(self._connection.call("MEMORY", "USAGE", self._keys.log, "SAMPLES", 0) or 0)

    def blank_head(self) -> Head | None:
        """The head, if the log has never held a pool."""
        head = self.head()
        return head if lost_log.is_blank(head, self.entries()) else None

    def entries(self, after: int = 0, count: int = PAGE) -> list[bytes]:
        return next(self.pages(after, size=count), [])

    def pages(
        self, after: int = 0, until: int | None = None, size: int = PAGE
    ) -> Iterator[list[bytes]]:
        end = "+" if until is None else until
        while page := self._connection.call(
            "XRANGE", self._keys.log, after + 1, end, "COUNT", size
        ):
            yield [fields[1] for _, fields in page]
            after = streams.order_of(page[-1][0])[0]

    def events(self, after: int = 0, until: int | None = None) -> Iterator[Event]:
        for page in self.pages(after, until):
            yield from chain.decode_all(page)

    def newest(self, count: int, before: int | None = None) -> list[bytes]:
        if count < 1:
            return []
        start = "+" if before is None else max(before - 1, 0)
        page = self._connection.call("XREVRANGE", self._keys.log, start, "-", "COUNT", count)
        return [fields[1] for _, fields in page]

    def wait(self, after: int, timeout: float) -> list[bytes]:
        return [fields[1] for _, fields in self._wait(after, timeout)]

    def follow(self, after: int) -> Iterator[bytes]:
        while True:
            for id, fields in self._wait(after, 2.0):
                after = streams.order_of(id)[0]
                yield fields[1]

    def _wait(self, after: int, timeout: float) -> list[streams.Entry]:
        request = streams.read({self._keys.log: b"%d-0" % after}, PAGE, timeout)
        return streams.pages(self._connection.call(*request, blocks=timeout)).get(
            self._keys.log, []
        )

    def snapshot(self) -> Snapshot | None:
        return snapshots.latest(self._connection)

    def base_snapshot(self) -> Snapshot | None:
        return snapshots.read(self._connection, self._keys.base)

    def save_snapshot(self, snapshot: Snapshot) -> None:
        for writes in snapshots.saving(self._connection, snapshot):
            self._connection.run(writes)

    def archive(self, base: Snapshot) -> None:
        """Drop the entries up to `base`, and keep `base` to replay the rest from."""
        try:
            with snapshots.staged(self._connection, base) as staged:
                archived = self._archive(base, staged)
        except Unavailable as error:
            if error.code != "redis-full":
                raise
            archived = self._archive(base)
        if not archived:
            message = f"the log no longer holds the archived event {base.head.position}"
            raise Refused("history-differs", f"{message}; nothing was dropped")

    def _archive(self, base: Snapshot, *staged: str) -> bool:
        keys, parts_of = self._keys, snapshots.parts_of
        saved = (keys.base, parts_of(keys.base), keys.snapshot, parts_of(keys.snapshot))
        stored = snapshots.packed(base._replace(data=b"") if staged else base)
        named = (keys.log, *saved, *staged)
        values = (*base.head, stored, snapshots.count_parts(base))
        return bool(self._connection.call("EVAL", _ARCHIVE, len(named), *named, *values))

    def restore(self, pages: Iterable[list[bytes]], base: Snapshot | None = None) -> Head:
        """Load a chain beside the log, and put it in place only once it is whole.

        It replaces a blank log, whose leader loses its token.
        """
        keys = self._keys
        self.require_blank()
        loaded = f"{keys.log}:restoring:{secrets.token_hex(8)}"
        try:
            head = self._load(loaded, pages, base.head if base else GENESIS)
            leadership = (keys.token, keys.lease, keys.halted, keys.lost, keys.begun)
            board = (keys.published, keys.pool, keys.vitals)
            gone = (*leadership, *board, *map(snapshots.parts_of, (keys.base, keys.snapshot)))
            named = (keys.log, keys.head, keys.base, keys.snapshot, loaded, *gone)
            replaced = self.require_blank()
            values = (
                bytes(head),
                snapshots.packed(base) if base else b"",
                bytes(GENESIS),
                bytes(replaced),
            )
            if not self._connection.confirmed(("EVAL", _RESTORE, len(named), *named, *values)):
                raise self._not_empty()
        finally:
            with suppress(Unavailable):
                self._connection.call("UNLINK", loaded)
        return head

    def require_blank(self) -> Head:
        if (head := self.blank_head()) is None:
            raise self._not_empty()
        return head

    def _load(self, key: str, pages: Iterable[list[bytes]], start: Head) -> Head:
        position, digest = start
        for page in pages:
            requests = appending(key, position, page)
            for entry in page:
                position += 1
                if not chain.follows(digest, entry):
                    raise Refused("broken-chain", f"event {position} does not follow the last")
                digest = chain.hash_of(entry)
            self._connection.run([*requests, ("EXPIRE", key, _ABANDONED_AFTER)])
        if self._connection.call("XLEN", key) != position - start.position:
            raise ReberthError("restore-failed", "Redis lost entries while they were loaded")
        return Head(position, digest)

    def _not_empty(self) -> Refused:
        server = self._connection.server
        where = f"Redis at {server.shown} already has a pool's log under the prefix {server.prefix}"
        return Refused("not-empty", f"{where}; use another server or prefix")
