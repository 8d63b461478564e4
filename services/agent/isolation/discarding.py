"""Ends a guest whose storage is lost, with every write that this host still holds for it.

Killing QEMU is not enough. Its requests stay queued in the NFS client and in sockets, and land when
the storage is back, under a guest that by then runs elsewhere.
"""

import os
import re
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from reberth.events.spec import ResourceSpec
from reberth.events.support import programs
from reberth.services.agent.drivers.base import PRIVATE
from reberth.services.agent.drivers.libvirt.virsh import Virsh
from reberth.services.agent.isolation import disks, image_locks, qemu, sockets
from reberth.services.agent.isolation.disks import Disks
from reberth.services.agent.isolation.endpoints import CannotCut, Endpoint
from reberth.services.agent.isolation.hold import Hold, processes_of
from reberth.services.agent.isolation.mounts import Mount
from reberth.services.agent.isolation.qemu import Qemu
from reberth.services.agent.isolation.routes import Place, Routes
from reberth.services.agent.isolation.sockets import Connection

_PATIENCE = 30.0
_GLANCE = 0.2
_ENV = PRIVATE | {"LC_ALL": "C"}
_WRITEBACK = Path("/sys/kernel/debug/bdi")


def discard(hold: Hold, virsh: Virsh, name: str, spec: ResourceSpec) -> str | None:
    """The caller undoes the hold. What is not known to be droppable is neither cut nor killed."""
    running = qemu.running()
    alive = processes_of(name, spec, running)
    if problem := _foresee(name, spec, alive) or image_locks.keep(alive):
        return problem
    earlier = hold.record.frozen
    strangers = earlier.intersection(running).difference(alive)
    if (strangers or not earlier.issuperset(alive)) and (problem := hold.lift()):
        return problem  # Any earlier try was about another run, or another guest of that name.
    hold.traced.pop(name, None)  # Its definition may have changed.

    if problem := hold.enforce({name: spec}):
        return problem
    record, routes = hold.record, Routes()
    if record.cut.difference(*(found.endpoints(routes) for found in hold.traced.values())):
        return f"an earlier try cut a path of {name} that can no longer be checked"
    if problem := _why_undroppable(name, hold.traced.values(), routes):
        return problem  # It has got another disk since the first look.
    shares = {
        share.device: share
        for share in _remote(hold.traced.values(), routes)
        if isinstance(share, Mount)
    }

    # While QEMU still has them: before Linux 6.11, a socket that was closed cannot be aborted.
    own = {inode for each in record.frozen if each.exists for inode in each.socket_inodes()}
    doomed = _abort([each for each in _connections(record.cut) if each.inode in own])
    for each in record.frozen:
        each.send(signal.SIGKILL)

    def failing_requests(done: Callable[[], bool]) -> bool:
        return _until(done, step=partial(_fail_requests, *shares.values()))

    if not failing_requests(lambda: not any(each.exists for each in record.frozen)):
        return f"the QEMU of {name} does not end"
    # libvirt now gives the disks back to their old owner. That must not land later either.
    domains = {each.name for each in record.frozen} or {spec.domain or name}
    if shares:
        with ThreadPoolExecutor(1) as pool:
            let_go = pool.submit(_until, partial(_has_let_go, virsh, domains))
            if not (failing_requests(let_go.done) and let_go.result()):
                return f"libvirt is still cleaning up after {name}"
    if not failing_requests(lambda: all(map(_is_clean, shares.values()))):
        return f"the kernel still has changed pages of {name}"

    servers = {found for mount in shares.values() for found in routes.of_place(mount)}
    doomed |= _abort(_connections(servers))

    def is_left(each: Connection) -> bool:
        return each.inode in doomed if each.inode else each.unsent > 0

    if not _until(lambda: not any(map(is_left, _connections(record.cut)))):
        return f"a connection to storage may still hold writes of {name}"
    return None


def _foresee(name: str, spec: ResourceSpec, alive: list[Qemu]) -> str | None:
    """A look that touches nothing. It proves nothing either, as the guest is not yet frozen."""
    routes = Routes()
    try:
        found = [disks.of_process(each, routes) for each in alive]
        return _why_undroppable(name, found or [disks.of_ended(name, spec, routes)], routes)
    except CannotCut as error:
        return f"the path from {name} to storage cannot be cut: {error}"
    except FileNotFoundError:  # It has just closed a file.
        return None


def _why_undroppable(name: str, found: Iterable[Disks], routes: Routes) -> str | None:
    for place in _remote(found, routes):
        if not (isinstance(place, Mount) and place.is_nfs and not routes.pnfs_layout(place)):
            return f"the kernel may hold writes of {name}, which only NFS can be made to drop"
    return None


def _remote(found: Iterable[Disks], routes: Routes) -> list[Place]:
    return [place for each in found for place in each.places if routes.of_place(place)]


def _has_let_go(virsh: Virsh, domains: set[str]) -> bool:
    """libvirt lists nothing while it cleans up after a guest. If it is down, it does not."""
    listed = virsh.run(["list", "--name"], timeout=_PATIENCE)
    return not listed.timed_out and domains.isdisjoint(listed.out.splitlines())


def _fail_requests(*shares: Mount) -> None:
    """A forced unmount fails all that a share has queued. In a namespace it unmounts nothing."""
    for mount in shares:
        forced = ["umount", "--force", "--no-canonicalize", "--internal-only", str(mount.point)]
        ran = programs.run(["unshare", "--mount", *forced], timeout=_PATIENCE, env=_ENV)
        if not ran.ok and "busy" not in ran.err:  # As it is with another mount inside it.
            raise OSError(f"cannot fail the requests to {mount.point}: {ran.complaint}")


def _is_clean(mount: Mount) -> bool:
    """Whether each changed page has become a request, and so has been failed."""

    def has_changed_files() -> bool:
        text = (_WRITEBACK / mount.device / "stats").read_text()
        return any(map(int, re.findall(r"^b_(?:dirty|io|more_io): +(\d+)", text, re.M) or "1"))

    if has_changed_files():
        threading.Thread(target=os.sync, daemon=True).start()  # It waits for the requests.
        return False
    _fail_requests(mount)
    return not has_changed_files()


def _connections(endpoints: Collection[Endpoint]) -> list[Connection]:
    found = sockets.outgoing()
    return [each for each in found if any(end.covers(each.address, each.port) for end in endpoints)]


def _abort(connections: list[Connection]) -> set[int]:
    for each in connections:
        sockets.abort(each)
    return {each.inode for each in connections}


def _until(done: Callable[[], bool], step: Callable[[], object] = bool) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while not done():
        if time.monotonic() > deadline:
            return False
        step()
        time.sleep(_GLANCE)
    return True
