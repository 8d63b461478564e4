"""Performs slot tasks on real storage. A task that hangs holds up only its own thread."""

import threading
import time
from typing import NamedTuple

from reberth.events.slots import SlotFault
from reberth.events.spec import StorageSpec
from reberth.services.agent.slots import operations
from reberth.services.agent.slots.layout import SlotError
from reberth.services.agent.slots.operations import SlotOutcome, SlotTask
from reberth.services.agent.slots.paths import PathDisk
from reberth.services.agent.slots.rbd import RbdDisk
from reberth.services.agent.slots.sectors import Disk, Sectors


class _Idle(NamedTuple):
    spec: StorageSpec
    disk: Disk
    since: float


class Media:
    """Devices and images stay open between tasks, until they have been idle for `linger` seconds.

    `patience` is for each call to Ceph. The kernel's own calls cannot be given up on.
    """

    def __init__(self, patience: float = 15.0, linger: float = 60.0) -> None:
        self._patience, self._linger = patience, linger
        self._idle: list[_Idle] = []
        self._lock = threading.Lock()  # Never held during I/O.
        self._closed = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, daemon=True)
        self._sweeper.start()

    def perform(self, task: SlotTask) -> SlotOutcome:
        disk = None
        try:
            disk = self._take(task.spec)
            outcome = operations.perform(task, Sectors(disk))
        except SlotError as error:
            outcome = error.fault
        except OSError as error:
            where = error.filename or task.spec.path or task.spec.rbd
            outcome = SlotFault("unreadable", f"{where}: {error.strerror}")
        if disk and not (_worth_keeping(disk, outcome) and self._keep(task.spec, disk)):
            disk.close()
        return outcome

    def close(self) -> None:
        """It does not wait for storage that hangs."""
        self._closed.set()
        self._sweeper.join(2)

    def _take(self, spec: StorageSpec) -> Disk:
        """No two tasks share a disk. The latest is taken, so that a spare one grows idle."""
        with self._lock:
            for idle in reversed(self._idle):
                if idle.spec == spec:
                    self._idle.remove(idle)
                    return idle.disk
        return PathDisk(spec.path) if spec.path else RbdDisk(spec, self._patience)

    def _keep(self, spec: StorageSpec, disk: Disk) -> bool:
        with self._lock:
            if self._closed.is_set():
                return False
            self._idle.append(_Idle(spec, disk, time.monotonic()))
            return True

    def _sweep(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(self._linger / 2)
            with self._lock:
                limit = time.monotonic() - self._linger
                stale = [idle for idle in self._idle if closed or idle.since < limit]
                self._idle = [idle for idle in self._idle if idle not in stale]
            for idle in stale:
                idle.disk.close()


def _worth_keeping(disk: Disk, outcome: SlotOutcome) -> bool:
    """After an error, start afresh: Ceph may have blocklisted the client, or a LUN come back."""
    parts = outcome if isinstance(outcome, list) else [outcome]
    if any(isinstance(part, SlotFault) and part.kind == "unreadable" for part in parts):
        return False
    return not isinstance(disk, PathDisk) or disk.is_device
