"""Give each pool its own copy of rq's keys.

rq fixes its prefix once for the process, as it is imported. So the keys are renamed on their way
to the server instead: `rq:job:ID` becomes `rq:pool:PREFIX:job:ID`.
"""

from typing import Any

from redis import Redis
from redis.client import Pipeline
from rq.defaults import RQ_KEY_PREFIX

from reberth.events.redis.keys import Keys

_RQS = f"{RQ_KEY_PREFIX}:"
# rq keeps names of keys in sets, and must read them back as it wrote them.
_ONE_KEY = ("SADD", "SREM")


def _renamed(request: tuple[Any, ...], start: str) -> tuple[Any, ...]:
    end = 2 if request[0] in _ONE_KEY else len(request)
    return (*(_key(part, start) for part in request[:end]), *request[end:])


def _key(part: object, start: str) -> object:
    if isinstance(part, bytes) and part.startswith(_RQS.encode()):
        return _key(part.decode(), start)
    if isinstance(part, str) and part.startswith(_RQS) and not part.startswith(start):
        return start + part[len(_RQS) :]
    return part


class _Pipeline(Pipeline):
    start: str

    def execute_command(self, *args: Any, **options: Any) -> Any:
        return super().execute_command(*_renamed(args, self.start), **options)  # type: ignore[no-untyped-call]


class PoolsRedis(Redis):
    """Shares the connections of `redis`."""

    def __init__(self, redis: Redis, prefix: str) -> None:
        super().__init__(connection_pool=redis.connection_pool)
        self._start = Keys(prefix).queues

    def execute_command(self, *args: Any, **options: Any) -> Any:
        return super().execute_command(*_renamed(args, self._start), **options)  # type: ignore[no-untyped-call]

    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Pipeline:
        pipeline = _Pipeline(self.connection_pool, self.response_callbacks, transaction, shard_hint)
        pipeline.start = self._start
        return pipeline
