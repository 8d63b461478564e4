"""Resource agents that follow the Open Cluster Framework, such as Debian's `resource-agents`."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.errors import BadInput
from reberth.events.reports import Severity
from reberth.events.spec import Op
from reberth.events.support import programs
from reberth.events.support.text import duration, printable
from reberth.services.agent.drivers.base import Allow, environment
from reberth.services.agent.drivers.ocf_metadata import advised_timeouts
from reberth.services.agent.drivers.tracked_commands import TrackedCommands
from reberth.services.agent.tasks import RUNNING, DriverListing, Finding, Look, Work
from reberth.workers import secrets

_SUCCESS = (0, 190, 191)  # The last two: degraded, but running.
_BAD_ARGUMENTS, _NOT_INSTALLED, _NOT_CONFIGURED, _NOT_RUNNING = 2, 5, 6, 7
_UNRUNNABLE = (_BAD_ARGUMENTS, _NOT_INSTALLED, _NOT_CONFIGURED)
_MEANINGS: dict[int | None, tuple[str, Severity]] = {
    _BAD_ARGUMENTS: ("invalid parameter", "hard"),
    3: ("not implemented", "hard"),
    4: ("insufficient privileges", "hard"),
    _NOT_INSTALLED: ("not installed", "hard"),
    _NOT_CONFIGURED: ("not configured", "fatal"),
    _NOT_RUNNING: ("not running", "soft"),
}
_AGENT = re.compile(r"(?:ocf:)?(\w[\w.-]*):(\w[\w.-]*)")
_REASON = "ocf-exit-reason:"
_META_DATA_TIMEOUT = 10.0
_SCRATCH = Path("/run/resource-agents")  # The agents expect their manager to make it.


class _Exit(NamedTuple):
    code: int | None
    message: str = ""

    @property
    def ok(self) -> bool:
        return self.code in _SUCCESS

    @property
    def severity(self) -> Severity:
        return _MEANINGS.get(self.code, ("", "soft"))[1]


class _NoSecret(Exception):
    pass


class Ocf:
    def __init__(self, host: str, commands: TrackedCommands, allow: Allow) -> None:
        self._host, self._commands, self._allow = host, commands, allow
        self._root = os.environ.get("OCF_ROOT") or "/usr/lib/ocf"
        self._advice: dict[tuple[str, int], dict[str, float]] = {}  # By path and its mtime.
        with suppress(OSError):
            _SCRATCH.mkdir(mode=0o1755, exist_ok=True)

    def close(self) -> None:
        """Nothing runs between calls."""

    def look(self, look: Look) -> DriverListing:
        return DriverListing()

    def work(self, work: Work) -> Finding:
        self._commands.outlast(work.resource)
        try:
            return self._perform(work)
        except _NoSecret as error:
            return Finding("unknown", "unreachable", str(error), no_secret=True)

    def _perform(self, work: Work) -> Finding:
        match work.op:
            case "start":
                return self._start(work)
            case "stop":
                return self._stop(work)
            case "migrate":
                return self._migrate(work)
            case "watch" if work.peer and work.spec.mobility == "live":
                return self._arrive(work)
        return self._monitor(work)

    def _start(self, work: Work) -> Finding:
        ended = self._call(work, "start", "start")
        return RUNNING if ended.ok else self._after_failure(work, ended)

    def _stop(self, work: Work) -> Finding:
        ended = self._call(work, "stop", "stop")
        if ended.ok:
            return Finding("stopped")
        found = self._after_failure(work, ended)
        if found.state != "stopped":
            return found
        if ended.code in (*_UNRUNNABLE, _NOT_RUNNING) and not work.ran:
            return Finding("stopped")
        # A monitor may say "not running" while the failed stop has left a mount or a daemon behind.
        return replace(found, state="failed")

    def _migrate(self, work: Work) -> Finding:
        ended = self._call(work, "migrate_to", "migrate", self._host, work.peer)
        if not ended.ok:
            return self._after_failure(work, ended)
        found = self._monitor(work)
        if found.state == "stopped":
            return Finding("stopped", cause="migrated")
        return Finding(found.state, "failed", "it is still here after migrate_to")

    def _arrive(self, work: Work) -> Finding:
        ended = self._call(work, "migrate_from", "migrate", work.peer, self._host)
        if ended.ok:
            return self._monitor(work)
        found = self._after_failure(work, ended)
        return replace(
            found, state="stopped" if found.state == "stopped" else "failed", result="ok"
        )

    def _after_failure(self, work: Work, ended: _Exit) -> Finding:
        # An action that was cut short may have left anything behind, whatever a probe says.
        state = "failed" if ended.code is None else self._monitor(work).state
        return Finding(state, "failed", ended.message, ended.severity)

    def _monitor(self, work: Work) -> Finding:
        ended = self._call(work, "monitor", "monitor")
        if ended.ok:
            return RUNNING
        # What cannot run here is absent, unless it did run before its agent broke.
        if ended.code == _NOT_RUNNING or (ended.code in _UNRUNNABLE and not work.ran):
            return Finding("stopped", message=ended.message)
        return Finding("failed", message=ended.message, severity=ended.severity)

    def _advised(self, work: Work, path: str) -> dict[str, float]:
        key = path, os.stat(path).st_mtime_ns
        if key not in self._advice:
            env = environment(self._host, work.resource) | {"OCF_ROOT": self._root}
            ran = programs.run([path, "meta-data"], timeout=_META_DATA_TIMEOUT, env=env)
            if ran.timed_out:
                return {}
            self._advice[key] = advised_timeouts(ran.out) if ran.ok else {}
        return self._advice[key]

    def _call(
        self, work: Work, action: str, op: Op, source: str | None = None, target: str | None = None
    ) -> _Exit:
        named = _AGENT.fullmatch(work.spec.agent or "")
        if not named:
            return _Exit(_NOT_CONFIGURED, "its agent must be written PROVIDER:TYPE")
        path = f"{self._root}/resource.d/{named[1]}/{named[2]}"
        if not (os.path.isfile(path) and os.access(path, os.X_OK)):
            return _Exit(_NOT_INSTALLED, f"{path} is not installed")
        try:
            params = {name: secrets.resolve(value) for name, value in work.spec.params.items()}
        except BadInput as error:
            why = error.message.replace("the worker", self._host)
            if work.ran and work.op != "start":
                raise _NoSecret(why) from None
            return _Exit(_NOT_INSTALLED, why)
        hidden = [params[k] for k, value in work.spec.params.items() if secrets.is_reference(value)]
        timeout = work.spec.op(op).timeout or max(
            work.spec.timeout(op), self._advised(work, path).get(action, 0)
        )
        if timeout > work.spec.timeout(op):
            self._allow(work.resource, timeout)
        meta = {
            "name": action,
            "on_node": self._host,
            "timeout": round(timeout * 1000),
            "interval": round(work.spec.monitor_interval * 1000) if work.op == "monitor" else 0,
            "migrate_source": source,
            "migrate_target": target,
        }
        params |= {f"CRM_meta_{k}": str(value) for k, value in meta.items() if value is not None}
        env = environment(self._host, work.resource) | {
            "OCF_ROOT": self._root,
            "OCF_RA_VERSION_MAJOR": "1",
            "OCF_RA_VERSION_MINOR": "1",
            "OCF_EXIT_REASON_PREFIX": _REASON,
            "OCF_RESOURCE_INSTANCE": work.resource,
            "OCF_RESOURCE_PROVIDER": named[1],
            "OCF_RESOURCE_TYPE": named[2],
            **{f"OCF_RESKEY_{name}": value for name, value in params.items()},
        }
        if op == "monitor":
            ran = programs.run([path, action], timeout=timeout, env=env)
        else:
            ran = self._commands.run(work.resource, [path, action], timeout, env)
        return _judge(ran, action, timeout, hidden)


def _judge(ran: programs.Ran, action: str, timeout: float, hidden: list[str]) -> _Exit:
    if ran.timed_out:
        return _Exit(None, f"{action} timed out after {duration(timeout)}")
    if ran.code is None:
        return _Exit(_NOT_INSTALLED, ran.complaint)
    lines = secrets.scrub(ran.err, hidden).splitlines()
    reasons = [line.removeprefix(_REASON).strip() for line in lines if line.startswith(_REASON)]
    meaning = _MEANINGS.get(ran.code, ("failed",))[0]
    return _Exit(ran.code, f"{printable((reasons or [meaning])[-1][:300])} (exit code {ran.code})")
