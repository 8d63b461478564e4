"""`reberth worker`: a listener for every queue, each started again for as long as it fails."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import structlog
from msgspec import Struct

from reberth.events.errors import ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.published import PublishedState
from reberth.events.redis.server import Server, Unavailable
from reberth.events.support.daemons import notify_systemd, stop_on_signals
from reberth.workers import own_host
from reberth.workers.queues import QUEUES
from reberth.workers.rq_adapter import Listener, open_queue
from reberth.workers.runner import JobRunner

_RETRY = 0.5
_CLAIM_ROUNDS = 2.0
_FAREWELL = 20.0  # For jobs under way: a fence that is cut short leaves its claim open.

log = structlog.get_logger()


class WorkerOptions(Struct, frozen=True):
    server: Server
    fence_threads: int = QUEUES["fencing"].threads
    host: str | None = None  # That it runs on, if that is one of the pool's.


def run(options: WorkerOptions, stop: threading.Event | None = None) -> None:
    """Work until `stop` is set, or else until SIGTERM or SIGINT."""
    stop = stop or stop_on_signals()
    runner = JobRunner()
    take = own_host.Sparing(options.host, runner.carry_out)
    sizes = {name: lane.threads for name, lane in QUEUES.items()}
    sizes["fencing"] = options.fence_threads
    slots = {name: threading.Semaphore(size) for name, size in sizes.items()}
    with ExitStack() as connections:
        duties = {name: partial(_listen, name, slots[name], take, stop) for name in QUEUES} | {
            "claims": partial(_tend_claims, runner, stop)
        }
        threads = [
            threading.Thread(
                target=_supervise,
                args=(name, duty, connections.enter_context(RedisConnection(options.server)), stop),
                daemon=True,
            )
            for name, duty in duties.items()
        ]
        for thread in threads:
            thread.start()
        log.info("worker started", redis=options.server.shown)
        notify_systemd("READY=1")
        stop.wait()
        deadline = time.monotonic() + _FAREWELL
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        for name in ("orders", "fencing", "alerts"):  # The others only ask questions.
            for _ in range(sizes[name]):
                slots[name].acquire(timeout=max(0, deadline - time.monotonic()))
        runner.abandon.set()
    log.info("worker stopped")


def _listen(
    name: str,
    slots: threading.Semaphore,
    take: own_host.Sparing,
    stop: threading.Event,
    connection: RedisConnection,
) -> None:
    queue = open_queue(connection.redis, connection.server.prefix, name)
    Listener(queue, partial(take, connection), slots).listen(stop)


def _tend_claims(runner: JobRunner, stop: threading.Event, connection: RedisConnection) -> None:
    while not stop.is_set():
        runner.end_dead_claims(PublishedState(connection))
        stop.wait(_CLAIM_ROUNDS)


def _supervise(
    name: str,
    duty: Callable[[RedisConnection], None],
    connection: RedisConnection,
    stop: threading.Event,
) -> None:
    said = ("", 0.0)
    while not stop.is_set():
        try:
            with connection.explained():
                duty(connection)
        except Exception as error:
            outage = isinstance(error, Unavailable)
            # An outage hits every duty alike, so one of them speaks for all, once a minute.
            news = str(error) != said[0] or time.monotonic() > said[1] + 60
            if news and (name == "orders" or not outage or error.args[0] != "redis-unreachable"):
                bug = not isinstance(error, ReberthError)
                log.warning("trying again", duty=name, why=str(error), exc_info=bug)
                said = (str(error), time.monotonic())
            stop.wait(_RETRY)
