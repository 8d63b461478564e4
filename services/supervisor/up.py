"""`reberth up`: the controller, the workers and the API under one supervisor."""

import os
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import structlog

from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server, Unavailable, data_directory, locate
from reberth.events.support.daemons import notify_systemd, stop_on_signals
from reberth.services.supervisor import redis_server
from reberth.services.supervisor.children import Supervisor, reberth

log = structlog.get_logger()


class UpOptions(NamedTuple):
    data: Path | None = None
    redis: str | None = None  # Without this or REBERTH_REDIS, a private server runs on `data`.
    prefix: str | None = None
    listen: str | None = "127.0.0.1:8470"  # None: no API.
    trial: bool = False


def up(options: UpOptions, stop: threading.Event | None = None) -> None:
    """Run until `stop` is set, or else until SIGTERM or SIGINT."""
    stop = stop or stop_on_signals()
    server = locate(options.redis, options.prefix)
    with ExitStack() as stack:
        if options.redis or os.environ.get("REBERTH_REDIS"):
            _greet(server)
        else:
            url = stack.enter_context(redis_server.private(options.data or data_directory()))
            server = Server(url, server.prefix)
        daemons = {"controller": ["--trial"] if options.trial else [], "worker": []}
        if options.data:
            daemons["controller"] += ["--archive", str(options.data / "archive" / server.prefix)]
        if options.listen:
            daemons["serve"] = ["--listen", options.listen]
        supervisor = stack.enter_context(Supervisor())
        for name, flags in daemons.items():
            supervisor.start(name, reberth(name, *flags), server.environment)
        log.info("up", redis=server.shown, api=options.listen)
        notify_systemd("READY=1")
        while not stop.wait(1.0):
            notify_systemd("WATCHDOG=1")
        notify_systemd("STOPPING=1")


def _greet(server: Server) -> None:
    """A wrong password is worth stopping for. An absent server is waited for by each daemon."""
    with RedisConnection(server) as link:
        try:
            link.call("PING")
        except Unavailable as error:
            if error.code == "redis-denied":
                raise
            log.warning("waiting for Redis", problem=error.message)
