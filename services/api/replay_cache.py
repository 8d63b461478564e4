"""Cache past states, so that the console can move through history quickly."""

import threading

from reberth.events import chain
from reberth.events.chain import Head, Snapshot
from reberth.events.redis.log import Log
from reberth.services.audit import replay
from reberth.services.audit.log_times import LogTimes
from reberth.services.audit.moments import Moment
from reberth.services.audit.sources import Stored
from reberth.services.projector import snapshot
from reberth.services.projector.state import State

_MOST_CHECKPOINTS = 16
_LEAST_STRIDE = 10_000


class ReplayCache:
    """Keeps checkpoints of each replay, so that only the first starts from the beginning."""

    def __init__(self, log: Log, least_stride: int = _LEAST_STRIDE) -> None:
        self.times = LogTimes(log)
        self._log = log
        self._least_stride = least_stride
        self._checkpoints: dict[Head, Snapshot] = {}  # Oldest first.
        self._lock = threading.Lock()

    def state(self, moment: Moment | None = None) -> State:
        """A state of the caller's own; with no moment, that at the end of the log."""
        head = self._log.head().position
        moment = moment and self.times.settled(moment)
        position = head if moment is None else self.times.position_at(moment)
        start = self._nearest(position)
        stride = max(self._least_stride, head // _MOST_CHECKPOINTS)
        for mark in range((start.head.position if start else 0) + stride, position, stride):
            state = replay.state_at(Stored(self._log, mark, start))
            start = snapshot.take(head_at(self._log, mark), state)
            self._keep(start)
        return replay.state_at(Stored(self._log, position, start), moment)

    def _nearest(self, position: int) -> Snapshot | None:
        saved = self._log.snapshot()
        with self._lock:
            known = [saved, *self._checkpoints.values()]
        earlier = [each for each in known if each and 0 < each.head.position <= position]
        for start in sorted(earlier, key=lambda each: each.head.position, reverse=True):
            # A failover of Redis can give a position to another event.
            if head_at(self._log, start.head.position) == start.head:
                return start
        return self._log.base_snapshot()

    def _keep(self, checkpoint: Snapshot) -> None:
        with self._lock:
            self._checkpoints[checkpoint.head] = checkpoint
            if len(self._checkpoints) > _MOST_CHECKPOINTS:
                del self._checkpoints[next(iter(self._checkpoints))]


def head_at(log: Log, position: int) -> Head:
    base = log.base()
    if position == base.position:
        return base
    return Head(position, chain.hash_of(b"".join(log.entries(position - 1, 1))))
