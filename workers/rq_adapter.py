"""Every subclass of rq's, and every use of its private names. Check these when upgrading rq."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import TracebackType
from typing import Any, get_args

import rq
from redis import Redis, RedisError
from redis.client import Pipeline
from rq.exceptions import DequeueTimeout
from rq.serializers import JSONSerializer
from rq.timeouts import TimerDeathPenalty

from reberth.events.errors import ReberthError
from reberth.events.jobs import Job, JobKind
from reberth.events.redis.keys import Keys
from reberth.workers.rq_keys import PoolsRedis

_LISTEN = 1  # Seconds, and less than the client's socket timeout.
_COUNTED_AS_LIVE = 10
_MAINTENANCE = 60
_KINDS: tuple[JobKind, ...] = get_args(JobKind)

_silent = logging.Logger("rq", level=logging.CRITICAL)  # It would print three lines for each job.


class ListedJob(rq.job.Job):
    """Runs only Reberth's jobs, since whoever can write to rq's keys can name any function."""

    carry_out: Callable[[Job], None]  # Set by the worker that took it.

    @property
    def func(self) -> Callable[..., None]:
        if self.instance is not None or self.func_name not in _KINDS:
            raise PermissionError(f"{self.func_name!r} is not a job of Reberth's")
        return partial(self._run, self.func_name)

    def _run(self, kind: JobKind, id: object) -> None:
        self.carry_out(Job(kind, str(id)))

    def restore(self, raw_data: Any) -> None:
        super().restore(raw_data)
        self._success_callback_name = None
        self._failure_callback_name = None
        self._stopped_callback_name = None
        self.webhooks = []


@cache
def _queue_class(prefix: str) -> type[rq.Queue]:
    class PoolsQueue(rq.Queue):
        """Its `key` is the real one, so that any connection finds what is kept beside it."""

        redis_queue_namespace_prefix = f"{Keys(prefix).queues}queue:"

    return PoolsQueue


def open_queue(redis: Redis, prefix: str, name: str) -> rq.Queue:
    return _queue_class(prefix)(
        f"{prefix}:{name}",
        connection=PoolsRedis(redis, prefix),
        job_class=ListedJob,
        serializer=JSONSerializer,
    )


class Listener(rq.SimpleWorker):
    """An rq worker for one queue. It runs each job in a thread, since most jobs only wait."""

    death_penalty_class = TimerDeathPenalty

    def __init__(
        self, queue: rq.Queue, carry_out: Callable[[Job], None], slots: threading.Semaphore
    ) -> None:
        super().__init__(
            [queue],
            connection=queue.connection,
            job_class=ListedJob,
            queue_class=type(queue),
            serializer=queue.serializer,
            maintenance_interval=_MAINTENANCE,
            exception_handlers=[_complain],
            prepare_for_work=False,
        )
        self.hostname, self.pid, self.log = socket.gethostname(), os.getpid(), _silent
        self._carry_out = carry_out
        self._slots = slots

    def listen(self, stop: threading.Event) -> None:
        """Take jobs while a slot is free, until told to stop or Redis fails."""
        self.register_birth()  # type: ignore[no-untyped-call]
        try:
            while not stop.is_set():
                self.heartbeat()
                if self.should_run_maintenance_tasks:
                    self.clean_registries()  # type: ignore[no-untyped-call]
                if self._slots.acquire(timeout=_LISTEN):
                    self._fill_slot()
        finally:
            with suppress(RedisError):
                self.register_death()  # type: ignore[no-untyped-call]

    def _fill_slot(self) -> None:
        filled = False
        try:
            with suppress(DequeueTimeout):
                if taken := self.queue_class.dequeue_any(
                    self.queues, _LISTEN, self.connection, ListedJob, self.serializer
                ):
                    threading.Thread(target=self._perform, args=taken, daemon=True).start()
                    filled = True
        finally:
            if not filled:
                self._slots.release()

    def _perform(self, job: ListedJob, queue: rq.Queue) -> None:
        job.carry_out = self._carry_out
        try:
            with suppress(RedisError):  # The listener says so once, and the controller asks again.
                self.execute_job(job, queue)
        finally:
            self._slots.release()

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        """rq would count a dead worker as live for minutes."""
        super().heartbeat(_COUNTED_AS_LIVE, pipeline)

    def _set_connection(self, connection: Redis) -> Redis:
        """rq would raise the socket timeout to seven minutes, and so miss a frozen primary."""
        return connection


def _complain(
    job: ListedJob, kind: type[BaseException], error: BaseException, trace: TracebackType
) -> None:
    import structlog  # Slow to import, and `doctor` comes here only to open the queues.

    log = structlog.get_logger().bind(job=job.description)
    if isinstance(error, ReberthError):
        log.warning("job not done", code=error.code, why=error.message)
    else:
        log.error("job failed", exc_info=(kind, error, trace))
