"""Read every agent's reports for the leader. A flooded or damaged inbox holds up no other."""

import re
import time
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import structlog

from reberth.events.redis import inboxes, streams
from reberth.events.redis.connection import RedisConnection, Request, seconds_in
from reberth.events.redis.memory import Memory
from reberth.events.reports import Inventory
from reberth.services.controller.turn import FromInbox, Heard, Malformed, SentEarlier

PAGE = 256
MOST_AT_ONCE = 4 * 2**20  # Bytes, from all inboxes together, that make a burst.
_HEAVY = 2**18  # Bytes that count as a full page.
_REST = 0.1  # After a full page, which bounds how fast one host can make us read.
_ROUND_EVERY = 0.25
_TENDED_PER_ROUND = 50
_TENDED_PER_CALL = 100
_READ_PER_CALL = 125  # Each may hold an inventory, and Redis serves nobody while it copies them.
_BULKY = 4096  # From this size Redis stores an entry alone, so deleting it frees its room.
_SILENT_AFTER = 1.5
_MOST_UNDECLARED = 5000
_FRESH = 2.0  # A newly found inbox is read from this long ago.
_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
_RECREATED, _SHUT = b"", b"shut"
SHUT_FOR = 15.0  # Long enough to judge the other hosts' silence, and short of `host-timeout`.

log = structlog.get_logger()

# KEYS are inboxes, then the same hosts' order streams.
# Returns each inbox's last id, or nothing for one that took no more reports and was deleted, or
# `shut` for one that was filled as no agent of ours would fill it.
_TEND = """
local oldest, latest, cap, count = ARGV[1], tonumber(ARGV[2]), ARGV[3], #KEYS / 2
local allowed, shut_for, now = tonumber(ARGV[4]), ARGV[5], ARGV[6]
-- A stream that has had the last possible id takes no more, until the key expires.
local function shut(key)
  redis.call('UNLINK', key)
  redis.call('XADD', key, 'MAXLEN', 0, '18446744073709551615-18446744073709551615', 'e', '')
  redis.call('PEXPIRE', key, shut_for)
  return 'shut'
end
local function shrink(key)
  local length = redis.call('XLEN', key)
  while length > 0 and redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) > allowed do
    length = math.floor(length / 2)
    redis.call('XTRIM', key, 'MAXLEN', length)
  end
end
local function tend(key)
  local kind = redis.call('TYPE', key).ok
  if kind == 'none' then return '0-0' end
  if kind == 'stream' and redis.call('PTTL', key) > 0 then return now end
  if kind == 'stream' then
    local used = allowed > 0 and redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) or 0
    if used > 2 * allowed then return shut(key) end
    redis.call('XTRIM', key, 'MINID', oldest)
    redis.call('XTRIM', key, 'MAXLEN', cap)
    if used > allowed then shrink(key) end
    local info = redis.call('XINFO', 'STREAM', key)
    for i = 1, #info, 2 do
      if info[i] == 'last-generated-id' and tonumber(string.match(info[i + 1], '%d+')) < latest then
        return info[i + 1]
      end
    end
  end
  redis.call('UNLINK', key)
  return ''
end
local lasts = {}
for i = 1, count do
  lasts[i] = tend(KEYS[i])
  redis.pcall('XTRIM', KEYS[count + i], 'MINID', oldest)
end
return lasts
"""


