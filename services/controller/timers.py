"""Waits on the leader's monotonic clock. A new leader starts them all afresh."""

import heapq
import math
from collections.abc import Hashable
from itertools import count
from typing import Literal, NamedTuple

# The host or resource that a wait is about, alone or with whatever tells its waits apart.
Subject = str | tuple[str, *tuple[str, ...]]
# Whose decisions run again when a wait ends. Those about the whole pool do unless it is `nobody`.
Wakes = Literal["host", "resource", "pool", "nobody"]


class _Wait(NamedTuple):
    deadline: float
    token: Hashable


class Clock:
    """The deadlines of all timers."""

    def __init__(self) -> None:
        self.now = 0.0
        self.foreground: set[tuple[Timer, Subject]] = set()
        self._queue: list[tuple[float, int, Timer, Subject]] = []
        self._serials = count()

    def add(self, deadline: float, timer: "Timer", subject: Subject) -> None:
        heapq.heappush(self._queue, (deadline, next(self._serials), timer, subject))

    def advance(self, now: float) -> list[tuple[Wakes, str]]:
        """Let time pass, and say whom the waits that ended are to wake."""
        self.now, ended = now, []
        while self._queue and self._queue[0][0] <= now:
            deadline, _, timer, subject = heapq.heappop(self._queue)
            if timer.deadline(subject) == deadline:
                self.foreground.discard((timer, subject))
                ended.append((timer.wakes, subject if isinstance(subject, str) else subject[0]))
        return sorted(ended)

    @property
    def next_deadline(self) -> float:
        return self._queue[0][0] if self._queue else math.inf

    @property
    def idle(self) -> bool:
        return not self.foreground


class Timer:
    """One kind of wait, for any number of subjects. The pool is idle during a `background` one."""

    def __init__(self, clock: Clock, wakes: Wakes = "pool") -> None:
        self.wakes = wakes
        self._clock = clock
        self._waits: dict[Subject, _Wait] = {}

    def start(
        self, subject: Subject, seconds: float, token: Hashable = None, *, background: bool = False
    ) -> None:
        clock = self._clock
        deadline, old = clock.now + max(seconds, 0.001), self._waits.get(subject)
        if old is None or old.token != token or abs(old.deadline - deadline) > 0.0005:
            self._waits[subject] = _Wait(deadline, token)
            clock.add(deadline, self, subject)
        (clock.foreground.discard if background else clock.foreground.add)((self, subject))

    def cancel(self, subject: Subject) -> None:
        if self._waits.pop(subject, None):
            self._clock.foreground.discard((self, subject))

    def deadline(self, subject: Subject) -> float:
        wait = self._waits.get(subject)
        return wait.deadline if wait else -math.inf

    def running(self, subject: Subject) -> bool:
        return self.deadline(subject) > self._clock.now

    def every(
        self, subject: Subject, seconds: float, token: Hashable = None, *, background: bool = False
    ) -> bool:
        """True now, and then at most once in `seconds`, unless the token changes."""
        if self.running(subject) and self._waits[subject].token == token:
            return False
        self.start(subject, seconds, token, background=background)
        return True

    def elapsed(
        self, subject: Subject, seconds: float, token: Hashable = None, *, background: bool = False
    ) -> bool:
        """True once `seconds` have passed since the first call with this token."""
        if subject not in self._waits or self._waits[subject].token != token:
            self.start(subject, seconds, token, background=background)
        return not self.running(subject)


POOL: Subject = ""  # For a timer that has only one wait.
