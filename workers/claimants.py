"""Check in /proc that a claim's worker and every fence process it started are gone.

Each process started under a claim inherits the claim's id in its environment. Whatever cannot be
seen counts as alive: an open claim only keeps a host out, while a late power-off kills its guests.
"""

import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from reberth.events.jobs import Claimant
from reberth.events.support import processes

MARK = "REBERTH_CLAIM"
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # The kernel gives this number to no container.


def this_process() -> Claimant:
    process = _process(os.getpid())
    try:
        pids = os.readlink("/proc/self/ns/pid")
    except OSError:
        pids = ""
    return Claimant(
        hostname=socket.gethostname(),
        boot_id=_line("/proc/sys/kernel/random/boot_id"),
        namespace=f"{_line('/etc/machine-id')}/{pids}/{os.getuid()}",
        pid=os.getpid(),
        born=process.born if process else 0,
    )


def why_gone(claim: str, claimant: Claimant, me: Claimant) -> str | None:
    """The evidence, or None. Ask about a claim of `me` only when its job is over."""
    machine_id, pids, _ = me.namespace.split("/")
    here = (claimant.hostname, claimant.namespace) == (me.hostname, me.namespace)
    if not (here and pids and me.boot_id and claimant.boot_id):
        return None
    if claimant.boot_id != me.boot_id:
        # A container keeps its name and its ids when it moves to another machine.
        same_machine = machine_id and pids == _FIRST_PID_NAMESPACE
        return f"the worker's machine, {me.hostname}, has rebooted" if same_machine else None
    process = _process(claimant.pid)
    if claimant != me and process and process.alive and process.born == claimant.born:
        return None
    # Twice, since a process may fork and exit behind the first look.
    if any(_marked(claim) or _hidden_since(claimant.born) for _ in range(2)):
        return None
    return f"the job of process {claimant.pid} on {me.hostname} and its fence agents are gone"


def end_processes(claim: str) -> None:
    """Return when nothing that was started under our own claim is left."""
    while pids := _marked(claim):
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)


def _marked(claim: str) -> list[int]:
    mark = f"{MARK}={claim}".encode()
    return [pid for pid in _pids() if mark in (_environment(pid) or ())]


def _hidden_since(born: int) -> bool:
    """Whether a process of our user, younger than the claimant, hides its environment."""
    for pid in _pids():
        process = _process(pid)
        if process and process.alive and process.born >= born and _environment(pid) is None:
            with suppress(OSError):
                if b"\nUid:\t%d\t" % os.getuid() in Path(f"/proc/{pid}/status").read_bytes():
                    return True
    return False


def _pids() -> list[int]:
    try:
        return processes.pids()
    except FileNotFoundError:
        return []


def _environment(pid: int) -> list[bytes] | None:
    try:
        return Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except (FileNotFoundError, ProcessLookupError):
        return []
    except PermissionError:
        return None


def _process(pid: int) -> processes.Process | None:
    try:
        return processes.stat(pid)
    except PermissionError:  # Another user's, so it is neither the claimant nor started by it.
        return None


def _line(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
