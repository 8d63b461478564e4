"""What libvirt's listing means for us, with one listing shared by all who ask at once."""

import threading
import time
from collections.abc import Callable
from math import inf
from pathlib import Path

from reberth.services.agent.drivers.base import Notice, Unreachable
from reberth.services.agent.drivers.libvirt.events import EventListener
from reberth.services.agent.drivers.libvirt.guest_agent import GuestAgents
from reberth.services.agent.drivers.libvirt.virsh import (
    MIGRATING,
    PAUSED,
    STARTING,
    Entry,
    Listing,
    Virsh,
)
from reberth.services.agent.drivers.sessions import file_of
from reberth.services.agent.tasks import RUNNING, VANISHED, Finding

POLL = 3.0  # Events are lost whenever libvirtd restarts, so look as well as listen.
_GLANCE = 0.1  # Between looks at `stamp`.
_EVENT_LAG = 5.0  # How long to wait to learn why a domain that we saw running is gone.
_RELAPSE = 2.0  # A guest that is resumed on a disk that is still full pauses again within this.
_CRASHED = 6
_BY_USER, _BY_DISK_ERROR = (PAUSED, 1), (PAUSED, 5)
_TROUBLES = {
    (PAUSED, 0): "it is paused, for no known reason",
    (PAUSED, 6): "it is paused by its own watchdog",
    (PAUSED, 10): "the guest panicked",
    (PAUSED, 13): "it is paused after a failed post-copy migration",
    (PAUSED, 14): "it is paused after an error in libvirt",
}
_INCOMING = Finding("incoming")
_PAUSED = Finding("running", paused=True)


class DomainMonitor:
    def __init__(
        self, virsh: Virsh, folder: Path, notice: Notice, stamp: Callable[[], object]
    ) -> None:
        """`stamp` is cheap, and changes when a domain does."""
        self._stamp = stamp
        self._virsh, self._folder, self._notice = virsh, folder, notice
        self._lock = threading.Lock()
        self._latest: Listing | str = "libvirt has not been asked"
        self._begun = self._ended = self._stirred = -inf
        self._ran_here: set[str] = set()
        self._resumed_at: dict[str, float] = {}
        self._closed = threading.Event()
        self.guest_agents = GuestAgents(virsh, folder)
        self.listener = EventListener(virsh, self.stir, self.guest_agents.forget)
        threading.Thread(target=self._poll, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.listener.close()

    def stir(self) -> None:
        self._stirred = time.monotonic()
        self._notice("libvirt", None)

    def _poll(self) -> None:
        stamp, due = self._stamp(), time.monotonic() + POLL
        while not self._closed.wait(_GLANCE):
            before, stamp = stamp, self._stamp()
            if stamp != before or time.monotonic() >= due:
                due = time.monotonic() + POLL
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
        if alarm := self.listener.alarm(domain):
            return Finding("failed", message=alarm.message)
        if domain not in self._ran_here:
            self._ran_here.add(domain)
            self.unfinished_start(domain).unlink(missing_ok=True)
        just_resumed = time.monotonic() - self._resumed_at.get(domain, -inf) < _RELAPSE
        return _PAUSED if status == _BY_DISK_ERROR or just_resumed else RUNNING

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

    def find_all(self, listing: Listing, expected: tuple[str, ...]) -> dict[str, Finding]:
        """Of the active domains, and of the `expected` ones that are gone."""
        names = {name for name, entry in listing.entries.items() if entry.active}.union(expected)
        self._ran_here &= names
        findings = {name: self.find(name, listing) for name in sorted(names)}
        for name, found in findings.items():
            if found.state == "failed":
                self.listener.reported(name, found.message)
        return findings

    def monitor(self, domain: str, live_xml: Callable[[str], str]) -> Finding:
        """A probe that also asks qemu-ga. `live_xml` takes a UUID."""
        found, entry = self.probe(domain, POLL), self.listing(POLL).active(domain)
        if found != RUNNING or entry is None:
            return found
        silence = self.guest_agents.silence(domain, entry, live_xml(entry.uuid))
        return Finding("running", silence=silence)

    def resume(self, domain: str, entry: Entry) -> None:
        """QEMU tries the failed write again, and pauses again if there is still no room."""
        now = time.monotonic()
        due = now - self._resumed_at.get(domain, -inf) >= POLL + _RELAPSE
        if (entry.state, entry.reason) == _BY_DISK_ERROR and due:
            self._resumed_at[domain] = now
            command = ["resume", entry.uuid]
            threading.Thread(target=self._virsh.run, args=[command], daemon=True).start()
