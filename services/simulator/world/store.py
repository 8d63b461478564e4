"""The controller's `Store` on the simulated Redis. It must behave as `RedisStore` does."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from reberth.events.chain import Head, Snapshot
from reberth.events.jobs import Job
from reberth.events.load import HostLoad
from reberth.events.orders import ToAgent
from reberth.events.redis.server import Unavailable
from reberth.events.reports import Report
from reberth.events.views import Publication, Vitals
from reberth.services.controller.runtime.store import (
    LEASE,
    Batch,
    Deposed,
    ElectionResult,
    Mail,
    Posted,
)
from reberth.services.controller.turn import FromInbox, Heard, SentEarlier
from reberth.services.simulator.world.clock import Clock, FaultTiming, WriteFault
from reberth.services.simulator.world.server import Server

_LOG_PAGE = 2000
_PAGE = 256  # Of each stream, in one read.
_REPORTS_KEPT = 30.0
_LONGEST_BEHIND = 5.0


class MemoryStore:
    def __init__(
        self,
        server: Server,
        clock: Clock,
        timing: FaultTiming,
        interrupt: Callable[[WriteFault, float], None],
    ) -> None:
        """`interrupt` pauses or kills the calling process in the middle of a step."""
        self.connected = True
        self._server, self._clock, self._timing, self._interrupt = server, clock, timing, interrupt
        self._unread: list[tuple[Heard | SentEarlier, float]] = []  # With when each arrived.
        self._last_command = self._last_note = 0
        self._behind_since: float | None = None

    def receive(self, host: str, report: Report) -> None:
        """Keep a report for `read`."""
        self._unread.append((Heard(host, report), self._clock.now))

    def claim(self, name: str, token: str, own: str | None) -> ElectionResult:
        self._reach()
        data, now = self._server.data, self._clock.now
        previous = data.token
        granted = previous == own or now >= data.lease_until
        if granted:
            data.token, data.lease_until = token, now + LEASE
        else:
            data.standby = (name, now + LEASE)
        return ElectionResult(granted, self._server.run_id, previous)

    def release(self, token: str) -> None:
        self._reach()
        if self._server.data.token == token:
            self._server.data.lease_until = self._clock.now

    def head(self) -> Head:
        self._reach()
        return self._server.data.head

    def entries(self, after: int) -> list[bytes]:
        self._reach()
        return self._server.data.log[after : after + _LOG_PAGE]

    def snapshot(self) -> Snapshot | None:
        self._reach()
        return self._server.data.snapshot

    def base(self) -> Snapshot | None:
        """The simulated log is never archived."""
        self._reach()
        return None

    def lost(self, head: Head, evidence: str | None) -> str | None:
        """Nobody restores a simulated pool, so the reason need not be kept for others."""
        self._reach()
        return evidence

    def published(self) -> Head:
        self._reach()
        return self._server.data.published

    def problems(self) -> tuple[str, ...]:
        self._reach()
        return ()

    def nearly_full(self, already: bool) -> int | None:
        """The simulated server has no limit."""
        self._reach()
        return None

    def listen(self, hosts: Collection[str]) -> None:
        self._reach()
        last = self._server.data.last_reports
        earlier = (SentEarlier(host, last[host]) for host in hosts if host in last)
        self._unread = [(each, self._clock.now) for each in earlier]
        self._last_command = self._last_note = 0
        self._behind_since = None

    def read(self, hosts: Collection[str]) -> Mail:
        self._reach()
        data, now = self._server.data, self._clock.now
        standby = data.standby[0] if data.standby and now < data.standby[1] else None
        mail = Mail(self._server.run_id, data.token, standby, reports=self._take_reports())
        for ref in _page(data.notes, self._last_note):
            mail.notes.append((str(ref), data.notes[ref]))
            self._last_note = ref
        for ref in _page(data.commands, self._last_command):
            command, at = data.commands[ref]
            answered = command.id in data.outcomes
            mail.commands.append(Posted(str(ref), None if answered else command, now - at))
            self._last_command = ref
        if max(len(mail.notes), len(mail.commands)) < _PAGE:
            self._behind_since = None
        elif self._behind_since is None:
            self._behind_since = now
        mail.caught_up = self._behind_since is None or now - self._behind_since > _LONGEST_BEHIND
        return mail

    def _take_reports(self) -> list[FromInbox]:
        """A page of each host's reports, without those that have waited too long."""
        oldest = self._clock.now - _REPORTS_KEPT
        waiting, self._unread = self._unread, []
        if len(waiting) <= _PAGE:
            return [heard for heard, at in waiting if at >= oldest]
        taken: list[FromInbox] = []
        counts = Counter[str]()
        for heard, at in waiting:
            if at < oldest:
                continue
            counts[heard.host] += 1
            if counts[heard.host] <= _PAGE:
                taken.append(heard)
            else:
                self._unread.append((heard, at))
        return taken

    def commit(self, token: str, batch: Batch) -> None:
        def write() -> None:
            self.check_writer(token, batch.expected)
            self._server.commit(batch)

        self._write(write)

    def publish(self, token: str, publication: Publication, head: Head) -> None:
        def write() -> None:
            self.check_writer(token)
            self._server.data.publish(publication, head)

        self._write(write)

    def announce(self, token: str, vitals: Vitals, loads: Mapping[str, HostLoad]) -> None:
        self._reach()
        self.check_writer(token)
        self._server.data.vitals, self._server.data.lease_until = vitals, self._clock.now + LEASE
        self._server.data.load = self._server.data.load | dict(loads)

    def last_led(self) -> float | None:
        self._reach()
        vitals = self._server.data.vitals
        return vitals.at if vitals else None

    def save(self, token: str, snapshot: Snapshot) -> None:
        self._reach()
        self.check_writer(token)
        self._server.data.snapshot = snapshot

    def enqueue(self, jobs: Sequence[Job]) -> None:
        def write() -> None:
            for job in jobs:
                self._server.enqueue(job)

        self._write(write)

    def send(self, notices: Sequence[tuple[str, ToAgent]]) -> None:
        def write() -> None:
            for host, notice in notices:
                self._server.send(host, notice)

        self._write(write)

    def check_writer(self, token: str, expected: Head | None = None) -> None:
        data = self._server.data
        if data.token != token or expected not in (None, data.head):
            raise Deposed

    def _reach(self) -> None:
        if not (self.connected and self._server.up):
            raise Unavailable("redis-unreachable", "Redis does not answer")

    def _write(self, write: Callable[[], None]) -> None:
        """The writes of a turn are where a fault does most harm, so faults are injected here."""
        fault, seconds = self._timing.write_fault() or (None, 0.0)
        if fault in ("pause", "death"):
            self._interrupt(fault, seconds)
        self._reach()
        if fault == "late":
            self._clock.after(seconds, lambda: self._land(write))
        elif fault != "refused":
            write()
        if fault in ("refused", "unconfirmed", "late"):
            raise Unavailable("redis-unreachable", "Redis did not answer in time")

    def _land(self, write: Callable[[], None]) -> None:
        if self._server.up:
            with suppress(Deposed):
                write()


def _page(refs: Iterable[int], after: int) -> list[int]:
    return list(islice((ref for ref in refs if ref > after), _PAGE)) if refs else []
