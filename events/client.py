"""The client for outside programs.

with Client("redis://redis.example.org") as pool:
    pool.post([ReportFailure(id="probe-7731", host="h1", resource="db1")])
    print(pool.outcome("probe-7731", timeout=10).message)
"""

import math
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import msgspec

from reberth.events import posting
from reberth.events.chain import Head
from reberth.events.commands import Command, ConfirmOff, Fence, Outcome, ReleaseClaims
from reberth.events.errors import BadInput, TimedOut
from reberth.events.redis import large_commands, streams
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.large_commands import MOST_PARTS, PART, InParts
from reberth.events.redis.memory import POSTS_UNTIL, Memory
from reberth.events.redis.published import PublishedState
from reberth.events.redis.server import Server, Unavailable, locate
from reberth.events.views import Status

REMEMBERED = 25 * 3600  # Seconds for which an id and its outcome are kept.
MAX_WAITING = 500_000
MAX_STORED_BYTES = MOST_PARTS * PART  # Of a batch: an `apply` carries every domain's XML.
_AT_ONCE = 1000
_FOR_RECOVERY = (Fence, ConfirmOff, ReleaseClaims)

# A full server refuses a script's first write or none, so the batch is whole. That write also
# gives WAIT something to wait for when every id is a repeat of one not yet replicated.
_POST = """
local commands, posts = unpack(KEYS)
local outcomes, remembered, room = ARGV[1], ARGV[2], tonumber(ARGV[3])
if redis.call('XLEN', commands) > room then return -1 end
for i = 3, #KEYS, 2 do
  local tally, known = unpack(redis.call('MGET', KEYS[i], KEYS[i + 1]))
  if tally ~= '0' and not known then return -2 end
end
redis.call('INCR', posts)
local stored = 0
for i = 4, #ARGV, 2 do
  if redis.call('SET', outcomes .. ARGV[i], '', 'NX', 'EX', remembered) then
    redis.call('XADD', commands, '*', 'e', ARGV[i + 1])
    stored = stored + 1
  end
end
return stored
"""


class Receipt(msgspec.Struct, frozen=True):
    ids: tuple[str, ...]
    stored: int
    repeated: int


class Client:
    def __init__(self, server: Server | str | None = None) -> None:
        self.link = RedisConnection(server if isinstance(server, Server) else locate(server))
        self.board = PublishedState(self.link)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.link.close()

    def post(self, batch: Iterable[Command]) -> Receipt:
        """Store all of the batch or none of it, and return once a majority holds it.

        After `Unavailable` it may have been stored: post it again with the same ids.
        """
        commands = [
            command if command.id else msgspec.structs.replace(command, id=secrets.token_hex(12))
            for command in posting.checked(batch)
        ]
        entries = [streams.encode(large_commands.with_xml_packed(each)) for each in commands]
        size = sum(map(len, entries)) + sum(len(each.id.encode()) for each in commands)
        if size > MAX_STORED_BYTES:
            raise BadInput("too-large", f"a batch may be at most {MAX_STORED_BYTES // 2**20} MiB")
        recovers = len(commands) == 1 and isinstance(commands[0], _FOR_RECOVERY)
        if not (recovers or Memory.of(self.link).takes_post(size)):
            raise Unavailable(
                "redis-full",
                f"Redis at {self.link.server.shown} keeps its last {1 - POSTS_UNTIL:.0%} of memory "
                "for a recovery, so nothing was stored; raise maxmemory",
            )
        keys = self.link.keys
        named, pairs = [keys.commands, keys.posts], list[str | bytes]()
        for command, entry in zip(commands, entries, strict=True):
            if len(entry) > PART:
                parts, outcome = InParts.of(entry), keys.outcome(command.id)
                if self.link.call("MGET", outcome) == [None]:  # Nothing would delete a repeat's.
                    large_commands.upload(self.link, parts, entry, REMEMBERED)
                named += parts.tally(keys), outcome
                entry = streams.encode(parts)
            pairs += command.id, entry
        limits = (keys.outcome(""), REMEMBERED, MAX_WAITING - len(commands))
        stored = self.link.confirmed(("EVAL", _POST, len(named), *named, *limits, *pairs))
        if stored == -2:
            raise Unavailable("redis-error", "Redis lost part of a command; nothing was stored")
        if stored < 0:
            message = f"at most {MAX_WAITING:,} events may wait for the controller"
            raise Unavailable("backlog", f"{message}; nothing was stored")
        return Receipt(tuple(each.id for each in commands), stored, len(commands) - stored)

    def outcome(self, id: str, timeout: float | None = 0.0) -> Outcome:
        """The controller's answer, once the published state shows its effect."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        keys = self.link.keys
        pause = 0.002
        while True:
            stored, published = self.link.call("MGET", keys.outcome(id), keys.published)
            if stored:
                outcome = msgspec.json.decode(stored, type=Outcome)
                if outcome.position <= Head.parse(published).position:
                    return outcome
            if time.monotonic() >= deadline:
                raise TimedOut("timeout", self._unanswered(known=stored is not None))
            time.sleep(pause)
            pause = min(pause * 1.5, 0.1)

    def outcomes(self, ids: Sequence[str], timeout: float) -> Iterator[Outcome]:
        """Many answers in few calls. Commands are answered in order, so the last is awaited."""
        deadline = time.monotonic() + timeout
        for start in range(0, len(ids), _AT_ONCE):
            some = ids[start : start + _AT_ONCE]
            self.outcome(some[-1], deadline - time.monotonic())
            answers = self.link.call("MGET", *map(self.link.keys.outcome, some))
            for id, stored in zip(some, answers, strict=True):
                if stored:
                    yield msgspec.json.decode(stored, type=Outcome)
                else:
                    yield self.outcome(id, deadline - time.monotonic())

    def ask(self, command: Command, timeout: float | None = 60.0) -> Outcome:
        return self.outcome(self.post([command]).ids[0], timeout)

    def status(self) -> Status:
        return self.board.status()

    def _unanswered(self, known: bool) -> str:
        if not known:
            return "no command with this id was posted in the last 24 hours"
        if self.board.led():
            return "the command is stored, and the controller has not answered it yet"
        return "the command is stored, and will be carried out once a controller leads"
