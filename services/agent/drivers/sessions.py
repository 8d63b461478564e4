"""Process sessions that are written down before they act, so that a later agent can find them."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from msgspec import Struct

GO = "\n"
_PAUSE = 0.02


def gated(argv: Sequence[str]) -> list[str]:
    """A command that runs `argv` once it reads `GO`, and never if we die before we send that.

    It ignores SIGPIPE, as under systemd, so that it goes on when nobody reads its output.
    """
    return ["/bin/sh", "-c", """trap '' PIPE; read -r _ && exec "$@" """, "reberth", *argv]


def file_of(folder: Path, resource: str, suffix: str) -> Path:
    return folder / f"{quote(resource, safe=':')}.{suffix}"


class _Stat(NamedTuple):
    alive: bool
    group: int
    session: int
    born: int  # Clock ticks from boot.


def _stat(pid: int | str) -> _Stat | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b") ")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    if not fields:
        return None
    # A process whose first thread has ended shows as a zombie while the others run.
    alive = fields[0] not in b"ZX" or int(fields[17]) > 1
    return _Stat(alive, int(fields[2]), int(fields[3]), int(fields[19]))


class Session(Struct, frozen=True):
    pid: int
    born: int  # Tells the leader from a later process with its pid.
    deadline: float = 0.0  # Monotonic, which all processes of a boot share.

    @classmethod
    def record(cls, path: Path, pid: int, deadline: float = 0.0) -> "Session":
        stat = _stat(pid)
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
        stat = _stat(self.pid)
        return bool(stat and stat.alive and stat.born == self.born)

    def groups(self) -> set[int]:
        """The process groups that still have a living member."""
        leader = _stat(self.pid)
        if leader and leader.born != self.born:  # A pid is reused only once its session is gone.
            return set()
        return self._scan() or self._scan()  # One may fork and exit behind the first look.

    def _scan(self) -> set[int]:
        stats = (_stat(name) for name in os.listdir("/proc") if name.isdigit())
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
