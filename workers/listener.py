"""An rq worker for one queue that runs each job in a thread, since most of them only wait."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType

import rq
import structlog
from redis import Redis, RedisError
from redis.client import Pipeline
from rq.exceptions import DequeueTimeout
from rq.timeouts import TimerDeathPenalty

from reberth.events.jobs import Job
from reberth.workers.queues import ListedJob

_LISTEN = 1  # Seconds, and less than the client's socket timeout.
_COUNTED_AS_LIVE = 10
_MAINTENANCE = 60

log = structlog.get_logger()
_unheard = logging.Logger("rq", level=logging.CRITICAL)  # It would print three lines for each job.


class Listener(rq.SimpleWorker):
    death_penalty_class = TimerDeathPenalty

    def __init__(
        self, queue: rq.Queue, carry_out: Callable[[Job], None], slots: threading.Semaphore
    ) -> None:
        super().__init__(
            [queue],
            connection=queue.connection,
            job_class=ListedJob,
            serializer=queue.serializer,
            maintenance_interval=_MAINTENANCE,
            exception_handlers=[_complain],
            prepare_for_work=False,
        )
        self.hostname, self.pid, self.log = socket.gethostname(), os.getpid(), _unheard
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
                if taken := rq.Queue.dequeue_any(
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
    log.error("job failed", job=job.description, exc_info=(kind, error, trace))
