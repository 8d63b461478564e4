"""Samples the load from /proc. It asks libvirt nothing, so a slow libvirtd cannot hold it up."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from reberth.events.load import SAMPLE_EVERY
from reberth.events.support import processes
from reberth.services.agent.drivers.libvirt.processes import qemus
from reberth.services.agent.load.window import GuestSample, Sample

_PROC = Path("/proc")
_TICKS = os.sysconf("SC_CLK_TCK")

log = structlog.get_logger()


class _Qemu(NamedTuple):
    domain: str
    threads: dict[str, tuple[int, int]]  # The nanoseconds that each has run, and has waited to.
    memory: int
    migrated: int | None


class Counters(NamedTuple):
    at: float
    cpus: int
    busy: float  # These three are seconds since the boot.
    cpu_stalled: float
    memory_stalled: float
    memory: dict[str, int]
    qemus: dict[int, _Qemu]


def read_counters(proc: Path = _PROC) -> Counters:
    now, found = time.clock_gettime(time.CLOCK_BOOTTIME), {}
    for pid, _, domain in qemus(proc):
        with suppress(FileNotFoundError, ProcessLookupError):
            found[pid] = _read_qemu(proc, pid, domain, now)
    lines = map(str.split, (proc / "stat").read_text().splitlines())
    total, *cpus = (list(map(int, words[1:])) for words in lines if words[0].startswith("cpu"))
    user, nice, system, _, _, irq, softirq, steal, *_ = total
    busy = (user + nice + system + irq + softirq + steal) / _TICKS
    stalls = _stalled(proc, "cpu"), _stalled(proc, "memory")
    return Counters(now, len(cpus), busy, *stalls, _sizes(proc / "meminfo"), found)


def between(before: Counters, after: Counters) -> Sample:
    seconds, guests = after.at - before.at, {}
    for pid, qemu in after.qemus.items():
        if earlier := before.qemus.get(pid):
            ran = waited = 0
            for thread, (run, wait) in qemu.threads.items():
                run_before, wait_before = earlier.threads.get(thread, (0, 0))
                ran, waited = ran + max(0, run - run_before), waited + max(0, wait - wait_before)
            rates = ran / 1e9 / seconds, waited / 1e9 / seconds
            guests[qemu.domain] = GuestSample(*rates, qemu.memory, qemu.migrated)
    return Sample(
        after.cpus,
        max(0.0, after.busy - before.busy) / seconds,
        after.memory["MemTotal"],
        after.memory["MemAvailable"] + after.memory["HugeFree"],
        guests,
        (after.cpu_stalled - before.cpu_stalled) / seconds,
        (after.memory_stalled - before.memory_stalled) / seconds,
    )


def _read_qemu(proc: Path, pid: int, domain: str, now: float) -> _Qemu:
    folder, threads = proc / str(pid), {}
    for thread in os.listdir(folder / "task"):
        with suppress(FileNotFoundError, ProcessLookupError):
            run, wait, _ = map(int, (folder / "task" / thread / "schedstat").read_bytes().split())
            threads[thread] = run, wait
    sizes = _sizes(folder / "status")
    memory = sum(sizes.get(each, 0) for each in ("VmRSS", "VmSwap", "HugetlbPages"))
    process = processes.stat(pid) if b"\0-incoming\0" in (folder / "cmdline").read_bytes() else None
    return _Qemu(domain, threads, memory, process and round(now - process.born / _TICKS))


def _sizes(path: Path) -> dict[str, int]:
    """In MiB."""
    lines = map(str.split, path.read_text(errors="replace").splitlines())
    found = {w[0].rstrip(":"): int(w[1]) for w in lines if len(w) > 1 and w[1].isdecimal()}
    found["HugeFree"] = found.get("HugePages_Free", 0) * found.get("Hugepagesize", 0)
    return {name: kib // 1024 for name, kib in found.items()}


def _stalled(proc: Path, what: str) -> float:
    try:
        some = (proc / "pressure" / what).read_text().splitlines()[0]
    except OSError:  # Some kernels keep no such count unless they are booted with psi=1.
        return 0.0
    return int(some.rpartition("=")[2]) / 1e6


class Meter:
    """Reading a process's files may wait for its memory lock, so it has a thread of its own."""

    def __init__(self, sampled: Callable[[Sample], None]) -> None:
        self._sampled = sampled
        self._closed = threading.Event()
        threading.Thread(target=self._poll, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _poll(self) -> None:
        before, failing = None, False
        while not self._closed.wait(SAMPLE_EVERY):
            try:
                after = read_counters()
            except OSError as error:
                if not failing:
                    log.warning("the load cannot be read", why=str(error))
                after = None
            if before and after:
                self._sampled(between(before, after))
            before, failing = after, after is None
