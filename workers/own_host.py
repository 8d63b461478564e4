"""A worker that switched its own host off would die before it could say so."""

import math
import time
from collections.abc import Callable

from reberth.events.jobs import Job
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.published import PublishedState
from reberth.workers import queues

_BETWEEN_RETURNS = 1.0  # With no other worker, the job would come straight back for ever.


class Sparing:
    """Carries out every job but the fencing of `host`, which it leaves to another worker."""

    def __init__(self, host: str | None, carry_out: Callable[[PublishedState, Job], None]) -> None:
        self._host, self._carry_out = host, carry_out
        self._returned = -math.inf

    def __call__(self, connection: RedisConnection, job: Job) -> None:
        if (job.kind, job.id) != ("fence", self._host):
            self._carry_out(PublishedState(connection), job)
        elif time.monotonic() > self._returned + _BETWEEN_RETURNS:
            self._returned = time.monotonic()
            queues.enqueue(connection.redis, connection.keys.prefix, [job])
