"""The controller's `Store` on the simulated Redis. It must behave as `RedisStore` does."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from reberth.events.chain import Head, Snapshot
from reberth.events.jobs import Job
from reberth.events.orders import ToAgent
from reberth.events.redis.server import Unavailable
from reberth.events.reports import Goodbye
from reberth.events.views import Publication, Vitals
from reberth.services.controller.runtime.store import (
    LEASE,
    Batch,
    Deposed,
    ElectionResult,
    Mail,
    Posted,
)
from reberth.services.controller.turn import Heard, Malformed
from reberth.services.simulator.world.clock import Clock, FaultTiming, WriteFault
from reberth.services.simulator.world.server import Server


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
        self.unread: list[Heard | Malformed] = []
        self._server, self._clock, self._timing, self._interrupt = server, clock, timing, interrupt
        self._cursor = 0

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
        return self._server.data.log[after : after + 2000]

    def snapshot(self) -> Snapshot | None:
        self._reach()
        return self._server.data.snapshot

    def published(self) -> Head:
        self._reach()
        return self._server.data.published

    def problems(self) -> tuple[str, ...]:
        self._reach()
        return ()

    def listen(self, hosts: Collection[str]) -> None:
        self._reach()
        last = self._server.data.last_reports
        self.unread = [Heard(host, last[host]) for host in hosts if type(last.get(host)) is Goodbye]
        self._cursor = 0

    def read(self, hosts: Collection[str]) -> Mail:
        self._reach()
        data, now, cursor = self._server.data, self._clock.now, self._cursor
        standby = data.standby[0] if data.standby and now < data.standby[1] else None
        mail = Mail(self._server.run_id, data.token, standby, reports=self.unread)
        self.unread = []
        if data.commands or data.notes:
            mail.notes = [(str(ref), note) for ref, note in data.notes.items() if ref > cursor]
            mail.commands = [
                Posted(str(ref), None if command.id in data.outcomes else command, now - at)
                for ref, (command, at) in data.commands.items()
                if ref > cursor
            ]
            self._cursor = max(cursor, *data.commands, *data.notes)
        return mail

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

    def announce(self, token: str, vitals: Vitals) -> None:
        self._reach()
        self.check_writer(token)
        self._server.data.vitals, self._server.data.lease_until = vitals, self._clock.now + LEASE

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
        fault, seconds = self._timing.mishap() or (None, 0.0)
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
