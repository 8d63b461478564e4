"""Questions to libvirt. A domain is absent only by a listing that succeeded."""

import re
import shlex
import time
import uuid
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from reberth.events.support import programs
from reberth.events.support.text import duration, printable
from reberth.services.agent.drivers.base import PRIVATE, Unreachable

DEADLINE = 10.0
ENV = PRIVATE | {"LC_ALL": "C", "LIBVIRT_AUTOSTART": "0"}
STDIN = "/proc/self/fd/0"
_OUTPUT_LIMIT = 64 * 2**20
_MARK = f"mark-{uuid.uuid4().hex}"  # Between the answers to commands that share a process.
_STATE = re.compile(r"^Domain: '(.*)'\n\s+state\.state=(\d+)\n\s+state\.reason=(\d+)$", re.M)
PAUSED, _SHUT_OFF = 3, 5
MIGRATING, STARTING = (PAUSED, 2), (PAUSED, 11)  # A state and its reason.
_MIGRATION_OUT = 5  # virDomainJobOperation
_OTHER_JOBS = {2: "a save", 6: "a snapshot", 8: "a dump", 9: "a backup", 10: "a snapshot's removal"}


class Entry(NamedTuple):
    """virsh takes a name such as `101` for an id, so commands are given the UUID."""

    uuid: str
    state: int  # virDomainState
    reason: int
    persistent: bool = True

    @property
    def active(self) -> bool:
        return self.state != _SHUT_OFF


class Listing(NamedTuple):
    entries: dict[str, Entry]
    hazards: dict[str, tuple[str, ...]]
    at: float  # When it began.

    def active(self, domain: str) -> Entry | None:
        entry = self.entries.get(domain)
        return entry if entry and entry.active else None

    def by_uuid(self, uuid: str) -> tuple[str, Entry] | None:
        return next((each for each in self.entries.items() if each[1].uuid == uuid), None)


class DomainJob(NamedTuple):
    direction: str  # `out` or `in` for a migration, `none`, or `unknown` with no answer.
    other: str = ""  # What runs instead of a migration, such as "a backup".
    total: int = 0  # Bytes, as are the next two.
    sent: int = 0
    left: int = 0
    dirtied: int = 0  # Bytes a second.
    passes: int = 0
    throttle: int = 0  # How far auto-converge has slowed the guest, in percent.

    @property
    def progress(self) -> float:
        return round(max(0, 1 - self.left / self.total), 3) if self.total else 0.0


def script(*commands: Iterable[str]) -> str:
    return "; ".join(shlex.join(command) for command in commands)


def complaint(ran: programs.Ran) -> str:
    """virsh says first what it tried, and then why that failed."""
    errors = [line[7:] for line in ran.err.splitlines() if line.startswith("error: ")]
    return printable(": ".join(errors[:2])[:600]) if errors else ran.complaint


class Virsh:
    def __init__(self, uri: str) -> None:
        self._uri = uri

    def argv(self, *commands: Iterable[str]) -> list[str]:
        return ["virsh", "--quiet", f"--connect={self._uri}", script(*commands)]

    def run(self, *commands: list[str], timeout: float = DEADLINE, stdin: str = "") -> programs.Ran:
        argv = self.argv(*commands)
        return programs.run(argv, timeout=timeout, env=ENV, stdin=stdin, limit=_OUTPUT_LIMIT)

    def ask(self, commands: list[list[str]], all_or_nothing: bool = True) -> list[str]:
        """One answer per command from one process; a command that fails answers nothing."""
        marked = [part for command in commands for part in (command, ["echo", _MARK])]
        ran = self.run(*marked)
        if ran.timed_out:
            raise Unreachable(f"libvirt did not answer in {duration(DEADLINE)}")
        *answers, _ = ran.out.split(_MARK)
        spoiled = all_or_nothing and re.search("^error: ", ran.err, re.M)
        if spoiled or not ran.ok or len(answers) != len(commands):
            raise Unreachable(complaint(ran))
        return [answer.strip("\n") for answer in answers]

    def listing(self) -> Listing:
        began = time.monotonic()
        states, names, transient, autostart, saved = self.ask(
            [
                ["domstats", "--state"],
                ["list", "--all", "--uuid", "--name"],
                ["list", "--uuid", "--transient"],
                ["list", "--all", "--name", "--autostart"],
                ["list", "--all", "--name", "--with-managed-save"],
            ]
        )
        known = {name: (int(state), int(reason)) for name, state, reason in _STATE.findall(states)}
        entries = {}
        for line in filter(None, names.splitlines()):
            handle, _, name = line.partition(" ")
            state, reason = known.get(name, STARTING)  # It came in between.
            entries[name] = Entry(handle, state, reason, handle not in transient)
        hazards: dict[str, tuple[str, ...]] = {}
        for hazard, text in (("autostart", autostart), ("managed-save", saved)):
            for name in filter(None, text.splitlines()):
                hazards[name] = (*hazards.get(name, ()), hazard)
        return Listing(entries, hazards, began)

    def job(self, entry: Entry, timeout: float = DEADLINE) -> DomainJob:
        ran = self.run(["domjobinfo", "--rawstats", entry.uuid], timeout=timeout)
        if not ran.ok:
            return DomainJob("in" if "only on the source host" in ran.err else "unknown")
        stats = Counter({k: int(n) for k, n in re.findall(r"^(\w+): (\d+)$", ran.out, re.M)})
        if stats["operation"] != _MIGRATION_OUT:
            return DomainJob("none", _OTHER_JOBS.get(stats["operation"], ""))
        return DomainJob(
            "out",
            total=stats["data_total"],
            sent=stats["data_processed"],
            left=stats["data_remaining"],
            dirtied=stats["memory_dirty_rate"] * stats["memory_page_size"],
            passes=stats["memory_iteration"],
            throttle=stats["auto_converge_throttle"],
        )

    def block_job(self, entry: Entry) -> str:
        """Such as "a block copy of vda", or nothing."""
        (table,) = self.ask([["domblklist", entry.uuid]], all_or_nothing=False)
        disks = [row.split()[0] for row in table.splitlines() if row.strip()]
        questions = [["blockjob", "--raw", entry.uuid, disk] for disk in disks]
        answers = self.ask(questions, all_or_nothing=False) if disks else []
        for disk, answer in zip(disks, answers, strict=True):
            if kind := re.search(r"type=(?:Active )?(.+)", answer):
                return f"a {kind[1].lower()} of {disk}"
        return ""

    def disable_autostart(self, domains: Iterable[str]) -> None:
        entries = self.listing().entries
        handles = [entries[name].uuid for name in domains if name in entries]
        if handles:
            self.ask([["autostart", "--disable", handle] for handle in handles])
