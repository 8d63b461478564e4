"""Commands that change a resource. One may outlive its agent, and the next must wait for it."""

import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from reberth.events.support import programs
from reberth.services.agent.drivers.base import Unreachable
from reberth.services.agent.drivers.sessions import GO, Session, file_of, gated

_DYING = 5.0


class TrackedCommands:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(
        self,
        resource: str,
        argv: Sequence[str],
        timeout: float,
        env: Mapping[str, str],
        stdin: str = "",
    ) -> programs.Ran:
        path, deadline = file_of(self.folder, resource, "errand"), time.monotonic() + timeout

        def record(pid: int) -> None:
            Session.record(path, pid, deadline)

        ran = programs.run(gated(argv), timeout=timeout, stdin=GO + stdin, env=env, started=record)
        if ran.timed_out and (session := Session.read(path)):
            _kill(session, resource)
        path.unlink(missing_ok=True)
        return ran

    def outlast(self, resource: str) -> bool:
        """Return once no earlier errand runs, and say whether one had to be killed."""
        path = file_of(self.folder, resource, "errand")
        if (session := Session.read(path)) is None:
            return False
        if overdue := not session.wait(session.deadline):
            _kill(session, resource)
        path.unlink()
        return overdue


def _kill(session: Session, resource: str) -> None:
    if not session.end(signal.SIGKILL, _DYING):
        raise Unreachable(f"process {session.pid}, at work on {resource}, cannot be killed")
