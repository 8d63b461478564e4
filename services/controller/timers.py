"""Waits on the leader's monotonic clock. A new leader starts them all afresh."""

import heapq
import math
from typing import Literal, NamedTuple

# Whose decisions run again when it expires, that one's name, and what it is for.
Key = tuple[Literal["host", "resource", "pool"], str, str]


class _Timer(NamedTuple):
    deadline: float
    token: object


class Timers:
    """A `background` timer is routine: the pool counts as idle while it runs."""

    def __init__(self) -> None:
        self._now = 0.0
        self._timers: dict[Key, _Timer] = {}
        self._queue: list[tuple[float, Key]] = []
        self._foreground: set[Key] = set()

    def advance(self, now: float) -> list[Key]:
        """Let time pass, and say which timers expired."""
        self._now = now
        expired = []
        while self._queue and self._queue[0][0] <= now:
            deadline, key = heapq.heappop(self._queue)
            if key in self._timers and self._timers[key].deadline == deadline:
                self._foreground.discard(key)
                expired.append(key)
        return expired

    def start(
        self, key: Key, seconds: float, token: object = None, *, background: bool = False
    ) -> None:
        deadline = self._now + max(seconds, 0.001)
        old = self._timers.get(key)
        if old is None or old.token != token or abs(old.deadline - deadline) > 0.0005:
            self._timers[key] = _Timer(deadline, token)
            heapq.heappush(self._queue, (deadline, key))
        (self._foreground.discard if background else self._foreground.add)(key)

    def cancel(self, key: Key) -> None:
        self._timers.pop(key, None)
        self._foreground.discard(key)

    def running(self, key: Key) -> bool:
        return key in self._timers and self._timers[key].deadline > self._now

    def every(
        self, key: Key, seconds: float, token: object = None, *, background: bool = False
    ) -> bool:
        """True now, and then at most once in `seconds`, unless the token changes."""
        if self.running(key) and self._timers[key].token == token:
            return False
        self.start(key, seconds, token, background=background)
        return True

    def elapsed(
        self, key: Key, seconds: float, token: object = None, *, background: bool = False
    ) -> bool:
        """True once `seconds` have passed since the first call with this token."""
        if key not in self._timers or self._timers[key].token != token:
            self.start(key, seconds, token, background=background)
        return not self.running(key)

    @property
    def next_deadline(self) -> float:
        return self._queue[0][0] if self._queue else math.inf

    @property
    def idle(self) -> bool:
        return not self._foreground
