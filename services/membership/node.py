"""`reberth node`: all that one member runs, kept as the roster wants it.

Each duty has a thread, so that one which waits for a dead machine holds up no other.
"""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import structlog

from reberth.events.errors import ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.published import PublishedState
from reberth.events.redis.server import Unavailable
from reberth.events.support.daemons import notify_systemd, stop_on_signals
from reberth.services.membership import health, keys, libvirt_tls, roster
from reberth.services.membership.backups import Backups
from reberth.services.membership.daemons import Daemons, yields_the_lead
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.registry import Census, Duty, Registry, Report
from reberth.services.membership.roster import CARRIERS, Roster
from reberth.services.membership.servers import Servers
from reberth.services.membership.service import Listener, Service
from reberth.services.supervisor import redis_server

_OFTEN, _SELDOM = 0.5, 2.0
_REDIS_TIMEOUT = 3.0
_TOLD_AFTER = 20.0  # A trouble that passes sooner is part of a start or a failover.
_FORMING = 20.0

log = structlog.get_logger()


class NodeOptions(NamedTuple):
    data: Path
    agent: bool = True  # Under systemd the agent has a unit of its own.
    agent_flags: Sequence[str] = ()


class _Trouble(NamedTuple):
    since: float
    message: str


def run(options: NodeOptions, stop: threading.Event | None = None) -> None:
    """Run until `stop` is set, or else until SIGTERM or SIGINT, or until the member leaves."""
    files = MemberFiles(options.data)
    redis_server.require()
    with only_node(files), closing(_Node(files, options, stop or stop_on_signals())) as node:
        node.run()


@contextmanager
def only_node(files: MemberFiles) -> Iterator[None]:
    with files.lock.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ReberthError("in-use", f"Reberth is already running on {files.data}") from None
        yield


