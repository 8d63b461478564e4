"""Sees to it that a guest that ends while its NFS share is away leaves no lock on its images.

A discard fails every request that is queued for the share, those to unlock too, and the server
keeps such locks for as long as it hears from this host. So a keeper holds the images open, and
they are unlocked only once the share answers. Keepers outlive the agent, and are found in /proc.
"""

import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, repeat
from pathlib import Path

import structlog
from msgspec import DecodeError, Struct, json

from reberth.events.spec import ResourceSpec
from reberth.services.agent.isolation import disks, lock_keeper, qemu
from reberth.services.agent.isolation.hold import processes_of
from reberth.services.agent.isolation.qemu import Qemu
from reberth.services.agent.isolation.routes import Routes

_SLOW, _AGAIN = 2.0, 10.0
_LONGEST_LEASE = 90.0  # Linux's server. Waiting for a longer one would outlast the order.
_UNEXPIRED = ("", "0", "1")  # Seconds since the lease ran out. NFSv3 has none.
_GLANCE = 0.2

log = structlog.get_logger()


class _Kept(Struct, frozen=True):
    """A keeper's label."""

    guest: Qemu
    share: str  # MAJOR:MINOR


@contextmanager
def kept_if_slow() -> Iterator[None]:
    """Around a use of storage. In an outage, a guest may end well before any discard."""
    over = threading.Event()

    def watch() -> None:
        for pause in chain([_SLOW], repeat(_AGAIN)):
            if over.wait(pause):
                return
            if problem := keep(qemu.running(), but=set(_keepers().values())):
                log.warning(problem)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def keep(guests: Iterable[Qemu], but: Container[_Kept] = ()) -> str | None:
    """None once their images will stay open, whatever becomes of them."""
    routes, found = Routes(), defaultdict(list)
    for guest in guests:
        for file, mount in disks.locked_on_nfs(guest, routes):
            found[_Kept(guest, mount.device)].append(file.link.name)
    # All are tried: one failure must not cost the other guests their keepers.
    problems = [_start_keeper(kept, files) for kept, files in found.items() if kept not in but]
    return next(filter(None, problems), None)


def await_release(name: str, spec: ResourceSpec) -> None:
    """Until another host can lock its images: they are closed, or our lease has run out."""
    deadline, routes = time.monotonic() + _LONGEST_LEASE, Routes()
    shares = {mount.device: mount for mount in routes.mounts.values()}
    for pid, kept in _keepers().items():
        if (share := shares.get(kept.share)) and processes_of(name, spec, [kept.guest]):
            while (
                time.monotonic() < deadline
                and _label_of(pid) == kept
                and routes.nfs_figure(share, "lease_expired") in _UNEXPIRED
            ):
                time.sleep(_GLANCE)


def _start_keeper(kept: _Kept, descriptors: list[str]) -> str | None:
    arguments = [json.encode(kept).decode(), str(kept.guest.pid), *descriptors]
    try:
        keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", lock_keeper.__file__, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        said = str(error)
    else:
        threading.Thread(target=keeper.wait, daemon=True).start()
        assert keeper.stdout
        with keeper.stdout as answer:
            if (said := answer.readline()) == "\n":
                return None
    why = said.strip() or "its keeper ended"
    return f"the images of {kept.guest.name} cannot be held open until they can be unlocked: {why}"


def _keepers() -> dict[int, _Kept]:
    pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
    return {pid: kept for pid in pids if (kept := _label_of(pid))}


def _label_of(pid: int) -> _Kept | None:
    with suppress(OSError, IndexError, DecodeError):
        words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        if words[3].endswith(b"/lock_keeper.py"):
            return json.decode(words[4], type=_Kept)
    return None
