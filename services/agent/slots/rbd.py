"""An RBD image as a disk.

Ceph's libraries run in a child process: they can hang or abort, and the agent must do neither.
"""

import subprocess
import sys
from contextlib import AbstractContextManager, nullcontext
from multiprocessing.connection import Pipe
from typing import Any

from reberth.events.slots import SlotFault
from reberth.events.spec import StorageSpec
from reberth.events.support.text import duration
from reberth.services.agent.slots import librbd
from reberth.services.agent.slots.layout import SIZE, SlotError


class RbdDisk:
    def __init__(self, spec: StorageSpec, patience: float) -> None:
        self._patience = patience
        self._hung = False
        self._pipe, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", librbd.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._pipe.send((spec.rbd, spec.ceph_user, spec.ceph_conf, patience))

    def open(self) -> int | None:
        size: int | None = self._ask("open")
        return size

    def create(self) -> None:
        self._ask("create", SIZE)

    def unused(self) -> AbstractContextManager[object]:
        return nullcontext()  # A guest's disk has exclusive-lock, which `open` refuses.

    def read(self, offset: int, length: int) -> bytes:
        data: bytes = self._ask("read", offset, length)
        return data

    def write(self, offset: int, data: bytes) -> None:
        self._ask("write", offset, data)

    def close(self) -> None:
        """Given the time, the child tells Ceph that it has let go of the image."""
        self._pipe.close()
        try:
            self._child.wait(1)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()

    def _ask(self, method: str, *arguments: object) -> Any:
        try:
            if not self._hung:  # Or a late answer would be taken for that of the next call.
                self._pipe.send((method, arguments))
                self._hung = not self._pipe.poll(self._patience)
            if self._hung:
                detail = f"Ceph did not answer in {duration(self._patience)}"
                raise SlotError(SlotFault("unreadable", detail))
            fault, result = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise SlotError(SlotFault("unreadable", "Ceph's client library crashed")) from None
        if fault:
            raise SlotError(SlotFault(*fault))
        return result
