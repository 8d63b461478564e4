"""Copies NVRAM and TPM state to shared storage as they change, and back before a start elsewhere.

A migration carries both by itself. A mark beside each says which host last ran the guest on it,
which tells the files in use (this host's, or shared ones) from those of an earlier stay.
"""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from reberth.events.definitions import Launch
from reberth.events.support.files import replace_file
from reberth.events.support.text import listing
from reberth.services.agent.drivers.libvirt.mounts import is_shared
from reberth.services.domains import firmware
from reberth.services.domains.description import parse
from reberth.services.domains.firmware import Part
from reberth.services.domains.identity import uuid_in

_GLANCE = 0.2
_RETRY = 5.0
_CLOCK_TICK = 0.05  # A file may be written twice under one timestamp.
_MARK = "reberth-host"


class Unsafe(Exception):
    """A start could lose data."""


class _File(Struct):
    name: str  # Within its part; empty where the part is one file.
    data: bytes
    owner: tuple[int, int]


class _Copy(Struct):
    host: str
    parts: dict[Part, list[_File]]


class GuestState(NamedTuple):
    """Where one guest's state is on this host, and where its copy is."""

    parts: dict[Part, Path]
    copy: Path | None

    def stamp(self) -> list[tuple[Path, int, int]]:
        files = (file for path in self.parts.values() for file in _files(path))
        return [(file, stat.st_ino, stat.st_mtime_ns) for file in files for stat in [file.stat()]]

    def save(self, host: str) -> None:
        """Raises OSError."""
        if self.copy:
            parts = {part: list(_contents(path)) for part, path in self.parts.items()}
            for folder in (self.copy.parent.parent, self.copy.parent):
                folder.mkdir(mode=0o700, exist_ok=True)  # Never the mount point above them.
            draft = self.copy.with_name(f"draft-{host}")  # Both ends of a migration may write.
            replace_file(self.copy, msgspec.msgpack.encode(_Copy(host, parts)), draft=draft)
        for path in self.parts.values():
            if path.exists() and _marked_by(path) != host:
                replace_file(_mark_of(path), host.encode())

    def restore(self, host: str, launch: Launch) -> None:
        """Raises Unsafe if the guest would find its state blank or old."""
        copy = self._load()
        for part, path in self.parts.items():
            here, marked_by = any(_files(path)), _marked_by(path)
            writer = copy.host if copy else launch.last_host
            if here and (
                launch.last_host == host or (marked_by and marked_by == writer) or is_shared(path)
            ):
                continue
            if copy and copy.parts.get(part):
                _put(path, copy.parts[part])
            elif not (copy or launch.own or launch.as_is or launch.last_host is None):
                where = f"at {self.copy}" if self.copy else "(the pool has no `guest-state`)"
                raise Unsafe(f"its {part} is on {launch.last_host}, and there is no copy {where}")

    def was_copied_by(self, host: str) -> bool:
        with suppress(Unsafe):
            return bool((copy := self._load()) and copy.host == host)
        return False

    def is_older(self, moment: float | None) -> bool:
        """The copy has not been written since then, as when its storage was away."""
        if moment is None or self.copy is None:
            return False
        return not self.copy.exists() or self.copy.stat().st_mtime < moment

    def _load(self) -> _Copy | None:
        if not (self.parts and self.copy and self.copy.exists()):
            return None
        try:
            return msgspec.msgpack.decode(self.copy.read_bytes(), type=_Copy)
        except msgspec.DecodeError as error:
            raise Unsafe(f"{self.copy} is damaged ({error}); mend or delete it") from None


@lru_cache(maxsize=512)
def guest_state_of(xml: str, guest_state: str | None) -> GuestState:
    root = parse(xml)
    folder = firmware.copy_folder(root, guest_state)
    return GuestState(firmware.parts(root), folder and folder / uuid_in(xml) / "state")


