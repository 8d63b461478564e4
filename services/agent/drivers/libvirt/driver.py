"""Starting and stopping domains, and looking at them."""

import threading
import time
import uuid
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.errors import BadInput
from reberth.events.orders import CutShort, Define, DisableAutostart, EnableAutostart, Inspection
from reberth.events.reports import Domain
from reberth.events.support.text import duration, printable
from reberth.services.agent.drivers.base import Notice, Progress
from reberth.services.agent.drivers.libvirt import images, inspection, processes
from reberth.services.agent.drivers.libvirt.datastores import volume_path
from reberth.services.agent.drivers.libvirt.disk_storage import DiskStorage
from reberth.services.agent.drivers.libvirt.firmware import Copier, Unsafe, guest_state_of
from reberth.services.agent.drivers.libvirt.gate import Gate
from reberth.services.agent.drivers.libvirt.migration import Migrator
from reberth.services.agent.drivers.libvirt.monitor import POLL, DomainMonitor
from reberth.services.agent.drivers.libvirt.reader import Reader
from reberth.services.agent.drivers.libvirt.records import Records
from reberth.services.agent.drivers.libvirt.virsh import (
    ENV,
    PAUSED,
    STDIN,
    Entry,
    Listing,
    Virsh,
    complaint,
)
from reberth.services.agent.drivers.libvirt.writer import Rejected, Writer
from reberth.services.agent.drivers.tracked_commands import TrackedCommands
from reberth.services.agent.launching import choose_boot
from reberth.services.agent.options import AgentOptions
from reberth.services.agent.tasks import (
    RUNNING,
    STOPPED,
    Chore,
    DriverListing,
    Finding,
    InspectionResult,
    Look,
    ProcessListing,
    Reading,
    Work,
)
from reberth.services.domains import disks
from reberth.services.domains.description import describe
from reberth.services.domains.identity import Identity, domain_among, uuid_in, with_uuid

_DESTROYING = 30.0  # libvirt gives a frozen QEMU ten seconds before SIGKILL.
_ASK_AGAIN = 3.0  # A guest that is still booting ignores its power button.
_LAST_COPY = 1.0


class _Undefined(Exception):
    pass


class _Defined(NamedTuple):
    name: str
    uuid: str
    checked: str  # XML with the disks that it will boot.
    xml: str = ""  # To boot from, if not from the definition.


