"""Where a worker leaves what it found for `doctor`.

That is beside its queue, which workers may write and operators may read.
"""

import time
from collections.abc import Sequence

import msgspec
import rq
from redis import Redis

from reberth.events.redis.connection import RedisConnection
from reberth.workers.jobs.requests import Tryout
from reberth.workers.rq_adapter import open_queue

_KEPT = 600
_GLANCE = 0.1


def _key(redis: Redis, prefix: str, id: str, host: str) -> str:
    return f"{open_queue(redis, prefix, 'checks').key}:tryout:{id}:{host}"


def leave(id: str, host: str, tryout: Tryout) -> None:
    job = rq.get_current_job()
    if job is None:
        raise RuntimeError("only a queued job can answer `doctor`")
    key = _key(job.connection, job.origin.rpartition(":")[0], id, host)
    job.connection.set(key, msgspec.json.encode(tryout), ex=_KEPT)


def collect(
    link: RedisConnection, id: str, hosts: Sequence[str], timeout: float
) -> dict[str, Tryout]:
    """Hosts that no worker has tried in time are left out."""
    deadline = time.monotonic() + timeout
    awaited = {host: _key(link.redis, link.server.prefix, id, host) for host in hosts}
    found = {}
    while awaited:
        for host, stored in zip(list(awaited), link.call("MGET", *awaited.values()), strict=True):
            if stored is not None:
                found[host] = msgspec.json.decode(stored, type=Tryout)
                del awaited[host]
        if not awaited or time.monotonic() >= deadline:
            break
        time.sleep(_GLANCE)
    return found