class Copier:
    """A thread of its own, since shared storage can hang."""

    def __init__(self, host: str, state_dir: Path, changed: Callable[[], None]) -> None:
        self.problems: dict[str, str] = {}  # By UUID.
        self._host, self._changed = host, changed
        self._running: dict[str, GuestState] = {}
        self._shut_off: dict[str, GuestState] = {}
        self._checked: set[str] = set()  # Those of them that need no further copy.
        self._stamps: dict[str, object] = {}
        self._retry_at: dict[str, float] = {}
        self._owed_file = state_dir / "owed-copies.json"
        self._ran_at = _read_owed(self._owed_file)  # When each was last seen running here.
        self._noted: object = None
        self._work = threading.Condition()
        self._closed = False
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        with self._work:
            self._closed = True
            self._work.notify_all()

    def follow(
        self, running: dict[str, GuestState], shut_off: dict[str, GuestState], patience: float
    ) -> None:
        """A guest that is shut off gets a last copy, before anyone may start it elsewhere."""
        with self._work:
            new = shut_off.keys() - self._shut_off.keys()
            self._ran_at = {u: at for u, at in self._ran_at.items() if u in shut_off}
            self._ran_at |= dict.fromkeys(running, time.time())
            self._running, self._shut_off = running, shut_off
            self._checked = self._checked & shut_off.keys() - new
            self._work.notify_all()
            self._work.wait_for(lambda: new <= self._checked | self.problems.keys(), patience)
            self._note_owed()

    def _note_owed(self) -> None:
        """For the next agent, which would take these guests' files for leftovers."""
        owed = {uuid: at for uuid, at in self._ran_at.items() if uuid not in self._checked}
        if (subjects := (set(owed), set(self._running))) != self._noted:
            with suppress(OSError):  # The next look tries again.
                replace_file(self._owed_file, msgspec.json.encode(owed))
                self._noted = subjects

    def _serve(self) -> None:
        while not self._closed:
            with self._work:
                if self._shut_off.keys() <= self._checked | self.problems.keys():
                    self._work.wait(_GLANCE if self._running or self.problems else None)
                last = {u: state for u, state in self._shut_off.items() if u not in self._checked}
                due = last | self._running
            problems = {u: why for u in due if (why := self._copy(u, due[u], u in last))}
            with self._work:
                self._checked |= last.keys() - problems.keys()
                self._stamps = {u: s for u, s in self._stamps.items() if u in self._running}
                changed, self.problems = problems != self.problems, problems
                self._work.notify_all()
            if changed:
                self._changed()

    def _copy(self, uuid: str, state: GuestState, last: bool) -> str | None:
        if uuid in self.problems and time.monotonic() < self._retry_at.get(uuid, 0):
            return self.problems[uuid]
        what = listing(state.parts)
        try:
            stamp, now = state.stamp(), time.time()
            ran_at = self._ran_at.get(uuid)
            late = last and state.is_older(ran_at)
            ours = late or (last and state.was_copied_by(self._host))
            if last and not (stamp and ours):
                return None  # It has run elsewhere since, so these are leftovers.
            if self._stamps.get(uuid) != (state, stamp):
                state.save(self._host)
                if late and state.copy and ran_at:
                    # A host that has run it since may owe a copy too, and must find this one older.
                    os.utime(state.copy, (ran_at, ran_at))
                if all(abs(now - written / 1e9) > _CLOCK_TICK for _, _, written in stamp):
                    self._stamps[uuid] = state, stamp
        except OSError as error:
            if isinstance(error, FileNotFoundError) and _is_within(error.filename, state):
                return None  # swtpm replaces its files, so look again.
            self._retry_at[uuid] = time.monotonic() + _RETRY
            return f"its {what} cannot be copied to {state.copy}: {error.strerror}"
        if state.copy or all(map(is_shared, state.parts.values())):
            return None
        return f"its {what} would not survive this host; give the pool a `guest-state` directory"


def _read_owed(path: Path) -> dict[str, float]:
    if not path.exists():
        return {}
    return msgspec.json.decode(path.read_bytes(), type=dict[str, float])


def _is_within(name: str | None, state: GuestState) -> bool:
    return any(Path(name or "").is_relative_to(path) for path in state.parts.values())


def _files(path: Path) -> Iterator[Path]:
    found = [path] if path.is_file() else sorted(path.rglob("*"))
    return (each for each in found if each.name not in (".lock", _MARK) and each.is_file())


def _contents(path: Path) -> Iterator[_File]:
    for file in _files(path):
        stat, name = file.stat(), "" if file == path else str(file.relative_to(path))
        yield _File(name, file.read_bytes(), (stat.st_uid, stat.st_gid))


def _mark_of(path: Path) -> Path:
    return path / _MARK if path.is_dir() else path.with_name(f"{path.name}.{_MARK}")


def _marked_by(path: Path) -> str | None:
    mark = _mark_of(path)
    return mark.read_text(errors="replace") if mark.exists() else None


def _put(path: Path, files: list[_File]) -> None:
    """What was here is kept beside it, in case it was the newer after all."""
    if not all((path / file.name).resolve().is_relative_to(path.resolve()) for file in files):
        raise Unsafe(f"the copy of {path} names files outside it")
    if path.exists():
        _mark_of(path).unlink(missing_ok=True)
        earlier = path.with_name(f"{path.name}.replaced")
        shutil.rmtree(earlier, ignore_errors=True)
        path.replace(earlier)
    for file in files:
        target = path / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, file.data, draft=target.with_name(f"{target.name}.new"))
        os.chown(target, *file.owner)
