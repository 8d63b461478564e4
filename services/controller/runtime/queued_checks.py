"""Keeps a check of fence devices from being queued again while it still waits for a worker.

Reading a large pool's devices takes the workers minutes. Each repeat would call a BMC once more.
"""

from collections import deque
from collections.abc import Callable, Sequence

from reberth.events.jobs import Job

_KIND = "check-fence"
_TRUSTED_FOR = 120.0  # Well short of the time after which a waiting job expires.


class QueuedChecks:
    def __init__(self, queue_length: Callable[[], int]) -> None:
        self._queue_length = queue_length
        self._queued: deque[tuple[Job, float]] = deque()  # Oldest first, as in the queue.

    def without_repeats(self, jobs: Sequence[Job], now: float) -> Sequence[Job]:
        """The caller queues them. Only the leader does, so the newest are those that wait."""
        if not any(job.kind == _KIND for job in jobs):
            return jobs
        queued, length = self._queued, self._queue_length()
        while queued and (len(queued) > length or queued[0][1] < now - _TRUSTED_FOR):
            queued.popleft()
        waiting = {job for job, _ in queued}
        new = [job for job in jobs if job not in waiting]
        queued.extend((job, now) for job in new if job.kind == _KIND)
        return new