class _Node:
    def __init__(self, files: MemberFiles, options: NodeOptions, stop: threading.Event) -> None:
        self._files, self._name, self._options, self._stop = files, files.name, options, stop
        self._roster = files.roster()
        self._started = time.monotonic()
        self._census: Census | None = None
        self._troubles: dict[Duty, _Trouble] = {}
        self._in_effect: dict[Duty, int] = {"redis": 0, "authority": 0}  # Versions of the roster.
        # The agent of a third member waits, so that a pool that looks whole survives a failure.
        self._forming = len(self._roster.servers) < CARRIERS <= len(self._roster.members)
        server = files.server("member", self._roster)
        self._link = RedisConnection(server, _REDIS_TIMEOUT)
        self._registry = Registry(self._link)
        self._servers = Servers(files)
        self._daemons = Daemons(files, options.agent_flags)
        self._backups = Backups(self._link, files.backups, self._name)
        self._libvirt = libvirt_tls.Reloader(files)
        self._listener: Listener | None = None
        self._unpacked: dict[str, bytes] | None = None

    def run(self) -> None:
        duties: dict[Duty, tuple[Callable[[], None], float]] = {
            "redis": (self._tend_servers, _OFTEN),
            "roster": (self._follow_roster, _OFTEN),
            "daemons": (self._tend_daemons, _OFTEN),
            "authority": (self._tend_authority, _OFTEN),
            "certificate": (self._tend_certificate, _SELDOM),
            "backup": (self._tend_backups, _SELDOM),
        }
        log.info("node starting", member=self._name, address=self._files.identity.member.address)
        with ExitStack() as threads:
            for duty, (work, pause) in duties.items():
                thread = threading.Thread(
                    target=self._repeat, args=(duty, work, pause), daemon=True
                )
                thread.start()
                if duty in ("redis", "daemons", "authority"):  # These start what `close` stops.
                    threads.callback(thread.join)
            threads.callback(self._stop.set)
            notify_systemd("READY=1")
            while self._files.is_member and not self._stop.wait(_OFTEN):
                notify_systemd("WATCHDOG=1")
            notify_systemd("STOPPING=1")

    def close(self) -> None:
        self._daemons.stop()
        if self._listener:
            self._listener.close()
        self._servers.stop()
        log.info("node stopped")

    def _repeat(self, duty: Duty, work: Callable[[], None], pause: float) -> None:
        said = ""
        while not self._stop.is_set():
            try:
                work()
                self._troubles.pop(duty, None)
                said = ""
            except Exception as error:
                since = self._troubles.get(duty, _Trouble(time.monotonic(), "")).since
                self._troubles[duty] = _Trouble(since, str(error))
                expected = isinstance(error, ReberthError | OSError)
                if str(error) != said and (time.monotonic() > since + _SELDOM or not expected):
                    said = str(error)
                    log.warning("trying again", duty=duty, why=said, exc_info=not expected)
            self._stop.wait(pause if self._name in self._roster.carriers else _SELDOM)

    def _tend_servers(self) -> None:
        current, census = self._roster, self._census
        unfit = roster.unfit_for_primary(current, census.aside if census else ())
        self._servers.tend(current, unfit)
        self._in_effect["redis"] = current.version

    def _follow_roster(self) -> None:
        # The file too may be the later one: see `rebuild`.
        if (kept := self._files.roster()).version > self._roster.version:
            self._roster = kept
        stored = self._registry.roster()
        if stored and stored.version >= self._roster.version:
            self._adopt(stored)
        elif self._name in self._roster.carriers:
            self._registry.put_back(self._roster)
        self._report()
        if self._name in self._roster.carriers or self._forming:
            self._census = census = self._registry.census(self._roster)
            if self._servers.state == "primary":
                heard, aside = census.heard(), census.aside
                self._adopt(
                    self._registry.change(lambda r: roster.assigned(r, self._name, heard, aside))
                )

    def _adopt(self, new: Roster) -> None:
        if new != self._roster and self._name in new.members and not self._stop.is_set():
            log.info("the roster has changed", carriers=new.carriers, servers=new.servers)
            self._roster = new  # Even on a full disk.
        kept = self._files.roster()
        if kept != self._roster and kept.version <= self._roster.version and self._files.is_member:
            self._files.keep(self._roster)

    def _report(self) -> None:
        host = PublishedState(self._link).host(self._name)
        drained = host is not None and host.service in ("draining", "maintenance")
        lasting = time.monotonic() - _TOLD_AFTER
        troubles = self._troubles.copy()
        report = Report(
            at=self._link.now(),
            version=min(self._in_effect.values()),
            redis=self._servers.state,
            controller=self._daemons.has_controller,
            aside=drained or self._registry.is_asked_aside(self._name),
            certificate_expires=keys.expires(self._files),
            troubles={
                duty: each.message for duty, each in troubles.items() if each.since < lasting
            },
        )
        self._registry.report(self._name, report)

    def _tend_daemons(self) -> None:
        census = self._census
        if time.monotonic() > self._started + _FORMING or (
            census and health.has_formed(census, self._name)
        ):
            self._forming = False
        self._daemons.tend(
            self._roster,
            agent=self._options.agent and not self._forming,
            controller=not (census and yields_the_lead(census, self._name)),
        )

    def _tend_authority(self) -> None:
        files, current = self._files, self._roster
        outdated = self._listener is None or self._unpacked != current.secrets
        if outdated and current.runs_controller(self._name):
            authority = keys.authority(files) or keys.fetch_authority(files)
            keys.unpack_secrets(files, authority, current)
            self._unpacked = current.secrets
            if self._listener is None:
                self._listener = Listener(files, Service(files, authority, self._registry))
        self._in_effect["authority"] = current.version

    def _tend_certificate(self) -> None:
        try:
            keys.renew_if_due(self._files)
        finally:
            self._libvirt.tend()

    def _tend_backups(self) -> None:
        if self._roster.runs_controller(self._name):
            try:
                self._backups.tend()
            except Unavailable:  # The roster's duty tells of it.
                return
