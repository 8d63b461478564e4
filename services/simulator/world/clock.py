"""The virtual clock, and the usual duration of each simulated activity."""

import heapq
import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import Literal

EPOCH = 1893456000.0  # 2030-01-01T00:00:00Z

Effect = Callable[[], object]
Activity = Literal[
    "message",
    "look",
    "think",
    "boot",
    "start",
    "stop",
    "copy",
    "switchover",
    "linger",
    "switch",
    "status",
]
MessageKind = Literal["job", "order", "report"]
# What happens to a controller's call of Redis. `unconfirmed` takes effect, and `late` does later.
WriteFault = Literal["refused", "unconfirmed", "late", "pause", "death"]

_USUAL: dict[Activity, float] = {
    "message": 0.001,
    "look": 0.0,
    "think": 0.001,
    "boot": 3.0,
    "start": 2.0,
    "stop": 2.0,
    "copy": 4.5,
    "switchover": 0.5,
    "linger": 15.0,  # The paused copy on the destination of a migration that was cut off.
    "switch": 1.0,
    "status": 0.2,
}


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.under_way = 0  # Effects still to come, routine ones aside.
        self._queue: list[tuple[float, int, Effect, bool]] = []
        self._serials = count()

    def after(self, seconds: float, effect: Effect, *, routine: bool = False) -> None:
        self.at(self.now + seconds, effect, routine)

    def at(self, moment: float, effect: Effect, routine: bool) -> None:
        self.under_way += not routine
        heapq.heappush(self._queue, (moment, next(self._serials), effect, routine))

    def run(self, seconds: float) -> None:
        """An effect may call this too: its own process then stands still while the rest go on."""
        queue, end = self._queue, self.now + seconds
        while queue and queue[0][0] <= end:
            moment, _, effect, routine = heapq.heappop(queue)
            if moment > self.now:
                self.now = moment
            self.under_way -= not routine
            effect()
        self.now = max(self.now, end)


class Alarm:
    """Wakes a process once, at the earliest moment that it has asked for."""

    def __init__(self, clock: Clock, wake: Effect) -> None:
        self._clock, self._wake = clock, wake
        self._due = math.inf

    def set(self, moment: float) -> None:
        if moment < self._due:
            self._due = moment
            self._clock.at(moment, self._ring, True)

    def _ring(self) -> None:
        if self._due <= self._clock.now:
            self._due = math.inf
            self._wake()


class FaultTiming:
    """Durations and message delivery, fixed for scenarios. `Storm` makes them random."""

    def takes(self, activity: Activity) -> float:
        return _USUAL[activity]

    def arrivals(self, kind: MessageKind) -> Sequence[float]:
        """The delay of each copy that arrives."""
        return (_USUAL["message"],)

    def write_fault(self) -> tuple[WriteFault, float] | None:
        """With how long it lasts."""
        return None

    def toss(self) -> bool:
        return True
