"""A controller's thread for archiving. It needs no leader, since a full server has none.

The work is done by a child process. It replays the log, which in the controller would double
its memory for good, and compete with the control loop for the interpreter.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog

from reberth.events.errors import ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.log import Log
from reberth.events.redis.memory import Memory
from reberth.events.redis.server import Server, Unavailable
from reberth.events.support import programs
from reberth.services.supervisor.children import tied

_TURN_SECONDS = 120
_LONGEST = 3600.0
_CALL_TIMEOUT = 30.0

# Two controllers at once would write files that overlap.
_TAKE_TURN = """#!lua flags=allow-oom
return redis.call('SET', KEYS[1], 1, 'NX', 'EX', ARGV[1])
"""

log = structlog.get_logger()


class _Result(msgspec.Struct):
    file: str | None = None
    problem: str | None = None


class Archiver:
    def __init__(self, link: RedisConnection, directory: Path) -> None:
        self.problem: str | None = None  # Why the log stays longer than it should.
        self._link = link
        self._directory = directory

    def tend(self) -> None:
        with suppress(Unavailable):  # The control loop tells of it.
            if 0 < Memory.of(self._link).log_allowance < Log(self._link).size():
                self._take_turn()
            else:
                self.problem = None

    def _take_turn(self) -> None:
        key = self._link.keys.archiving
        if not self._link.call("EVAL", _TAKE_TURN, 1, key, _TURN_SECONDS):
            return
        try:
            result = self._run_child()
            if result.file:
                log.info("archived the older part of the log", file=result.file)
            if result.problem not in (None, self.problem):
                log.error("the log cannot be archived", problem=result.problem)
            self.problem = result.problem
        finally:
            self._link.call("DEL", key)

    def _run_child(self) -> _Result:
        argv = tied([sys.executable, "-P", "-m", __name__, str(self._directory)])
        server = msgspec.json.encode(self._link.server).decode()  # Its URL may hold a password.
        ran = programs.run(argv, timeout=_LONGEST, stdin=server)
        if not ran.ok:
            return _Result(problem=ran.complaint)
        return msgspec.json.decode(ran.out, type=_Result)


def _archive(server: Server, directory: Path) -> _Result:
    from reberth.services.audit.archiving import archive_oldest

    try:
        with RedisConnection(server, _CALL_TIMEOUT) as link:
            path = archive_oldest(Log(link), directory)
    except ReberthError as error:
        return _Result(problem=error.message)
    return _Result(file=str(path) if path else None)


if __name__ == "__main__":
    os.nice(10)
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=Server)
    sys.stdout.buffer.write(msgspec.json.encode(_archive(given, Path(sys.argv[1]))))
