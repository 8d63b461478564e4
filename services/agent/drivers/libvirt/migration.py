"""Sending a domain to another host, and waiting until no migration of it runs."""

import re
import threading
import time
from collections.abc import Container
from typing import NamedTuple

from reberth.events.reports import MigrationFault
from reberth.events.support.text import duration, printable
from reberth.services.agent.drivers.base import Progress, Unreachable
from reberth.services.agent.drivers.libvirt.convergence import Convergence
from reberth.services.agent.drivers.libvirt.monitor import DomainMonitor
from reberth.services.agent.drivers.libvirt.virsh import ENV, Entry, Virsh, complaint
from reberth.services.agent.drivers.libvirt.writer import Rejected, Writer
from reberth.services.agent.drivers.tracked_commands import TrackedCommands
from reberth.services.agent.tasks import Finding, Work
from reberth.services.domains.identity import uuid_in

_ABORTING = 60.0
_PAUSE = 0.25
# libvirt does not say which end an error comes from. These come from the source's own checks.
_ON_THE_SOURCE = re.compile(
    r"Unsafe migration|cannot migrate (a |this )?domain|migration with [\w ]+ is not supported"
    r"|domain has (active block job|assigned|CPU feature)|domain is marked for auto destroy"
    r"|non-migratable device|Migration (is )?disabled|swtpm does not support migration"
    r"|cannot acquire state change lock|failed due to I/O error",
    re.IGNORECASE,
)


class _Failure(NamedTuple):
    why: str
    fault: MigrationFault | None = None
    unanswered: bool = False  # virsh had to be killed, so the job may still run.


class Migrator:
    def __init__(
        self,
        virsh: Virsh,
        monitor: DomainMonitor,
        writer: Writer,
        commands: TrackedCommands,
        progress: Progress,
        rejections: dict[str, str],
        cut_short: Container[str],
    ) -> None:
        self._virsh, self._monitor, self._writer = virsh, monitor, writer
        self._commands, self._progress, self._rejections = commands, progress, rejections
        self._cut_short = cut_short

    def migrate(self, work: Work, domain: str) -> Finding:
        entry = self._monitor.listing().active(domain)
        if not entry:
            cause = self._monitor.probe(domain).cause
            return Finding("stopped", "failed", "it is not running here", cause=cause)
        failure = self._busy(entry) or self._send(work, domain, entry)
        overdue = bool(failure and failure.unanswered)
        found = self.settle(work, domain, abort=overdue, migrated=not failure)
        if found.state == "stopped" and (not failure or found.cause == "migrated"):
            return Finding("stopped", cause="migrated")
        why, fault, _ = failure or _Failure("it is still here after its migration")
        return Finding(found.state, "failed", why, cause=found.cause, fault=fault)

    def _busy(self, entry: Entry) -> _Failure | None:
        job = self._virsh.job(entry).other or self._virsh.block_job(entry)
        return _Failure(f"{job} is under way", "busy") if job else None

    def _send(self, work: Work, domain: str, entry: Entry) -> _Failure | None:
        try:
            self._writer.begin_leaving(domain, entry)
        except Rejected as error:
            return _Failure(str(error), "source")
        over, given_up = threading.Event(), list[_Failure]()
        escort = threading.Thread(target=self._escort, args=[work, entry, over, given_up])
        escort.daemon = True
        escort.start()
        argv, timeout = self._virsh.argv(_command(work, entry)), work.spec.timeout("migrate")
        try:
            ran = self._commands.run(work.resource, argv, timeout + _ABORTING, ENV)
        finally:
            over.set()
            escort.join()  # A late abort must not hit the next migration.
        if ran.ok:
            return None
        if given_up:
            return given_up[0]._replace(unanswered=ran.timed_out)
        why = complaint(ran)
        # A job may have begun just after we looked.
        return self._busy(entry) or _Failure(why, "source" if _ON_THE_SOURCE.search(why) else None)

    def _escort(
        self, work: Work, entry: Entry, over: threading.Event, given_up: list[_Failure]
    ) -> None:
        copy, began = Convergence(), time.monotonic()
        while not over.wait(2 * _PAUSE):
            job = self._virsh.job(entry)
            if job.direction == "out":
                copy.note(time.monotonic(), job)
                self._progress(work.resource, job.progress, copy.ends_in)
            if failure := self._why_give_up(work, copy, time.monotonic() - began):
                given_up.append(failure)
            if given_up and job.direction != "none":  # Or we would abort somebody's backup.
                self._virsh.run(["domjobabort", entry.uuid])

    def _why_give_up(self, work: Work, copy: Convergence, elapsed: float) -> _Failure | None:
        if work.resource in self._cut_short:
            return _Failure("its migration was called off", "called-off")
        if copy.is_hopeless:
            return _Failure("its memory changes faster than it can be copied", "not-converging")
        if elapsed >= (timeout := work.spec.timeout("migrate")):
            why = f"it did not migrate in {duration(timeout)}"
            return _Failure(why, "not-converging" if copy.is_flowing else None)
        return None

    def settle(self, work: Work, domain: str, abort: bool, migrated: bool = False) -> Finding:
        """Answer only once no migration leaves from here. A job outlives the client that asked."""
        copy, answered = Convergence(), time.monotonic()
        while entry := self._monitor.listing().active(domain):
            job = self._virsh.job(entry)
            if job.direction in ("none", "in"):
                break
            if job.direction == "out":
                answered = time.monotonic()
                copy.note(answered, job)
                self._progress(work.resource, job.progress, copy.ends_in)
                if abort or work.resource in self._cut_short:
                    self._virsh.run(["domjobabort", entry.uuid])
            elif time.monotonic() - answered > _ABORTING:
                raise Unreachable(f"libvirt does not say whether {printable(domain)} is migrating")
            time.sleep(_PAUSE)
        listing = self._monitor.listing()
        found, entry = self._monitor.find(domain, listing), listing.entries.get(domain)
        handle = entry.uuid if entry else uuid_in(work.spec.xml)
        try:
            self._writer.finish_leaving(handle, migrated or found.cause == "migrated")
        except Rejected as error:
            self._rejections[handle] = str(error)
        return found


def _command(work: Work, entry: Entry) -> list[str]:
    command = ["migrate", "--live", "--p2p", "--abort-on-error", "--auto-converge"]
    command += [
        f"--domain={entry.uuid}",
        f"--desturi={work.uri or f'qemu+ssh://{work.peer}/system'}",
    ]
    if work.address:
        address = f"[{work.address}]" if ":" in work.address else work.address
        command.append(f"--migrateuri=tcp://{address}")
    if work.bandwidth:
        command.append(f"--bandwidth={work.bandwidth}")
    return command + ["--persistent"] * entry.persistent + ["--unsafe"] * work.unsafe
