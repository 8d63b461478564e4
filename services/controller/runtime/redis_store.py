"""The controller's `Store` on Redis. A Lua script checks the leader's token as it writes."""

import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from importlib.metadata import version

import msgspec
from msgspec.structs import replace

from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.client import MAX_STORED_BYTES, REMEMBERED
from reberth.events.commands import Command
from reberth.events.jobs import Job, Note
from reberth.events.load import HostLoad
from reberth.events.orders import ToAgent
from reberth.events.redis import lost_log, published, snapshots, streams
from reberth.events.redis.connection import (
    ASK_RUN_ID,
    RedisConnection,
    Request,
    parse_info,
    run_id_in,
    seconds_in,
)
from reberth.events.redis.inboxes import MAX_BYTES
from reberth.events.redis.large_commands import InParts, download
from reberth.events.redis.log import Log, appending
from reberth.events.redis.memory import Memory
from reberth.events.redis.server import Unavailable
from reberth.events.views import Publication, Vitals
from reberth.services.controller.runtime.inbox_reader import PAGE, InboxReader
from reberth.services.controller.runtime.notice_sender import NoticeSender
from reberth.services.controller.runtime.queued_checks import QueuedChecks
from reberth.services.controller.runtime.store import (
    LEASE,
    Batch,
    Deposed,
    ElectionResult,
    Mail,
    Posted,
)
from reberth.services.controller.turn import Malformed
from reberth.workers import queues

_RELEASE = version("reberth")
_LEASE_MS = int(LEASE * 1000)
_AT_ONCE = 1000  # Lua passes only so many arguments.
_MOST_ARGUMENTS = 4000  # Of one script, which then takes about 10 ms.
_LONGEST_BEHIND = 5.0  # A steady flood of commands must not put off failover for ever.
_GATHER_PER_INBOX, _SURE_TO_HEAR = 0.00005, 0.02
_REFUSALS = ("errorstat_OOM", "errorstat_NOREPLICAS", "errorstat_MISCONF")

_CLAIM = """
local token, lease, standby = unpack(KEYS)
local name, new, own, lasts = unpack(ARGV)
local previous = redis.call('GET', token)
if previous ~= own and redis.call('EXISTS', lease) == 1 then
  redis.call('SET', standby, name, 'PX', lasts)
  return {0, previous}
end
redis.call('SET', token, new)
redis.call('SET', lease, new, 'PX', lasts)
return {1, previous}
"""

# Runs requests, each led by its length, if the token and the head (where given) are as expected.
# A full server refuses a script's first write or none.
_GUARDED = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
if ARGV[2] ~= '' and (redis.call('GET', KEYS[2]) or ARGV[3]) ~= ARGV[2] then return 0 end
local at = 4
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, last))
  at = last + 1
