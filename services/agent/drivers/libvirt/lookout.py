"""What libvirt's listing means for us, with one listing shared by all who ask at once."""

import hashlib
import re
import threading
import time
from contextlib import suppress
from math import inf
from pathlib import Path

import msgspec

from reberth.events.reports import Domain
from reberth.services.agent.drivers.base import Notice, Unreachable
from reberth.services.agent.drivers.libvirt.listener import Listener
from reberth.services.agent.drivers.libvirt.virsh import (
    MIGRATING,
    PAUSED,
    STARTING,
    Entry,
    Listing,
    Virsh,
)
from reberth.services.agent.drivers.sessions import file_of
from reberth.services.agent.tasks import RUNNING, VANISHED, Definition, Finding, Look, Sight
from reberth.services.poolfile.domains import describe

POLL = 3.0  # Events are lost whenever libvirtd restarts, so look as well as listen.
_REREAD = 60.0  # Some changes to a domain send no event.
_EVENT_LAG = 5.0  # How long to wait to learn why a domain that we saw running is gone.
_CRASHED = 6
_BY_USER = (PAUSED, 1)
_TROUBLES = {
    (PAUSED, 0): "it is paused, for no known reason",
    (PAUSED, 5): "it is paused after a disk error",
    (PAUSED, 6): "it is paused by its own watchdog",
    (PAUSED, 10): "the guest panicked",
    (PAUSED, 13): "it is paused after a failed post-copy migration",
    (PAUSED, 14): "it is paused after an error in libvirt",
}
_INCOMING = Finding("incoming")


class Lookout:
    def __init__(self, virsh: Virsh, folder: Path, notice: Notice) -> None:
        self._virsh, self._folder, self._notice = virsh, folder, notice
        self._lock = threading.Lock()
        self._latest: Listing | str = "libvirt has not been asked"
        self._begun = self._ended = self._stirred = self._reread = -inf
        self._ran_here: set[str] = set()
        self._sizes: dict[str, tuple[int, int]] = {}  # By UUID.
        self._digests = _load(folder / "definitions.json")
        self._closed = threading.Event()
        self.listener = Listener(virsh, self.stir)
        threading.Thread(target=self._poll, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.listener.close()

    def stir(self) -> None:
        self._stirred = time.monotonic()
        self._notice("libvirt", None)

    def _poll(self) -> None:
        while not self._closed.wait(POLL):
            self._notice("libvirt", None)

    def listing(self, age: float = 0) -> Listing:
        """One that began at most `age` ago, and after the latest event."""
        asked = time.monotonic()
        oldest = max(asked - age, self._stirred)
        with self._lock:
            just_failed = isinstance(self._latest, str) and self._ended >= asked
            if not just_failed and (self._begun < oldest or isinstance(self._latest, str)):
                self._begun = time.monotonic()
                try:
                    self._latest = self._virsh.listing()
                except Unreachable as error:
                    self._latest = str(error)
                self._ended = time.monotonic()
            if isinstance(self._latest, str):
                raise Unreachable(self._latest)
            return self._latest

    def unfinished_start(self, domain: str) -> Path:
        return file_of(self._folder, domain, "starting")

    def find(self, domain: str, listing: Listing) -> Finding:
        if not (entry := listing.active(domain)):
            lag = listing.at + _EVENT_LAG - time.monotonic() if domain in self._ran_here else 0
            ending = self.listener.ending(domain, lag)
            self._ran_here.discard(domain)
            return ending or VANISHED
        status = (entry.state, entry.reason)
        if status == STARTING:
            return _INCOMING
        if status == MIGRATING:
            return self._in_migration(domain, entry)
        if status == _BY_USER and self.unfinished_start(domain).exists():
            return Finding("failed", message="a start that was cut short left it paused")
        if entry.state == _CRASHED or status in _TROUBLES:
            return Finding("failed", message=_TROUBLES.get(status, "the guest panicked"))
        if domain not in self._ran_here:
            self._ran_here.add(domain)
            self.unfinished_start(domain).unlink(missing_ok=True)
        return RUNNING

    def probe(self, domain: str, age: float = 0) -> Finding:
        listing = self.listing(age)
        if age and not listing.active(domain):
            listing = self.listing()
        return self.find(domain, listing)

    def _in_migration(self, domain: str, entry: Entry) -> Finding:
        """Both ends are paused for the same reason, and so is a source that never resumed."""
        direction = self._virsh.job(entry, timeout=2).direction
        if direction == "none":
            listing = self.listing()  # The job may have ended well a moment ago.
            if listing.entries.get(domain) != entry:
                return self.find(domain, listing)
            if self._virsh.job(entry, timeout=2).direction == "none":
                return Finding("failed", message="a failed migration left it paused")
        outgoing = direction == "out" or (direction != "in" and domain in self._ran_here)
        return RUNNING if outgoing else _INCOMING

    def look(self, look: Look) -> Sight:
        listing = self.listing()
        active = {name: entry for name, entry in listing.entries.items() if entry.active}
        self._ran_here &= {*active, *look.expected}
        gone = set(look.expected) - active.keys()
        findings = {name: self.find(name, listing) for name in (*active, *gone)}
        running = {name: active[name] for name in active if findings[name].state == "running"}
        redefined = self._reread_domains(active, running)
        domains = {
            name: Domain(*self._sizes.get(entry.uuid, (0, 0)), findings[name].state == "incoming")
            for name, entry in active.items()
            if findings[name].state != "stopped"
        }
        unusual = {name: found for name, found in findings.items() if found != RUNNING}
        return Sight(None, domains, unusual, listing.hazards, redefined)

    def forget_definition(self, domain: str) -> None:
        self._digests.pop(domain, None)

    def _reread_domains(
        self, active: dict[str, Entry], running: dict[str, Entry]
    ) -> dict[str, Definition]:
        """Keep the sizes up to date, and return the definitions that have changed."""
        everything = self.listener.redefined or time.monotonic() >= self._reread
        if everything:
            self.listener.redefined, self._reread = False, time.monotonic() + _REREAD
        sizes = {e.uuid: self._sizes[e.uuid] for e in active.values() if e.uuid in self._sizes}
        unsized = {name: e for name, e in active.items() if everything or e.uuid not in sizes}
        for name, xml in self._virsh.xml(unsized).items():
            sizes[active[name].uuid] = _size(xml)
        self._sizes = sizes
        before = {name: digest for name, digest in self._digests.copy().items() if name in active}
        unread = {name: e for name, e in running.items() if everything or name not in before}
        digests, changed = dict(before), {}
        for name, xml in self._virsh.definitions(unread).items():
            digests[name] = hashlib.sha256(xml.encode()).hexdigest()
            if before.get(name, digests[name]) != digests[name]:
                memory, cpus = map(max, _size(xml), sizes.get(active[name].uuid, (0, 0)))
                changed[name] = Definition(xml, memory, cpus)
        if digests != self._digests:
            self._digests = digests
            with suppress(OSError):  # It only serves to notice changes made while we are down.
                (self._folder / "definitions.json").write_bytes(msgspec.json.encode(digests))
        return changed


def _size(xml: str) -> tuple[int, int]:
    # Someone else's domain may have a name that a pool file would refuse.
    nameless = re.sub(r"<name>[^<]*</name>", "<name>any</name>", xml, count=1)
    described = describe.__wrapped__(nameless)  # Its cache would keep every XML that we ever saw.
    return described.memory, described.cpus


def _load(path: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError):
        return {}
