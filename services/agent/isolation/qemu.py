"""A guest's QEMU process, handled by signals. libvirt's own pause waits for the disks."""

import ctypes
import os
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from reberth.services.agent.drivers.libvirt import processes

_GONE = (FileNotFoundError, ProcessLookupError)
_STOP_OR_KILL = 1 << (signal.SIGSTOP - 1) | 1 << (signal.SIGKILL - 1)
_libc = ctypes.CDLL(None)


class OpenFile(NamedTuple):
    link: Path  # In /proc. Following it may hang.
    name: str
    mount: int
    written: bool
    locked: bool


class Qemu(Struct, frozen=True, order=True):
    name: str
    uuid: str
    pid: int
    born: int  # Tells it from a later process with that pid.

    @property
    def exists(self) -> bool:
        """Until its last thread has closed its last file."""
        return any(state not in "ZX" for _, state, _ in self._threads())

    def freeze(self) -> bool:
        """Stop each thread that may still run. True if there was none.

        A signal to the process goes to one thread, and stops no other while that one waits for
        a disk. A thread that waits so, with a stop of its own pending, runs nothing more.
        """
        running = [
            thread
            for thread, state, stopping in self._threads()
            if not (state in "TZX" or (state == "D" and stopping))
        ]
        for thread in running:
            _libc.tgkill(self.pid, thread, signal.SIGSTOP.value)
        return not running

    def send(self, number: signal.Signals) -> None:
        with suppress(*_GONE):
            if _birth(self.pid) == self.born:
                os.kill(self.pid, number)

    def open_files(self) -> list[OpenFile]:
        found = []
        for link, name in self._descriptors():
            if name.startswith("/") and not name.startswith("/memfd:"):
                info = Path(f"/proc/{self.pid}/fdinfo/{link.name}").read_text()
                flags, mount = int(_field(info, "flags"), 8), int(_field(info, "mnt_id"))
                written = flags & os.O_ACCMODE != os.O_RDONLY
                found.append(OpenFile(link, name, mount, written, "\nlock:" in info))
        return found

    def socket_inodes(self) -> set[int]:
        names = (re.fullmatch(r"socket:\[(\d+)\]", name) for _, name in self._descriptors())
        return {int(name[1]) for name in names if name}

    def _descriptors(self) -> Iterator[tuple[Path, str]]:
        return ((link, os.readlink(link)) for link in Path(f"/proc/{self.pid}/fd").iterdir())

    def _threads(self) -> Iterator[tuple[int, str, bool]]:
        """Each one's id, its state, and whether it has run its last until it is continued."""
        threads = []
        with suppress(*_GONE):
            if _birth(self.pid) == self.born:
                threads = os.listdir(f"/proc/{self.pid}/task")
        for thread in threads:
            with suppress(*_GONE):
                status = Path(f"/proc/{self.pid}/task/{thread}/status").read_text(errors="replace")
                pending = int(_field(status, "SigPnd"), 16) & _STOP_OR_KILL
                exiting = "\nVmSize:" not in status
                yield int(thread), _field(status, "State"), bool(pending) or exiting


def running() -> list[Qemu]:
    found = []
    for pid, uuid, name in processes.qemus():
        with suppress(*_GONE):
            found.append(Qemu(name, uuid, pid, _birth(pid)))
    return found


def _birth(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])


def _field(text: str, name: str) -> str:
    return f"\n{text}".partition(f"\n{name}:")[2].split(maxsplit=1)[0]
