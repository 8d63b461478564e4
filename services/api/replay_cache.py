"""Cache past states, so that the dashboard can move through history quickly."""

import threading
from bisect import bisect_left
from collections.abc import Callable

from reberth.events import chain
from reberth.events.chain import Head, Snapshot
from reberth.events.redis.log import Log
from reberth.services.audit import replay
from reberth.services.audit.moments import Moment
from reberth.services.audit.sources import Stored
from reberth.services.projector import snapshot
from reberth.services.projector.state import State

_MOST_CHECKPOINTS = 16
_LEAST_STRIDE = 10_000


class ReplayCache:
    """Keeps checkpoints of each replay, so that only the first starts from the beginning."""

    def __init__(self, log: Log, least_stride: int = _LEAST_STRIDE) -> None:
        self._log = log
        self._least_stride = least_stride
        self._checkpoints: dict[Head, Snapshot] = {}  # Oldest first.
        self._lock = threading.Lock()

    def position_at(self, moment: Moment) -> int:
        """Of the last entry up to and including the moment."""
        return self._last_before(moment.is_before)

    def position_before(self, moment: Moment) -> int:
        return self._last_before(lambda position, at: not moment.is_after(position, at))

    def state(self, moment: Moment | None = None) -> State:
        """A state of the caller's own; with no moment, that at the end of the log."""
        head = self._log.head().position
        position = head if moment is None else self.position_at(moment)
        start = self._nearest(position)
        stride = max(self._least_stride, head // _MOST_CHECKPOINTS)
        for mark in range((start.head.position if start else 0) + stride, position, stride):
            state = replay.state_at(Stored(self._log, mark, start))
            start = Snapshot(self._head_at(mark), snapshot.encode(state))
            self._keep(start)
        return replay.state_at(Stored(self._log, position, start), moment)

    def _last_before(self, reached: Callable[[int, float], bool]) -> int:
        """Searched by halves. Times run backwards only after a clock that was far ahead."""

        def next_has_reached(after: int) -> bool:
            found = chain.decode_all(self._log.entries(after, 1))
            return any(reached(event.position, event.at) for event in found)

        base, head = self._log.base().position, self._log.head().position
        return base + bisect_left(range(base, head), True, key=next_has_reached)

    def _nearest(self, position: int) -> Snapshot | None:
        saved = self._log.snapshot()
        with self._lock:
            known = [saved, *self._checkpoints.values()]
        earlier = [each for each in known if each and 0 < each.head.position <= position]
        for start in sorted(earlier, key=lambda each: each.head.position, reverse=True):
            # A failover of Redis can give a position to another event.
            if self._head_at(start.head.position) == start.head:
                return start
        return self._log.base_snapshot()

    def _head_at(self, position: int) -> Head:
        return Head(position, chain.hash_of(b"".join(self._log.entries(position - 1, 1))))

    def _keep(self, checkpoint: Snapshot) -> None:
        with self._lock:
            self._checkpoints[checkpoint.head] = checkpoint
            if len(self._checkpoints) > _MOST_CHECKPOINTS:
                del self._checkpoints[next(iter(self._checkpoints))]
