"""`reberth controller`: the control loop, and the threads beside it."""

import os
import secrets
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from reberth.events.facts import AlertRaised, Event, HostLost
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server, Unavailable, data_directory
from reberth.events.sentences import sentence
from reberth.events.support.daemons import notify_systemd, stop_on_signals
from reberth.services.controller.runtime.archiver import Archiver
from reberth.services.controller.runtime.controller import Controller
from reberth.services.controller.runtime.lanes import Lanes
from reberth.services.controller.runtime.member_watch import MemberWatch
from reberth.services.controller.runtime.redis_store import RedisStore
from reberth.services.controller.runtime.store import LEASE, Deposed
from reberth.services.controller.turn import Now

_LONGEST_STEP = 60.0  # Past it the loop is taken to be stuck, and the lease is let go.
_AFTER_A_CRASH = 1.0
_ARCHIVE_EVERY, _ARCHIVE_PUT_OFF = 2.0, 30.0
_MOST_TOLD = 30  # Of one turn's events.

log = structlog.get_logger()


class ControllerOptions(NamedTuple):
    server: Server
    trial: bool = False  # Arm even on a server that evicts keys or keeps nothing.
    archive: Path | None = None  # By default, `archive/PREFIX` in the data directory.


class _Daemon:
    def __init__(
        self,
        link: RedisConnection,
        archiver: Archiver,
        members: MemberWatch,
        trial: bool,
        stop: threading.Event,
    ) -> None:
        name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        self._store = RedisStore(link)
        self._lanes = Lanes(self._wake)
        self._controller = Controller(
            self._store,
            name,
            _clock,
            self._lanes.ask,
            trial=trial,
            tell=_tell,
            unarchived=lambda: archiver.problem,
            members=lambda: members.conditions,
        )
        self._members = members
        self._archiver = archiver
        self._stop = stop
        self._stepping_since: float | None = None

    def run(self) -> None:
        keeper = threading.Thread(target=self._keep_lease, name="lease", daemon=True)
        keeper.start()
        threading.Thread(target=self._keep_log_short, name="archive", daemon=True).start()
        threading.Thread(target=self._members.run, args=[self._stop], daemon=True).start()
        notify_systemd("READY=1")
        try:
            while not self._stop.is_set():
                self._pause(self._step() - time.monotonic())
                notify_systemd("WATCHDOG=1")
        finally:
            notify_systemd("STOPPING=1")
            self._stop.set()
            keeper.join()
            self._controller.resign()
            self._lanes.close()

    def _step(self) -> float:
        self._stepping_since = time.monotonic()
        try:
            with self._lanes.going_first():
                due = self._controller.step()
        except Exception:
            log.exception("the controller failed; starting afresh from the log")
            return time.monotonic() + _AFTER_A_CRASH
        finally:
            self._stepping_since = None
        if (trouble := self._controller.trouble) and trouble.code != "redis-unreachable":
            with suppress(Unavailable):
                self._store.explain_halt(trouble.message)
        return due

    def _pause(self, seconds: float) -> None:
        if seconds <= 0:
            return
        if self._controller.engine is None or self._controller.trouble:
            self._stop.wait(seconds)
            return
        try:
            self._store.wait(seconds)
        except Unavailable as error:
            self._controller.lose_contact(error)

    def _keep_lease(self) -> None:
        """The loop renews the lease between turns. This does it during a long one."""
        while not self._stop.wait(LEASE / 6):
            since, token = self._stepping_since, self._controller.token
            if token and since and LEASE / 6 < time.monotonic() - since < _LONGEST_STEP:
                with suppress(Deposed, Unavailable):
                    self._store.renew(token)

    def _keep_log_short(self) -> None:
        put_off = 0.0
        while not self._stop.wait(_ARCHIVE_EVERY):
            trouble = self._controller.trouble
            if self._controller.answering and not trouble and put_off < _ARCHIVE_PUT_OFF:
                put_off += _ARCHIVE_EVERY
                continue
            put_off = 0.0
            if self._controller.engine or (trouble and trouble.code == "redis-full"):
                try:
                    self._archiver.tend()
                except Exception as error:
                    if self._archiver.problem != repr(error):
                        log.exception("archiving failed")
                    self._archiver.problem = repr(error)

    def _wake(self) -> None:
        with suppress(Unavailable):
            self._store.wake()


def _tell(events: list[Event]) -> None:
    for event in events[:_MOST_TOLD]:
        say = log.warning if isinstance(event, AlertRaised | HostLost) else log.info
        say(sentence(event), position=event.position)
    if len(events) > _MOST_TOLD:
        log.info(f"and {len(events) - _MOST_TOLD:,} more; see `reberth log`")


def _clock() -> Now:
    return Now(time.monotonic(), time.time())


def run(options: ControllerOptions, stop: threading.Event | None = None) -> None:
    """Lead or stand by until `stop` is set, or else until SIGTERM or SIGINT."""
    sys.setswitchinterval(0.001)  # While a question runs, each call to Redis waits this long.
    directory = options.archive or data_directory() / "archive" / options.server.prefix
    # The archiver's long calls must not count as stalls of the control loop's connection.
    with RedisConnection(options.server) as link, RedisConnection(options.server, 30) as slow:
        log.info("controller starting", redis=options.server.shown, prefix=options.server.prefix)
        helpers = Archiver(slow, directory), MemberWatch(options.server)
        _Daemon(link, *helpers, options.trial, stop or stop_on_signals()).run()
