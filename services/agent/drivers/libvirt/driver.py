"""Starting, stopping and migrating domains. What we start is transient: a reboot leaves nothing."""

import threading
import time
import uuid

from reberth.events.errors import BadInput
from reberth.events.words import duration, printable
from reberth.services.agent.charge import domain_of
from reberth.services.agent.drivers.base import Notice, Progress, Unreachable
from reberth.services.agent.drivers.errands import Errands
from reberth.services.agent.drivers.libvirt.lookout import POLL, Lookout
from reberth.services.agent.drivers.libvirt.virsh import ENV, PAUSED, Entry, Virsh, complaint
from reberth.services.agent.tasks import RUNNING, STOPPED, Finding, Look, Sight, Work
from reberth.services.poolfile.domains import describe

_DESTROYING = 30.0  # libvirt gives a frozen QEMU ten seconds before SIGKILL.
_ASK_AGAIN = 3.0  # A guest that is still booting ignores its power button.
_ABORTING = 60.0
_PAUSE = 0.25


class Libvirt:
    def __init__(self, virsh: Virsh, errands: Errands, notice: Notice, progress: Progress) -> None:
        self._virsh, self._errands, self._progress = virsh, errands, progress
        self._lookout = Lookout(virsh, errands.folder, notice)

    def close(self) -> None:
        self._lookout.close()

    def look(self, look: Look) -> Sight:
        return self._lookout.look(look)

    def work(self, work: Work) -> Finding:
        domain = domain_of(work.resource, work.spec)
        overdue = self._errands.outlast(work.resource)
        match work.op:
            case "start":
                return self._start(work, domain)
            case "stop":
                return self._stop(work, domain)
            case "migrate":
                return self._migrate(work, domain)
            case "watch":
                return self._settle(work, domain, abort=overdue)
        return self._lookout.probe(domain, POLL if work.op == "monitor" else 0)

    def _start(self, work: Work, domain: str) -> Finding:
        """Created paused, so that a request which libvirt carries out late runs no guest code."""
        lookout = self._lookout
        listing = lookout.listing()
        found, entry = lookout.find(domain, listing), listing.entries.get(domain)
        if found.state == "running":
            return found
        if found.state != "stopped":
            return Finding(found.state, "failed", found.message or "it is already on its way in")
        if work.spec.xml:
            try:
                xml, handle = _with_uuid(work.spec.xml, domain, entry)
            except BadInput as error:
                return Finding("stopped", "failed", error.message, "fatal")
            create = ["create", "--paused", "/proc/self/fd/0"]
        elif entry and "managed-save" not in listing.hazards.get(domain, ()):
            xml, handle, create = "", entry.uuid, ["start", "--paused", entry.uuid]
        else:
            lack = "a managed-save image" if entry else "no definition"
            return Finding("stopped", "failed", f"it has no `xml`, and {lack} here", "hard")
        lookout.listener.reset(domain)
        lookout.forget_definition(domain)
        lookout.unfinished_start(domain).touch()
        argv, timeout = self._virsh.argv(create, ["resume", handle]), work.spec.timeout("start")
        ran = self._errands.run(work.resource, argv, timeout, ENV, xml)
        if not ran.timed_out:
            lookout.unfinished_start(domain).unlink(missing_ok=True)
        state = lookout.probe(domain).state
        if ran.ok and state == "running":
            return RUNNING
        if ran.timed_out:
            return Finding("failed", "failed", f"it did not start in {duration(timeout)}")
        why = "it ended as soon as it had started" if ran.ok else complaint(ran)
        return Finding(state if state == "stopped" else "failed", "failed", why)

    def _stop(self, work: Work, domain: str) -> Finding:
        timeout = work.spec.timeout("stop")
        destroy_at, ask_at = time.monotonic() + timeout - min(_DESTROYING, timeout / 3), 0.0
        while entry := self._lookout.listing().active(domain):
            now = time.monotonic()
            hopeless = entry.state == PAUSED or self._lookout.probe(domain, age=POLL) != RUNNING
            if hopeless or now >= destroy_at:
                ran = self._virsh.run(["destroy", entry.uuid], timeout=_DESTROYING)
                if self._lookout.listing().active(domain):
                    return Finding("failed", "failed", complaint(ran))
                break
            if now >= ask_at:
                ask_at = now + _ASK_AGAIN
                self._virsh.run(["shutdown", entry.uuid], timeout=min(_ASK_AGAIN, destroy_at - now))
            self._lookout.listener.ending(domain, min(1.0, destroy_at - time.monotonic()))
            time.sleep(0.05)
        return STOPPED

    def _migrate(self, work: Work, domain: str) -> Finding:
        entry = self._lookout.listing().active(domain)
        if not entry:
            cause = self._lookout.probe(domain).cause
            return Finding("stopped", "failed", "it is not running here", cause=cause)
        command = ["migrate", "--live", "--p2p", "--abort-on-error", "--domain", entry.uuid]
        command += [f"--desturi={work.uri or f'qemu+ssh://{work.peer}/system'}"]
        argv = self._virsh.argv(command + ["--unsafe"] * work.unsafe)
        timeout, over, aborted = work.spec.timeout("migrate"), threading.Event(), threading.Event()
        escort = threading.Thread(target=self._escort, args=[work, entry, over, aborted])
        escort.daemon = True
        escort.start()
        try:
            ran = self._errands.run(work.resource, argv, timeout + _ABORTING, ENV)
        finally:
            over.set()
            escort.join()  # A late abort must not hit the next migration.
        found = self._settle(work, domain, abort=ran.timed_out)
        if found.state == "stopped" and (ran.ok or found.cause == "migrated"):
            return Finding("stopped", cause="migrated")
        why = f"it did not migrate in {duration(timeout)}" if aborted.is_set() else complaint(ran)
        return Finding(found.state, "failed", why, cause=found.cause)

    def _escort(
        self, work: Work, entry: Entry, over: threading.Event, aborted: threading.Event
    ) -> None:
        deadline = time.monotonic() + work.spec.timeout("migrate")
        while not over.wait(2 * _PAUSE):
            if time.monotonic() >= deadline:
                aborted.set()
                self._virsh.run(["domjobabort", entry.uuid])
            elif (job := self._virsh.job(entry)).direction == "out":
                self._progress(work.resource, job.progress)

    def _settle(self, work: Work, domain: str, abort: bool) -> Finding:
        """Answer only once no migration leaves from here. A job outlives the client that asked."""
        answered = time.monotonic()
        while entry := self._lookout.listing().active(domain):
            job = self._virsh.job(entry)
            if job.direction in ("none", "in"):
                break
            if job.direction == "out":
                answered = time.monotonic()
                self._progress(work.resource, job.progress)
                if abort:
                    self._virsh.run(["domjobabort", entry.uuid])
            elif time.monotonic() - answered > _ABORTING:
                raise Unreachable(f"libvirt does not say whether {printable(domain)} is migrating")
            time.sleep(_PAUSE)
        return self._lookout.probe(domain)


def _with_uuid(xml: str, domain: str, defined: Entry | None) -> tuple[str, str]:
    described = describe.__wrapped__(xml)
    if described.name != domain:
        raise BadInput("bad-xml", f"its XML defines {described.name}, not {printable(domain)}")
    if described.uuid:
        return xml, str(uuid.UUID(described.uuid)) if len(described.uuid) == 32 else domain
    handle = defined.uuid if defined else str(uuid.uuid4())
    body, end, rest = xml.rpartition("</domain")
    return f"{body}<uuid>{handle}</uuid>{end}{rest}", handle
