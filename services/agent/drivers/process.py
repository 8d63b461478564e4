"""Supervised commands. Each leads a session of its own, and so outlives the agent."""

import os
import select
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from reberth.events.support.text import printable
from reberth.services.agent.drivers.base import Notice, environment
from reberth.services.agent.drivers.sessions import GO, Session, file_of, gated
from reberth.services.agent.store import BOOTS
from reberth.services.agent.tasks import RUNNING, STOPPED, DriverListing, Finding, Look, Work

LOG_LIMIT = 8 * 2**20
_GRACE = 0.8  # The part of the stop timeout that SIGTERM gets.
_DYING = 5.0


def kill_all(state_dir: Path) -> None:
    """What a power cut would do to the processes of an agent that is no longer running."""
    for path in state_dir.glob(f"{BOOTS}/*.session"):
        if session := Session.read(path):
            session.end(signal.SIGKILL, _DYING)


class Processes:
    def __init__(self, host: str, folder: Path, notice: Notice) -> None:
        self._host, self._folder, self._notice = host, folder, notice
        self._logs = folder.parent / "logs"
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._followed: set[Session] = set()
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    def look(self, look: Look) -> DriverListing:
        return DriverListing()

    def work(self, work: Work) -> Finding:
        found = self._probe(work.resource)
        if work.op == "start" and found.state == "stopped":
            return self._start(work)
        if work.op == "start" and found.state == "failed":
            return Finding("failed", "failed", found.message)
        if work.op == "stop":
            return self._stop(work)
        if work.op == "migrate":
            return Finding(found.state, "failed", "a process cannot migrate live", "fatal")
        if work.op == "monitor":
            self._rotate_log(work.resource)
        return found

    def _probe(self, resource: str) -> Finding:
        path = file_of(self._folder, resource, "session")
        session = Session.read(path)
        if session and session.is_led():
            self._follow(resource, session)
            return RUNNING
        ending = self._ending(resource)
        if session and session.groups():
            return Finding("failed", message=f"{ending}, and left children behind")
        path.unlink(missing_ok=True)
        return Finding("stopped", message=ending) if session else STOPPED

    def _ending(self, resource: str) -> str:
        child = self._children.get(resource)
        code = child.poll() if child else None
        if code is None:
            return "its process has ended"
        how = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        return f"its process {how}"

    def _start(self, work: Work) -> Finding:
        resource, command = work.resource, work.spec.command
        if not command or any("\0" in word for word in command):
            return Finding("stopped", "failed", "it has no usable command", "fatal")
        if not shutil.which(command[0]):
            return Finding("stopped", "failed", f"cannot find {printable(command[0])}", "hard")
        self._logs.mkdir(exist_ok=True)
        with file_of(self._logs, resource, "log").open("ab") as output:
            try:
                child = subprocess.Popen(
                    gated(command),
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    env=os.environ | environment(self._host, resource),
                    start_new_session=True,
                )
            except OSError as error:
                return Finding("stopped", "failed", f"cannot run its command: {error.strerror}")
        self._children[resource] = child
        assert child.stdin is not None
        with child.stdin:
            session = Session.record(file_of(self._folder, resource, "session"), child.pid)
            child.stdin.write(GO.encode())
        self._follow(resource, session)
        return RUNNING

    def _stop(self, work: Work) -> Finding:
        session = Session.read(file_of(self._folder, work.resource, "session"))
        timeout = work.spec.timeout("stop")
        if session and not session.end(signal.SIGTERM, timeout * _GRACE):
            session.end(signal.SIGKILL, max(timeout * (1 - _GRACE), _DYING))
        if self._probe(work.resource).state == "stopped":
            return STOPPED
        return Finding("failed", "failed", "it outlived SIGKILL")

    def _follow(self, resource: str, session: Session) -> None:
        if session not in self._followed:
            self._followed.add(session)
            threading.Thread(target=self._await, args=[resource, session], daemon=True).start()

    def _await(self, resource: str, session: Session) -> None:
        """Tell of the leader's end at once, even if an earlier agent was its parent."""
        ended = select.poll()
        with ExitStack() as stack:
            try:
                handle, pause_ms = os.pidfd_open(session.pid), 10_000
                stack.callback(os.close, handle)
                ended.register(handle, select.POLLIN)
            except OSError:  # It is gone already, or the kernel is older than 5.3.
                pause_ms = 250
            while session.is_led() and not self._closed.is_set():
                ended.poll(pause_ms)
        self._followed.discard(session)
        if not self._closed.is_set():
            self._notice("process", resource)

    def _rotate_log(self, resource: str) -> None:
        path = file_of(self._logs, resource, "log")
        with suppress(OSError):
            if path.stat().st_size > LOG_LIMIT:
                with path.open("rb+") as file:
                    file.seek(-LOG_LIMIT, os.SEEK_END)
                    tail = file.read(LOG_LIMIT)
                    file.truncate(0)
                file_of(self._logs, resource, "log.1").write_bytes(tail)
