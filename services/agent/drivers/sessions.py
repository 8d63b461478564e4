"""Record a process session on disk before it runs, so that a restarted agent can find it."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from reberth.events.support import processes

GO = "\n"
_PAUSE = 0.02


def gated(argv: Sequence[str]) -> list[str]:
    """A command that runs `argv` once it reads `GO`, and never if we die before we send that.

    It ignores SIGPIPE, as under systemd, so that it goes on when nobody reads its output.
    """
    return ["/bin/sh", "-c", """trap '' PIPE; read -r _ && exec "$@" """, "reberth", *argv]


def file_of(folder: Path, resource: str, suffix: str) -> Path:
    return folder / f"{quote(resource, safe=':')}.{suffix}"


class Session(Struct, frozen=True):
    pid: int
    born: int  # Tells the leader from a later process with its pid.
    deadline: float = 0.0  # Monotonic, which all processes of a boot share.

    @classmethod
    def record(cls, path: Path, pid: int, deadline: float = 0.0) -> "Session":
        stat = processes.stat(pid)
        session = cls(pid, stat.born if stat else 0, deadline)
        path.write_bytes(msgspec.json.encode(session))
        return session

    @classmethod
    def read(cls, path: Path) -> "Session | None":
        """An unfinished file means that the gate never opened."""
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def is_led(self) -> bool:
        stat = processes.stat(self.pid)
        return bool(stat and stat.alive and stat.born == self.born)

    def groups(self) -> set[int]:
        """The process groups that still have a living member."""
        leader = processes.stat(self.pid)
        if leader and leader.born != self.born:  # A pid is reused only once its session is gone.
            return set()
        return self._scan() or self._scan()  # One may fork and exit behind the first look.

    def _scan(self) -> set[int]:
        stats = map(processes.stat, processes.pids())
        return {stat.group for stat in stats if stat and stat.alive and stat.session == self.pid}

    def end(self, number: signal.Signals, patience: float) -> bool:
        """Signal every member, and say whether all were gone in time."""
        deadline, told = time.monotonic() + patience, set[int]()
        while groups := self.groups():
            for group in groups - told:
                with suppress(ProcessLookupError):
                    os.killpg(group, number)
                    os.killpg(group, signal.SIGCONT)
            told = set() if number == signal.SIGKILL else told | groups
            if time.monotonic() >= deadline:
                return False
            time.sleep(_PAUSE)
            self.wait(deadline)
        return True

    def wait(self, deadline: float) -> bool:
        """Say whether the leader ended by then."""
        while self.is_led():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_PAUSE)
        return True
