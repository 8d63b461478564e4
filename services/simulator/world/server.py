"""Simulate Redis in memory: its data, its blocked readers, restarts and failovers."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Protocol, TypeVar

from msgspec.structs import replace

from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.commands import Command, Outcome
from reberth.events.jobs import Job, Note
from reberth.events.load import HostLoad
from reberth.events.orders import Order, ToAgent
from reberth.events.reports import Heartbeat, Report
from reberth.events.views import Message, Publication, Target, Vitals
from reberth.services.controller.runtime.store import Batch
from reberth.services.simulator.world.clock import Clock, FaultTiming

K = TypeVar("K")
V = TypeVar("V")

_IDS_KEPT = 25 * 3600.0
_JOBS_KEPT = 600.0


@dataclass
class Data:
    """The server's contents, copied for a lagging replica. No value is changed in place."""

    log: list[bytes] = field(default_factory=list)
    head: Head = GENESIS
    snapshot: Snapshot | None = None
    token: str | None = None
    lease_until: float = -math.inf
    standby: tuple[str, float] | None = None  # Its name, and until when that is remembered.
    commands: dict[int, tuple[Command, float]] = field(default_factory=dict)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    ids_until: dict[str, float] = field(default_factory=dict)  # When each is forgotten.
    notes: dict[int, Note] = field(default_factory=dict)
    last_reports: dict[str, Report] = field(default_factory=dict)
    published: Head = GENESIS
    vitals: Vitals | None = None
    load: dict[str, HostLoad] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)
    orders: dict[tuple[int, str], Order] = field(default_factory=dict)
    outbox: dict[int, Message] = field(default_factory=dict)
    jobs: deque[tuple[Job, float]] = field(default_factory=deque)  # With when each expires.

    def copy(self) -> "Data":
        return Data(**{name: copy.copy(value) for name, value in vars(self).items()})

    def orders_of(self, plan: int) -> list[Order]:
        orders = (order for (each, _), order in self.orders.items() if each == plan)
        return sorted(orders, key=lambda order: order.position)

    def publish(self, change: Publication, head: Head) -> None:
        if change.whole:
            self.load = {}
            self.targets, self.orders, self.outbox = {}, {}, {}
        self.published = head
        _update(self.targets, change.targets)
        _update(self.outbox, change.outbox)
        for plan, orders in change.orders.items():
            _update(self.orders, {(plan, key): order for key, order in orders.items()})


class Reader(Protocol):
    """A controller that waits for reports, commands and notes."""

    def hear(self, host: str, report: Report) -> None: ...

    def wake(self) -> None: ...


class Observer(Protocol):
    def appended(self, entries: Iterable[bytes]) -> None: ...

    def rewound(self, log: list[bytes]) -> None: ...


class Server:
    def __init__(self, clock: Clock, timing: FaultTiming, observer: Observer) -> None:
        self.data = Data()
        self.up = True
        self.run_id = "redis-1"
        self.heard_at: dict[str, float] = {}
        self.readers: list[Reader] = []
        self.agents: dict[str, Callable[[ToAgent], None]] = {}
        self.on_job: Callable[[], None] = lambda: None
        self._clock, self._timing, self._observer = clock, timing, observer
        self._replica: Data | None = None
        self._runs, self._refs = count(2), count(1)

    def stop(self) -> None:
        self.up = False

    def start(self, restarted: bool = True) -> None:
        """Not `restarted`: it was only frozen."""
        self.up = True
        if restarted:
            self.run_id = f"redis-{next(self._runs)}"
        self.on_job()

    def stall_replica(self) -> None:
        self._replica = self.data.copy()

    def fail_over(self) -> None:
        """Whatever was written since the replica stalled is lost."""
        if self._replica:
            self.data, self._replica = self._replica, None
            self._observer.rewound(self.data.log)
        self.start()

    def commit(self, batch: Batch) -> None:
        data = self.data
        data.log += batch.entries
        data.head = batch.head
        data.outcomes |= {outcome.id: outcome for outcome in batch.outcomes}
        data.ids_until |= {outcome.id: self._clock.now + _IDS_KEPT for outcome in batch.outcomes}
        _update(data.commands, dict.fromkeys(map(int, batch.commands)))
        _update(data.notes, dict.fromkeys(map(int, batch.notes)))
        self._observer.appended(batch.entries)

    def post(self, command: Command) -> None:
        """As `Client.post` does, drop a command whose id is still remembered."""
        data, now, ref = self.data, self._clock.now, next(self._refs)
        if not command.id:
            command = replace(command, id=f"unnamed-{ref}")
        if now < data.ids_until.get(command.id, -math.inf):
            return
        data.outcomes.pop(command.id, None)
        data.ids_until[command.id] = now + _IDS_KEPT
        data.commands[ref] = (command, now)
        self._wake_readers()

    def note(self, note: Note) -> None:
        self.data.notes[next(self._refs)] = note
        self._wake_readers()

    def report(self, host: str, report: Report) -> None:
        if self.up:
            self.data.last_reports[host] = report
            if type(report) is Heartbeat:  # Any other may be a late copy.
                self.heard_at[host] = self._clock.now
            for reader in self.readers:
                reader.hear(host, report)

    def send(self, host: str, message: ToAgent) -> None:
        for delay in self._timing.arrivals("order"):
            self._clock.after(delay, partial(self._deliver, host, message))

    def enqueue(self, job: Job) -> None:
        for delay in self._timing.arrivals("job"):
            self._clock.after(delay, partial(self._queue, job))

    def take_job(self) -> Job | None:
        """The oldest job that has not expired while it waited for a worker."""
        while self.data.jobs:
            job, expires = self.data.jobs.popleft()
            if self._clock.now < expires:
                return job
        return None

    def _deliver(self, host: str, message: ToAgent) -> None:
        if receive := self.agents.get(host):
            receive(message)

    def _queue(self, job: Job) -> None:
        self.data.jobs.append((job, self._clock.now + _JOBS_KEPT))
        self.on_job()

    def _wake_readers(self) -> None:
        for reader in self.readers:
            reader.wake()


def _update(table: dict[K, V], changes: Mapping[K, V | None]) -> None:
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
