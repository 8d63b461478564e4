"""The rq queues. They only deliver: the controller repeats whatever the log shows as undone."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import rq
from redis import Redis
from rq import worker_registration

from reberth.events.jobs import Job, JobKind
from reberth.workers.rq_adapter import open_queue
from reberth.workers.rq_keys import PoolsRedis

_KEEP = 600  # Seconds that a job waits for a worker, or stays to be looked at after failing.
_LONGEST_QUEUE = 20_000


class Lane(NamedTuple):
    kinds: tuple[JobKind, ...]
    threads: int


# Whatever can hang has a queue of its own, so that it holds up only its own kind.
QUEUES = {
    "orders": Lane(("advance",), threads=4),
    "fencing": Lane(("fence", "power-on"), threads=64),
    "readings": Lane(("read-power",), threads=64),
    "opinions": Lane(("ask-libvirt",), threads=64),
    "checks": Lane(("check-fence",), threads=32),
    "alerts": Lane(("notify",), threads=8),
}
_QUEUE_OF = {kind: name for name, lane in QUEUES.items() for kind in lane.kinds}


def enqueue(redis: Redis, prefix: str, jobs: Iterable[Job]) -> None:
    batches = defaultdict(list)
    for job in jobs:
        batches[_QUEUE_OF[job.kind]].append(
            # No deadline of rq's: it cannot interrupt a thread, and every call has its own.
            rq.Queue.prepare_data(
                job.kind, (job.id,), timeout=-1, ttl=_KEEP, failure_ttl=_KEEP, result_ttl=0
            )
        )
    with PoolsRedis(redis, prefix).pipeline() as pipeline:
        for name, batch in batches.items():
            queue = open_queue(redis, prefix, name)
            queue.enqueue_many(batch, pipeline=pipeline)
            pipeline.ltrim(queue.key, -_LONGEST_QUEUE, -1)  # With no worker it would grow for ever.
        pipeline.execute()


def live_workers(redis: Redis, prefix: str) -> dict[str, int]:
    """How many workers have listened to each queue in the last few seconds."""
    counts = {}
    for name in QUEUES:
        queue = open_queue(redis, prefix, name)
        keys = worker_registration.get_keys(queue)
        counts[name] = sum(bool(queue.connection.exists(key)) for key in keys)
    return counts


def backlog(redis: Redis, prefix: str) -> dict[str, int]:
    return {name: open_queue(redis, prefix, name).count for name in QUEUES}