class Libvirt:
    def __init__(
        self, options: AgentOptions, commands: TrackedCommands, notice: Notice, progress: Progress
    ) -> None:
        self._host, self._commands = options.host, commands
        self._virsh, records = Virsh(options.libvirt_uri), Records(options.state_dir)
        self._gate = Gate(options)
        self._reader = Reader(self._virsh, records, options.uses_system_libvirt)
        self._writer = Writer(self._virsh, self._reader, records)
        self._monitor = DomainMonitor(
            self._virsh, commands.folder, notice, self._reader.folders_stamp
        )
        self._copier = Copier(options.host, options.state_dir, self._monitor.stir)
        self._disk_storage = DiskStorage(partial(volume_path, self._virsh), self._monitor.stir)
        self._defining = defaultdict[str, threading.Lock](threading.Lock)  # By resource.
        self._rejections: dict[str, str] = {}  # By UUID.
        self._cut_short: set[str] = set()  # The resources whose order is to end now.
        self._migrator = Migrator(
            self._virsh,
            self._monitor,
            self._writer,
            commands,
            progress,
            self._rejections,
            self._cut_short,
        )

    def close(self) -> None:
        self._monitor.close()
        self._copier.close()
        self._gate.close()

    def look(self, look: Look) -> DriverListing:
        listing = self._monitor.listing()
        findings = self._monitor.find_all(listing, look.expected)
        readings = self._reader.all(listing)
        self._tend(look, listing, findings)
        domains = {
            name: _domain(entry, readings.get(entry.uuid), findings[name])
            for name, entry in listing.entries.items()
            if entry.active and findings[name].state != "stopped"
        }
        for handle, problem in (self._copier.problems | self._rejections).items():
            if reading := readings.get(handle):
                readings[handle] = replace(
                    reading, summary=replace(reading.summary, problem=problem)
                )
        for handle, reading in readings.items() if look.storage else ():
            if live := self._reader.dump(handle).live:
                storage = self._disk_storage.of(live, look.storage)
                readings[handle] = replace(
                    reading, summary=replace(reading.summary, storage=storage)
                )
        unusual = {name: found for name, found in findings.items() if found != RUNNING}
        return DriverListing(
            None, domains, unusual, listing.hazards, readings, self._gate.why_missing()
        )

    def list_processes(self) -> ProcessListing:
        """With no gate, a hung libvirtd may hold a start that nothing shows and nothing stops."""
        return ProcessListing(None if self._gate.why_missing() else processes.guests())

    def _tend(self, look: Look, listing: Listing, findings: dict[str, Finding]) -> None:
        """Copy the protected guests' NVRAM and TPM state, and resume those that a disk paused."""
        running, shut_off = {}, {}
        for name, entry in listing.entries.items():
            if entry.uuid not in look.protection.uuids:
                continue
            dump = self._reader.dump(entry.uuid)
            if xml := dump.live or dump.persistent:
                state = guest_state_of(xml, look.protection.guest_state)
                if state.parts and not entry.active:
                    shut_off[entry.uuid] = state
                elif state.parts and findings[name].state == "running":
                    running[entry.uuid] = state
            if entry.active:
                self._monitor.resume(name, entry)
        self._copier.follow(running, shut_off, _LAST_COPY)

    def inspect(self, question: Inspection) -> InspectionResult:
        return inspection.answer(self._virsh, self._reader, question)

    def carry_out(self, chore: Chore) -> None:
        if isinstance(chore, DisableAutostart):
            self._virsh.disable_autostart(chore.domains)
        elif isinstance(chore, EnableAutostart):
            self._virsh.ask([["autostart", chore.uuid]])
        elif isinstance(chore, CutShort):
            self._cut_short.add(chore.resource)
        elif (lock := self._defining[chore.resource]).acquire(blocking=False):
            try:
                self._adopt(chore) if isinstance(chore, Define) else self._writer.discard(chore)
                self._rejections.pop(chore.uuid, None)
            except (Rejected, BadInput, OSError) as error:
                self._rejections[chore.uuid] = str(error)
            finally:
                lock.release()

    def _adopt(self, chore: Define) -> None:
        self._writer.adopt(chore)
        dump = self._reader.dump(chore.uuid)
        if dump.persistent and not dump.live:  # The copier cannot tell it from a leftover.
            state = guest_state_of(dump.persistent, chore.guest_state)
            if state.parts and (state.stamp() or not (state.copy and state.copy.exists())):
                state.save(self._host)

    def work(self, work: Work) -> Finding:
        self._cut_short.discard(work.resource)
        overdue = self._commands.outlast(work.resource)
        age = POLL if work.op == "monitor" else 0
        domain = self._name_of(work, self._monitor.listing(age))
        if work.op == "monitor" and work.spec.guest_agent:
            return self._monitor.monitor(domain, lambda handle: self._reader.dump(handle).live)
        if work.op in ("monitor", "probe"):
            return self._monitor.probe(domain, age)
        if work.op == "stop":
            return self._stop(work, domain)
        with self._defining[work.resource]:
            if work.op == "start":
                return self._start(work, domain)
            if work.op == "migrate":
                return self._migrator.migrate(work, domain)
            return self._migrator.settle(work, domain, abort=overdue)

    def _name_of(self, work: Work, listing: Listing) -> str:
        known = {name: Identity(entry.uuid) for name, entry in listing.entries.items()}
        name = work.spec.domain or work.resource
        if (entry := listing.entries.get(name)) and uuid_in(work.spec.xml) not in ("", entry.uuid):
            known[name] = Identity(entry.uuid, self._reader.afresh(name, entry).summary.disk)
        return domain_among(work.resource, work.spec, known)

    def _start(self, work: Work, domain: str) -> Finding:
        listing = self._monitor.listing()
        found = self._monitor.find(domain, listing)
        if found.state == "running":
            return found
        if found.state != "stopped":
            return Finding(found.state, "failed", found.message or "it is already on its way in")
        try:
            ready = self._prepare(work, domain, listing)
            with self._gate.admitting(ready.checked):
                return self._boot(work, ready.name, ready.uuid, ready.xml)
        except BadInput as error:
            return Finding("stopped", "failed", error.message, "fatal")
        except Unsafe as error:
            return Finding("stopped", "failed", printable(str(error)), "unsafe")
        except _Undefined:
            return Finding("stopped", "failed", "it has no `xml`, and no definition here", "hard")
        except (Rejected, OSError) as error:
            return Finding("stopped", "failed", printable(str(error)))

    def _prepare(self, work: Work, domain: str, listing: Listing) -> _Defined:
        launch, entry = work.launch, listing.entries.get(domain)
        if entry:
            self._writer.finish_leaving(entry.uuid, migrated=False)
        here = self._reader.afresh(domain, entry).definition.xml if entry else ""
        if not (boot := choose_boot(here, work.spec.xml, launch)):
            raise _Undefined
        xml = with_uuid(boot.xml, entry.uuid if entry else str(uuid.uuid4()))
        name, handle = describe.__wrapped__(xml).name, uuid_in(xml)
        booted = disks.with_disks(xml, boot.live_disks) if boot.live_disks else xml
        has_run = launch.last_host is not None
        if not launch.as_is and (why := images.why_outdated(booted, boot.live_disks, has_run)):
            raise Unsafe(why)
        guest_state_of(xml, launch.guest_state).restore(self._host, launch)
        if boot.define:
            self._writer.install(xml, launch.snapshots, (domain, entry) if entry else None)
        elif "managed-save" in listing.hazards.get(domain, ()):
            # Its disks may have moved on since, under a start that nobody lived to report.
            self._virsh.ask([["managedsave-remove", handle]])
        if not boot.live_disks:
            return _Defined(name, handle, booted)
        live = disks.with_disks(self._reader.dump(handle).persistent, boot.live_disks)
        return _Defined(name, handle, booted, live)

    def _boot(self, work: Work, domain: str, handle: str, xml: str) -> Finding:
        """Paused at first, so that a request which libvirt carries out late runs no guest code."""
        monitor = self._monitor
        monitor.listener.reset(domain)
        monitor.unfinished_start(domain).touch()
        begin = ["create", "--paused", STDIN] if xml else ["start", "--paused", handle]
        argv, timeout = self._virsh.argv(begin, ["resume", handle]), work.spec.timeout("start")
        ran = self._commands.run(work.resource, argv, timeout, ENV, xml)
        if not ran.timed_out:
            monitor.unfinished_start(domain).unlink(missing_ok=True)
        found = monitor.probe(domain)
        if ran.ok and found.state == "running":
            return found
        if ran.timed_out:
            return Finding("failed", "failed", f"it did not start in {duration(timeout)}")
        why = "it ended as soon as it had started" if ran.ok else complaint(ran)
        return Finding("stopped" if found.state == "stopped" else "failed", "failed", why)

    def _stop(self, work: Work, domain: str) -> Finding:
        timeout = work.spec.timeout("stop")
        self._reader.all(self._monitor.listing())  # Its live disks end with it.
        destroy_at, ask_at = time.monotonic() + timeout - min(_DESTROYING, timeout / 3), 0.0
        while entry := self._monitor.listing().active(domain):
            now = time.monotonic()
            hopeless = entry.state == PAUSED or self._monitor.probe(domain, age=POLL) != RUNNING
            hopeless |= self._monitor.guest_agents.has_long_been_silent(domain)
            if hopeless or now >= destroy_at or work.resource in self._cut_short:
                ran = self._virsh.run(["destroy", entry.uuid], timeout=_DESTROYING)
                if self._monitor.listing().active(domain):
                    return Finding("failed", "failed", complaint(ran))
                break
            if now >= ask_at:
                ask_at = now + _ASK_AGAIN
                self._virsh.run(["shutdown", entry.uuid], timeout=min(_ASK_AGAIN, destroy_at - now))
            self._monitor.listener.ending(domain, min(1.0, destroy_at - time.monotonic()))
            time.sleep(0.05)
        return STOPPED


def _domain(entry: Entry, reading: Reading | None, found: Finding) -> Domain:
    incoming = found.state == "incoming"
    if reading is None:
        return Domain(0, 0, incoming, entry.uuid)
    summary = reading.summary
    return Domain(summary.memory, summary.cpus, incoming, entry.uuid, summary.disk)