class InboxReader:
    def __init__(self, link: RedisConnection) -> None:
        self.behind = False  # The last fetch met a burst, and may have left reports unread.
        self._link = link
        self._keys = link.keys
        self._skip = len(link.keys.inbox(""))
        self._cursors: dict[str, bytes] = {}  # By key. The longest untended comes first.
        self._hosts: set[str] = set()
        self._heard_at: dict[str, float] = {}
        self._resting: dict[str, float] = {}
        self._urgent: set[str] = set()
        self._found: list[FromInbox] = []
        self._spent: list[Request] = []  # To delete inventories. A new leader asks for its own.
        self._opened = self._now = 0.0  # By the server's clock.
        self._round_at = 0.0
        self._scan = b"0"

    def open(self, declared: Collection[str]) -> None:
        """Start at the ends, and tell what came last."""
        keys = [self._keys.inbox(host) for host in declared]
        now, *lasts = self._link.attempt([("TIME",), *map(streams.newest, keys)])
        self._link.check(now)
        self._opened = seconds_in(now)
        self._hosts = set(declared)
        self._heard_at = dict.fromkeys(keys, time.monotonic())
        for host, key, last in zip(declared, keys, lasts, strict=True):
            entry = last[0] if isinstance(last, list) and last else None
            self._cursors[key] = entry[0] if entry else streams.START
            if entry and (report := inboxes.parse_report(entry)):
                self._found.append(SentEarlier(host, report))

    def cursors(self) -> dict[str, bytes]:
        now = time.monotonic()
        self._resting = {key: until for key, until in self._resting.items() if until > now}
        return {key: id for key, id in self._cursors.items() if key not in self._resting}

    def patience(self) -> float:
        """How long a wait on `cursors` may last, given that some inboxes are not among them."""
        return _REST if self._resting else _ROUND_EVERY

    def __len__(self) -> int:
        return len(self._cursors)

    def keep_up(self, declared: Collection[str]) -> None:
        """Watch new hosts, and now and then look for undeclared ones and tend some inboxes."""
        spent, self._spent = self._spent, []
        self._link.attempt(spent)
        if not self._hosts.issuperset(declared):
            self._watch(set(declared) - self._hosts)
        if (now := time.monotonic()) < self._round_at and not self._urgent:
            return
        self._round_at = now + _ROUND_EVERY
        self._discover(len(declared))
        # A jammed inbox looks like a silent host, so those cannot wait for their turn.
        silent = [key for key, at in self._heard_at.items() if now - at > _SILENT_AFTER]
        self._heard_at |= dict.fromkeys(silent, now)
        keys = [*{*islice(self._cursors, _TENDED_PER_ROUND), *silent, *self._urgent}]
        for start in range(0, len(keys), _TENDED_PER_CALL):
            some = keys[start : start + _TENDED_PER_CALL]
            lasts = self._link.call(*self._tending(some))
            self._tended(some, lasts)
            self._urgent.difference_update(some)
            self._forget_gone(declared, zip(some, lasts, strict=True))

    def fetch(self, others: dict[str, bytes]) -> dict[str, list[streams.Entry]]:
        """A page of each inbox and of the other streams.

        Those come first, so a report that was stored before a note or a command is not behind it.
        After a burst, only one entry of each further inbox is read: its host is still heard.
        """
        cursors = list((others | self.cursors()).items())
        pages: dict[str, list[streams.Entry]] = {}
        size = 0
        for start in range(0, len(cursors), _READ_PER_CALL):
            some = dict(cursors[start : start + _READ_PER_CALL])
            self.behind = size >= MOST_AT_ONCE
            found = self._fetch(some, 1 if self.behind else PAGE)
            size += sum(map(_size_of, found.values()))
            pages |= found
        return pages

    def _fetch(self, cursors: dict[str, bytes], count: int) -> dict[str, list[streams.Entry]]:
        request = streams.read(cursors, count)
        (reply,) = self._link.attempt([request])
        if isinstance(reply, Exception) and "WRONGTYPE" in str(reply):
            # One key that is no stream fails the whole read. Leave it no time to come back.
            keys = list(self._cursors)
            lasts, reply = self._link.run([("MULTI",), self._tending(keys), request, ("EXEC",)])[-1]
            self._link.check(lasts)
            self._tended(keys, lasts)
        self._link.check(reply)
        return streams.pages(reply)

    def _tending(self, keys: Sequence[str], kept: float = inboxes.KEPT) -> Request:
        now = self._now = self._link.now()
        allowed = Memory.of(self._link).inbox_allowance
        limits = (streams.id_at(now - kept), int((now + 86400) * 1000), inboxes.CAP, allowed)
        orders = [self._keys.orders(key[self._skip :]) for key in keys]
        return (
            "EVAL",
            _TEND,
            2 * len(keys),
            *keys,
            *orders,
            *limits,
            int(SHUT_FOR * 1000),
            streams.id_at(now),
        )

    def _tended(self, keys: Sequence[str], lasts: Sequence[bytes]) -> None:
        for key, last in zip(keys, lasts, strict=True):
            if last == _SHUT:
                log.warning("an inbox was flooded, and is shut for a while", host=key[self._skip :])
            if last in (_RECREATED, _SHUT):
                self._found.append(Malformed(key[self._skip :]))
            cursor = self._cursors.pop(key)
            self._cursors[key] = min(cursor, _id_in(last), key=streams.order_of)

    def _forget_gone(self, declared: Collection[str], lasts: Iterable[tuple[str, bytes]]) -> None:
        for key, last in lasts:
            host = key[self._skip :]
            if (
                host in declared
                or last == _SHUT
                or streams.time_of(_id_in(last)) > self._now - inboxes.KEPT
            ):
                continue
            self._link.call("UNLINK", key, self._keys.orders(host))
            self._hosts.remove(host)
            del self._cursors[key], self._heard_at[key]

    def shed(self) -> None:
        """On a full server, free what the inboxes take. Reports state how things are."""
        self._link.call(*self._tending(self._link.scan(self._keys.inbox("*")), kept=_FRESH))

    def take(self, pages: dict[str, list[streams.Entry]]) -> list[FromInbox]:
        found, self._found = self._found, []
        now = time.monotonic()
        for key, entries in pages.items():
            host = key[self._skip :]
            self._cursors[key], self._heard_at[key] = entries[-1][0], now
            for entry in entries:
                report = inboxes.parse_report(entry)
                found.append(Malformed(host) if report is None else Heard(host, report))
                if isinstance(report, Inventory) and len(entry[1][1]) >= _BULKY:
                    self._spent.append(("XDEL", key, entry[0]))
            if len(entries) == PAGE or _size_of(entries) > _HEAVY:
                self._resting[key] = now + _REST
                self._urgent.add(key)
        return found

    def _watch(self, hosts: Iterable[str]) -> None:
        start = streams.id_at(max(self._opened, self._link.now() - _FRESH))
        for host in hosts:
            key = self._keys.inbox(host)
            self._hosts.add(host)
            self._cursors[key], self._heard_at[key] = start, time.monotonic()

    def _discover(self, declared: int) -> None:
        pattern = self._keys.inbox("*")
        self._scan, keys = self._link.call("SCAN", self._scan, "MATCH", pattern, "COUNT", 1000)
        names = {key.decode(errors="replace")[self._skip :] for key in keys} - self._hosts
        room = max(declared + _MOST_UNDECLARED - len(self._hosts), 0)
        if new := sorted(filter(_NAME.fullmatch, names))[:room]:
            self._watch(new)


def _id_in(last: bytes) -> bytes:
    return streams.START if last in (_RECREATED, _SHUT) else last


def _size_of(entries: Iterable[streams.Entry]) -> int:
    return sum(len(part) for _, fields in entries for part in fields)
