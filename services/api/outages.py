"""Incidents and availability. The log is read once, and after that only what is new."""

import threading
import time

from reberth.events import chain
from reberth.events.chain import GENESIS, Head
from reberth.events.redis.log import Log
from reberth.services.api.live_state import is_in
from reberth.services.audit import replay
from reberth.services.audit.availability import Availability, Uptimes
from reberth.services.audit.incidents import Incident, Recorder
from reberth.services.audit.sources import Page
from reberth.services.projector import snapshot
from reberth.services.projector.state import State


class _Reading:
    def __init__(self, log: Log) -> None:
        base = log.base_snapshot()
        self.base = self.head = base.head if base else GENESIS
        self.state = snapshot.decode(base.data) if base else State()
        self.recorder, self.uptimes = Recorder(), Uptimes(self.state)

    def take(self, entries: list[bytes]) -> None:
        for event in Page(entries).events():
            begun = self.recorder.see(event, self.state)
            replay.advance(self.state, [event])
            self.uptimes.see(event, self.state, begun)
        self.head = Head(self.state.position, chain.hash_of(entries[-1]))

    @property
    def now(self) -> float:
        return max(time.time(), self.state.at)


class Outages:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._reading: _Reading | None = None
        self._lock = threading.Lock()

    def incidents(self) -> list[Incident]:
        with self._lock:
            reading = self._current()
            return reading.recorder.incidents(reading.now)

    def availability(
        self, since: float, until: float, tenant: str | None, resource: str | None
    ) -> Availability:
        with self._lock:
            reading = self._current()
            return reading.uptimes.report(since, min(until, reading.now), tenant, resource)

    def _current(self) -> _Reading:
        """What was archived is forgotten, so that every server gives the same answer."""
        log, reading, self._reading = self._log, self._reading, None
        if reading is None or reading.base != log.base() or not is_in(log, reading.head):
            reading = _Reading(log)
        for entries in log.pages(reading.head.position, log.head().position):
            reading.take(entries)
        self._reading = reading
        return reading
