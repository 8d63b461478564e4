"""An agent's work on shared storage: its own beats, and the slots that it is asked to watch."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from reberth.events.orders import Inspection, SlotDuties
from reberth.events.slots import Assignment, Health, SlotFault, SlotReading, Watch
from reberth.events.spec import StorageSpec
from reberth.services.agent.slots import checks
from reberth.services.agent.slots.layout import Beat
from reberth.services.agent.slots.operations import (
    Content,
    ReadSlots,
    SlotOutcome,
    SlotTask,
    WriteBeat,
)
from reberth.services.agent.tasks import Task

_READS_PER_BEAT = 4
_HUNG_AFTER = 2  # Intervals.
HUNG = SlotFault("unreadable", "it does not answer")


@dataclass
class _Watched:
    """Each `since` is the end of the first read that showed it, so no span is overstated."""

    beat: Beat | None = None
    still_since: float = inf
    poisoned_since: float = inf
    advanced: bool = False
    reading: SlotReading | None = None


class Slots:
    """One write and one read at most are under way on each storage, however long they hang."""

    def __init__(self, identity: str, boot: int, assignment: Assignment) -> None:
        self.assignment = assignment
        self.stamp = (0, 0)
        self.poisoned = False
        self.wake = -inf
        self._identity, self._boot = identity, boot
        self._nonce = ""
        self._format: tuple[str, ...] = ()
        self._unproven: tuple[str, ...] = ()
        self._written: dict[str, Beat] = {}
        self._count = 0
        self._valid_until: dict[str, float] = {}
        self._faults: dict[str, SlotFault | None] = {}
        self._watches: tuple[Watch, ...] = ()
        self._watched: dict[tuple[str, str, int], _Watched] = {}
        self._under_way: dict[tuple[type[SlotTask], str], SlotTask] = {}
        self._due: dict[tuple[type[SlotTask], str], float] = {}

    @property
    def storage(self) -> tuple[StorageSpec, ...]:
        return tuple(self.assignment.storage.values())

    def valid_until(self, storage: str) -> float:
        return self._valid_until.get(storage, -inf)

    def has_disclaimed(self, storage: str) -> bool:
        """Its last beat there says so and read clean, and no other is on its way."""
        beat = self._written.get(storage)
        settled = (WriteBeat, storage) not in self._under_way and not self._faults.get(storage)
        return bool(beat and beat.health.disclaimed and settled and storage in self._valid_until)

    def take(self, duties: SlotDuties) -> None:
        if duties.stamp <= self.stamp:
            return
        old, new = self.assignment, duties.assignment
        for name in old.storage:
            if _place(old, name) != _place(new, name):
                self._valid_until.pop(name, None)
                self._faults.pop(name, None)
                self._written.pop(name, None)
                self._watched = {key: each for key, each in self._watched.items() if key[0] != name}
        self.assignment, self.stamp, self._unproven = new, duties.stamp, duties.unproven
        self._nonce, self._format, self._watches = duties.nonce, duties.format, duties.watches
        self._watched = {
            key: self._watched.get(key) or _Watched() for key in map(_key, self._watches)
        }
        self._due, self.wake = {}, -inf

    def hurry(self) -> None:
        """Write the next beats at once, as a finding waits to hear that the storage answers."""
        self._due = {key: due for key, due in self._due.items() if key[0] is not WriteBeat}
        self.wake = -inf

    def server_changed(self) -> None:
        """The log may have gone back, and its positions with it."""
        self.stamp = (0, 0)

    def advance(self, now: float, incarnation: int, health: Callable[[], Health]) -> list[Task]:
        own, tasks = self.assignment, list[SlotTask]()
        for name, spec in own.storage.items():
            where = name, spec, own.pool, now
            if not self.poisoned and self._is_due(WriteBeat, name, now, own.interval):
                self._count += 1
                count = incarnation, self._count
                beat = Beat(self._identity, self._boot, count, self._nonce, health())
                last = None if name in self._unproven else self._written.get(name)
                tasks.append(WriteBeat(*where, own.slot, beat, name in self._format, last))
            watches = tuple(each for each in self._watches if each.storage == name)
            if watches and self._is_due(ReadSlots, name, now, own.interval / _READS_PER_BEAT):
                tasks.append(ReadSlots(*where, watches))
        self._under_way |= {(type(task), task.storage): task for task in tasks}
        self.wake = min((due for due in self._due.values() if due > now), default=inf)
        return [*tasks]

    def _is_due(self, kind: type[SlotTask], storage: str, now: float, every: float) -> bool:
        if (kind, storage) in self._under_way or now < self._due.get((kind, storage), -inf):
            return False
        self._due[kind, storage] = now + every
        return True

    def finish(self, task: SlotTask, outcome: SlotOutcome, now: float) -> None:
        del self._under_way[type(task), task.storage]
        self.wake = min(self.wake, self._due.get((type(task), task.storage), now))
        self.poisoned |= outcome == "poisoned"
        own = self.assignment
        late = now - task.began > _HUNG_AFTER * own.interval
        if late or isinstance(outcome, SlotFault):  # Then their writes were held up too.
            for key, each in self._watched.items():
                if key[0] == task.storage:
                    each.still_since, each.reading = inf, None
        slot = task.slot if isinstance(task, WriteBeat) else own.slot
        if (task.pool, slot, task.spec) != _place(own, task.storage):
            return
        if isinstance(task, WriteBeat):
            self._faults[task.storage] = outcome if isinstance(outcome, SlotFault) else None
            if outcome == "clean":
                self._valid_until[task.storage] = task.began + own.validity
                self._written[task.storage] = task.beat
            return
        for number, watch in enumerate(task.watches):
            found = outcome[number] if isinstance(outcome, list) else outcome
            if (watched := self._watched.get(_key(watch))) and not isinstance(found, str):
                watched.reading = _take_reading(watched, watch, found, task.began, now)

    def check(self, question: Inspection, host: str, now: float) -> checks.CheckSlots | None:
        return checks.begin(question, self.assignment, host, self._identity, self._boot, now)

    def faults(self, now: float) -> dict[str, SlotFault | None]:
        hung = {name: HUNG for name in self.assignment.storage if self._hangs(WriteBeat, name, now)}
        return self._faults | hung

    def readings(self, now: float) -> tuple[SlotReading, ...]:
        return tuple(
            each.reading
            for each in self._watched.values()
            if each.reading and not self._hangs(ReadSlots, each.reading.storage, now)
        )

    def _hangs(self, kind: type[SlotTask], storage: str, now: float) -> bool:
        task = self._under_way.get((kind, storage))
        return task is not None and now - task.began > _HUNG_AFTER * self.assignment.interval


def _place(assignment: Assignment, storage: str) -> tuple[str, int, StorageSpec | None]:
    return assignment.pool, assignment.slot, assignment.storage.get(storage)


def _key(watch: Watch) -> tuple[str, str, int]:
    return watch.storage, watch.host, watch.boot


def _take_reading(
    watched: _Watched, watch: Watch, found: Content | SlotFault, began: float, ended: float
) -> SlotReading:
    if isinstance(found, SlotFault):
        watched.still_since = watched.poisoned_since = inf
        return SlotReading(*_key(watch), found)
    if found.beat != watched.beat:
        watched.advanced = watched.beat is not None
        watched.beat, watched.still_since = found.beat, inf
    watched.still_since = min(watched.still_since, ended)
    watched.poisoned_since = min(watched.poisoned_since, ended) if found.poisoned else inf
    return SlotReading(
        *_key(watch),
        nonce=found.beat.nonce,
        health=found.beat.health,
        advanced=watched.advanced,
        still_for=max(began - watched.still_since, 0.0),
        poisoned_for=max(began - watched.poisoned_since, 0.0) if found.poisoned else None,
    )