end
return 1
"""

_decode_entry = msgspec.json.Decoder(Command | InParts).decode
_decode_command = msgspec.json.Decoder(Command).decode
_decode_note = msgspec.json.Decoder(Note).decode


class RedisStore:
    def __init__(self, link: RedisConnection) -> None:
        self._link = link
        self._keys = link.keys
        self._log = Log(link)
        self._inboxes = InboxReader(link)
        self._checks = QueuedChecks(self._checks_waiting)
        self._cursors: dict[str, bytes] = {}
        self._parts: dict[str, list[str]] = {}  # The keys of each large command, by its ref.
        self._refusals: list[str | None] | None = None
        self._behind_since: float | None = None
        self._woken = threading.Event()
        self._notices = NoticeSender(link)

    def claim(self, name: str, token: str, own: str | None) -> ElectionResult:
        keys = (self._keys.token, self._keys.lease, self._keys.standby)
        claim = ("EVAL", _CLAIM, len(keys), *keys, name, token, own or "", _LEASE_MS)
        try:
            (granted, previous), info = self._link.run([claim, ASK_RUN_ID])
        except Unavailable as error:
            if error.code == "redis-full":
                self._inboxes.shed()
            raise
        return ElectionResult(bool(granted), run_id_in(parse_info(info)), _text(previous))

    def renew(self, token: str) -> None:
        self._guarded(token, [self._renewal(token)])

    def release(self, token: str) -> None:
        with suppress(Deposed):
            self._guarded(token, [("DEL", self._keys.lease)])

    def explain_halt(self, why: str) -> None:
        """For `status` to say why nobody leads."""
        self._link.call("SET", self._keys.halted, why, "PX", 5 * _LEASE_MS)

    def head(self) -> Head:
        return self._log.head()

    def entries(self, after: int) -> list[bytes]:
        return self._log.entries(after)

    def snapshot(self) -> Snapshot | None:
        return self._log.snapshot()

    def base(self) -> Snapshot | None:
        return self._log.base_snapshot()

    def lost(self, head: Head, evidence: str | None) -> str | None:
        return lost_log.find(self._link, head, evidence)

    def published(self) -> Head:
        """Nothing counts as published if another release wrote it: its views may differ."""
        head, release = self._link.call("MGET", self._keys.published, self._keys.release)
        return Head.parse(head) if _text(release) == _RELEASE else GENESIS

    def problems(self) -> tuple[str, ...]:
        return self._link.problems()

    def nearly_full(self, already: bool) -> int | None:
        memory = Memory.of(self._link)
        return memory.limit if memory.filling(already) else None

    def listen(self, hosts: Collection[str]) -> None:
        self._inboxes = InboxReader(self._link)
        self._inboxes.open(hosts)
        self._checks = QueuedChecks(self._checks_waiting)
        own = (self._keys.commands, self._keys.notes, self._keys.wake)
        self._cursors = dict.fromkeys(own, streams.START)
        self._refusals = self._behind_since = None

    def wait(self, seconds: float) -> None:
        """Return once there may be something to read."""
        # A read costs by the inbox, so in a large pool each should find many heartbeats.
        # There, some always come within that time.
        gathering = min(seconds, _GATHER_PER_INBOX * len(self._inboxes))
        if self._woken.wait(gathering):
            self._woken.clear()
        elif gathering < _SURE_TO_HEAR and gathering < seconds:
            left = min(seconds - gathering, self._inboxes.patience())
            request = streams.read(self._cursors | self._inboxes.cursors(), 1, left)
            self._link.attempt([request], blocks=left)

    def wake(self) -> None:
        """End a `wait` in another thread."""
        self._woken.set()
        self._link.call("XADD", self._keys.wake, "MAXLEN", 1, "*", streams.FIELD, "")

    def read(self, hosts: Collection[str]) -> Mail:
        keys = self._keys
        self._notices.tidy()
        self._inboxes.keep_up(hosts)
        pages = self._inboxes.fetch(self._cursors)
        (token, standby), now, about = self._link.run(
            [("MGET", keys.token, keys.standby), ("TIME",), (*ASK_RUN_ID, "errorstats")]
        )
        own = {key: pages.pop(key, []) for key in self._cursors}
        info = parse_info(about)
        mail = Mail(run_id_in(info), _text(token), _text(standby))
        self._sort_commands(own[keys.commands], seconds_in(now), mail)
        # Nothing fails from here on, so the cursors may move.
        self._cursors |= {key: entries[-1][0] for key, entries in own.items() if entries}
        for id, fields in own[keys.notes]:
            note = streams.parse(_decode_note, fields, MAX_BYTES)
            mail.notes.append((id.decode(), note))
            if note is None:
                mail.reports.append(Malformed("notes"))
        mail.reports += self._inboxes.take(pages)
        drained = all(len(entries) < PAGE for entries in own.values())
        mail.caught_up = self._caught_up(drained and not self._inboxes.behind)
        refusals = [info.get(name) for name in _REFUSALS]
        mail.refusing = self._refusals not in (None, refusals)
        self._refusals = refusals
        mail.stalled, self._link.longest_stall = self._link.longest_stall, 0.0
        return mail

    def _sort_commands(self, entries: list[streams.Entry], now: float, mail: Mail) -> None:
        readable = {}
        for id, fields in entries:
            if command := self._command_in(id.decode(), fields):
                unnamed = not command.id
                readable[id] = replace(command, id=id.decode()) if unnamed else command
            else:
                mail.commands.append(Posted(id.decode(), None))
                mail.reports.append(Malformed("commands"))
        if readable:
            keys = (self._keys.outcome(command.id) for command in readable.values())
            outcomes = self._link.call("MGET", *keys)
            for (id, command), answered in zip(readable.items(), outcomes, strict=True):
                age = now - streams.time_of(id)
                mail.commands.append(Posted(id.decode(), None if answered else command, age))

    def _command_in(self, ref: str, fields: Sequence[bytes]) -> Command | None:
        found: Command | InParts | None = streams.parse(_decode_entry, fields, MAX_STORED_BYTES)
        if not isinstance(found, InParts):
            return found
        self._parts[ref] = [*found.parts(self._keys), found.tally(self._keys)]
        data = download(self._link, found)
        return streams.parse(_decode_command, (streams.FIELD, data), MAX_STORED_BYTES)

    def _caught_up(self, drained: bool) -> bool:
        """One full inbox does not count: a host with unread reports has just been heard."""
        now = time.monotonic()
        if drained:
            self._behind_since = None
        elif self._behind_since is None:
            self._behind_since = now
        return self._behind_since is None or now - self._behind_since > _LONGEST_BEHIND

    def commit(self, token: str, batch: Batch) -> None:
        if not self._link.confirmed(self._guard(token, self._storing(batch), batch.expected)):
            raise Deposed

    def _storing(self, batch: Batch) -> Iterator[Request]:
        keys = self._keys
        yield from appending(keys.log, batch.expected.position, batch.entries)
        yield "SET", keys.head, bytes(batch.head)  # Even unchanged: WAIT needs a write.
        for outcome in batch.outcomes:
            yield "SET", keys.outcome(outcome.id), streams.encode(outcome), "EX", REMEMBERED
        yield from _in_parts(("XDEL", keys.commands), batch.commands)
        for ref in batch.commands:
            yield from _in_parts(("UNLINK",), self._parts.pop(ref, ()))
        yield from _in_parts(("XDEL", keys.notes), batch.notes)

    def publish(self, token: str, publication: Publication, head: Head) -> None:
        """A large one takes several calls. The last has what fencing reads, and the position."""
        keys, bulk = self._keys, published.bulk_of(self._keys, publication)
        stale: set[str] = set()
        if publication.whole:
            stale = set(self._link.scan(keys.board("*"))) - {keys.vitals, *bulk}
            bulk = {key: self._in_place_of_all(key, table) for key, table in bulk.items()}
        *ahead, writes = _in_calls(bulk)
        for some in ahead:
            self._guarded(token, [("SET", keys.partial, 1), *some])
        writes += _in_parts(("UNLINK",), list(stale))
        writes += ("SET", keys.release, _RELEASE), *published.publishing(keys, publication, head)
        self._guarded(token, writes)

    def _in_place_of_all(self, key: str, table: Mapping[str, object]) -> Mapping[str, object]:
        present = self._link.call("HKEYS", key)
        return {**dict.fromkeys(map(bytes.decode, present)), **table}

    def announce(self, token: str, vitals: Vitals, loads: Mapping[str, HostLoad]) -> None:
        stamped = b"%.3f %s" % (self._link.now(), streams.encode(vitals))
        news = published.updating(self._keys.load, loads)
        self._guarded(token, [("SET", self._keys.vitals, stamped), self._renewal(token), *news])

    def last_led(self) -> float | None:
        return published.last_led(self._link)

    def save(self, token: str, snapshot: Snapshot) -> None:
        with closing(snapshots.saving(self._link, snapshot)) as groups:
            for writes in groups:
                self._guarded(token, writes)

    def enqueue(self, jobs: Sequence[Job]) -> None:
        with self._link.explained():
            new = self._checks.without_repeats(jobs, time.monotonic())
            queues.enqueue(self._link.redis, self._keys.prefix, new)

    def _checks_waiting(self) -> int:
        return queues.backlog(self._link.redis, self._keys.prefix)["checks"]

    def send(self, notices: Sequence[tuple[str, ToAgent]]) -> None:
        self._notices.send(notices)

    def _renewal(self, token: str) -> Request:
        return ("SET", self._keys.lease, token, "PX", _LEASE_MS)

    def _guarded(self, token: str, writes: Iterable[Request]) -> None:
        if not self._link.call(*self._guard(token, writes)):
            raise Deposed

    def _guard(self, token: str, writes: Iterable[Request], head: Head | None = None) -> Request:
        keys = (self._keys.token, self._keys.head)
        checks = (token, bytes(head) if head else b"", bytes(GENESIS))
        request: list[str | bytes | int] = ["EVAL", _GUARDED, len(keys), *keys, *checks]
        for write in writes:
            request += (len(write), *write)
        return request


def _in_calls(tables: Mapping[str, Mapping[str, object]]) -> list[list[Request]]:
    calls: list[list[Request]] = [[]]
    for key, changes in tables.items():
        for write in published.updating(key, changes):
            if sum(map(len, calls[-1])) > _MOST_ARGUMENTS:
                calls.append([])
            calls[-1].append(write)
    return calls


def _in_parts(start: Request, arguments: Sequence[str]) -> Iterator[Request]:
    for at in range(0, len(arguments), _AT_ONCE):
        yield *start, *arguments[at : at + _AT_ONCE]


def _text(reply: bytes | None) -> str | None:
    return None if reply is None else reply.decode(errors="replace")
