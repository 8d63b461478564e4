"""A controller's thread for archiving. It needs no leader, since a full server has none."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from reberth.events.errors import ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.log import Log
from reberth.events.redis.server import Unavailable

_TURN_SECONDS = 120

# Two controllers at once would write files that overlap.
_TAKE_TURN = """#!lua flags=allow-oom
return redis.call('SET', KEYS[1], 1, 'NX', 'EX', ARGV[1])
"""

log = structlog.get_logger()


class Archiver:
    def __init__(self, link: RedisConnection, directory: Path) -> None:
        self.problem: str | None = None  # Why the log stays longer than it should.
        self._link = link
        self._directory = directory

    def tend(self) -> None:
        from reberth.services.audit import archiving  # In this thread, so a start does not wait.

        try:
            if archiving.is_due(self._link):
                self._archive(archiving.archive_oldest)
            else:
                self.problem = None
        except Unavailable:  # The control loop tells of it.
            return
        except ReberthError as error:
            if error.message != self.problem:
                log.error("the log cannot be archived", problem=error.message)
            self.problem = error.message

    def _archive(self, archive_oldest: Callable[[Log, Path], Path | None]) -> None:
        key = self._link.keys.archiving
        if not self._link.call("EVAL", _TAKE_TURN, 1, key, _TURN_SECONDS):
            return
        try:
            if path := archive_oldest(Log(self._link), self._directory):
                log.info("archived the older part of the log", file=str(path))
            self.problem = None
        finally:
            with suppress(Unavailable):
                self._link.call("DEL", key)
