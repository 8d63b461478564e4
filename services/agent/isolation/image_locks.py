"""Sees to it that a guest that ends while its NFS share is away leaves no lock on its images.

A discard fails every request that is queued for the share, those to unlock too, and the server
keeps such locks for as long as it hears from this host. So a keeper holds the images open, and
they are unlocked only once the share answers.
"""

import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import structlog

from reberth.events.spec import ResourceSpec
from reberth.services.agent.isolation import disks, lock_keeper, qemu
from reberth.services.agent.isolation.hold import processes_of
from reberth.services.agent.isolation.mounts import Mount
from reberth.services.agent.isolation.qemu import Qemu
from reberth.services.agent.isolation.routes import Routes

_SLOW = 2.0
_LONGEST_LEASE = 90.0  # Linux's server. Waiting for a longer one would outlast the order.
_GLANCE = 0.2

log = structlog.get_logger()


class _Keeper(NamedTuple):
    process: subprocess.Popen[str]
    share: Mount
    guests: list[Qemu]


class ImageLocks:
    def __init__(self) -> None:
        self._keepers: list[_Keeper] = []
        self._lock = threading.Lock()

    @contextmanager
    def kept_if_slow(self) -> Iterator[None]:
        """Around a use of storage. In an outage a guest may end well before any discard."""
        timer = threading.Timer(_SLOW, self._keep_the_rest)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def keep(self, guests: Iterable[Qemu]) -> str | None:
        """None once their images will stay open, whatever becomes of them."""
        routes = Routes()
        found: dict[str, list[tuple[Mount, Qemu, str]]] = defaultdict(list)
        for guest in guests:
            for file, mount in disks.locked_on_nfs(guest, routes):
                found[mount.device].append((mount, guest, f"{guest.pid}:{file.link.name}"))
        problems = [self._start_keeper(files) for files in found.values()]
        return next(filter(None, problems), None)

    def await_release(self, name: str, spec: ResourceSpec) -> None:
        """Until another host can lock its images: they are closed, or our lease has run out."""
        deadline, routes = time.monotonic() + _LONGEST_LEASE, Routes()
        while time.monotonic() < deadline and any(
            routes.nfs_figure(keeper.share, "lease_expired") in ("0", "1")
            for keeper in self._living()
            if processes_of(name, spec, keeper.guests)
        ):
            time.sleep(_GLANCE)

    def _keep_the_rest(self) -> None:
        kept = {guest for keeper in self._living() for guest in keeper.guests}
        with suppress(OSError):  # A discard tries again, and fails if it cannot.
            if problem := self.keep(each for each in qemu.running() if each not in kept):
                log.warning(problem)

    def _living(self) -> list[_Keeper]:
        with self._lock:
            self._keepers = [each for each in self._keepers if each.process.poll() is None]
            return self._keepers.copy()

    def _start_keeper(self, files: list[tuple[Mount, Qemu, str]]) -> str | None:
        shares, guests, descriptors = zip(*files, strict=True)
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", lock_keeper.__file__, *descriptors],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            errors="replace",
            start_new_session=True,
        )
        assert process.stdout
        with process.stdout as answer:
            if (said := answer.readline()) != "\n":
                why = said.strip() or "its keeper ended"
                return f"the image locks on {shares[0].point} cannot be kept for release: {why}"
        with self._lock:
            self._keepers.append(_Keeper(process, shares[0], list(guests)))
        return None
