"""The agent as a process: one thread runs the core, and each task gets a thread of its own."""

import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import structlog

from reberth.events.errors import BadInput
from reberth.events.orders import Order, ToAgent
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.inboxes import AgentStreams
from reberth.events.reports import Inventory, Machine, Report, Update
from reberth.events.support import daemons, programs
from reberth.services.agent.connection import Connection
from reberth.services.agent.core import Core
from reberth.services.agent.drivers.base import PRIVATE
from reberth.services.agent.drivers.registry import DriverRegistry, check_drivers
from reberth.services.agent.health.sysfs import LinkWatcher
from reberth.services.agent.isolation import image_locks
from reberth.services.agent.isolation.quarantiner import Quarantiner
from reberth.services.agent.load.procfs import Meter
from reberth.services.agent.options import AgentOptions
from reberth.services.agent.slots.media import Media
from reberth.services.agent.slots.operations import ReadSlots, WriteBeat
from reberth.services.agent.store import Store
from reberth.services.agent.tasks import (
    STOPPED,
    CloseGate,
    Disarm,
    Feed,
    Finding,
    Freeze,
    NoteCover,
    Outcome,
    Save,
    Task,
    Thaw,
    Work,
)
from reberth.services.agent.watchdog import Watchdog

_REDIS_TIMEOUT = 2.0
_SYSTEMD_TIMEOUT = 10.0
_LONGEST_BOOT_ID = 128
_PROBES_AT_ONCE = 16

log = structlog.get_logger()


def run(options: AgentOptions, stop: threading.Event | None = None) -> None:
    """Serve until `stop` is set, or else until SIGTERM. The resources run on afterwards."""
    check_drivers(options.drivers)
    if not 0.01 <= options.heartbeat <= 3600:
        raise BadInput("bad-heartbeat", "the heartbeat must be between 10 ms and 1 h")
    boot_id = _boot_id(options.boot_id_file)
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(options.state_dir, boot_id)))
        if store.ledger.quarantined and not options.watchdog:
            raise BadInput("quarantined", "this host is in quarantine, which needs --watchdog")
        link = stack.enter_context(RedisConnection(options.server, _REDIS_TIMEOUT))
        agent = _Agent(options, store, link)
        agent.serve(stop or daemons.stop_on_signals())


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # A lease runs on while the machine sleeps.


def _host_is_stopping() -> bool:
    ran = programs.run(["systemctl", "is-system-running"], timeout=_SYSTEMD_TIMEOUT, env=PRIVATE)
    return ran.out.strip() == "stopping"


def _boot_id(path: Path) -> str:
    try:
        with path.open("rb") as file:
            text = file.read(_LONGEST_BOOT_ID + 1).decode("utf-8-sig").strip()
    except OSError as error:
        raise BadInput("bad-boot-id", f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        text = ""
    if not (text.isascii() and text.isprintable() and 0 < len(text) < _LONGEST_BOOT_ID):
        raise BadInput("bad-boot-id", f"{path} should hold one short line that names this boot")
    return text


def _machine(drivers: tuple[str, ...]) -> Machine:
    from importlib.metadata import version

    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**20
    return Machine(memory, os.cpu_count(), drivers, version=version("reberth"))


class _Lane:
    """A survey may name thousands of resources, and they must not all be probed at once."""

    def __init__(self, perform: Callable[[Task], None]) -> None:
        self._perform = perform
        self._waiting: deque[Task] = deque()
        self._lock = threading.Lock()
        self._threads = 0

    def put(self, task: Task) -> None:
        with self._lock:
            self._waiting.append(task)
            if self._threads < _PROBES_AT_ONCE:
                self._threads += 1
                threading.Thread(target=self._drain, daemon=True).start()

    def _drain(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                task = self._waiting.popleft()
            self._perform(task)


class _Agent:
    """Other threads reach the core only by posting a call to `_calls`."""

    def __init__(self, options: AgentOptions, store: Store, link: RedisConnection) -> None:
        ledger, machine = store.ledger, _machine(tuple(dict.fromkeys(options.drivers)))
        self._store = store
        self._calls: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._core = core = Core(
            options.host, ledger, machine, _now(), options.heartbeat, options.watchdog
        )
        self._watchdog = Watchdog(options.watchdog) if options.watchdog else None
        self._media, self._quarantiner = Media(), Quarantiner(options)
        self._blind: dict[str, str] = {}
        self._logged: dict[str, int] = {}
        self._saving = threading.Lock()
        self._ready = False
        self._server_changes = 0
        self._probes = {driver: _Lane(self._perform) for driver in machine.drivers}
        self._drivers = DriverRegistry(
            options,
            store.folder,
            self._later(core.notice),
            self._later(core.progress),
            self._later(lambda resource, seconds: core.allow(resource, _now() + seconds)),
        )
        self._links = LinkWatcher(self._later(lambda links: core.see_links(_now(), links)))
        self._meter = Meter(self._later(lambda sample: core.see_load(_now(), sample)))
        self._connection = Connection(
            AgentStreams(link, options.host),
            self._later(self._receive),
            self._later(self._server_changed),
        )
        log.info("agent started", host=options.host, boot=ledger.boot, drivers=machine.drivers)

    def serve(self, stop: threading.Event) -> None:
        threading.Thread(target=self._wake_on, args=[stop], daemon=True).start()
        try:
            while not stop.is_set():
                self._turn()
            daemons.notify_systemd("STOPPING=1")
            if self._host_is_stopping():
                self._hand_over()
            self._await_release()
            self._connection.send(self._core.leave(), self._server_changes)
            log.info("agent stopping; its resources run on")
        finally:
            if self._watchdog:
                self._watchdog.close(disarm=False)
            self._connection.close(_REDIS_TIMEOUT)
            self._drivers.close()
            self._media.close()
            self._links.close()
            self._meter.close()
            self._saving.acquire()  # No write may outlast our lock on the directory.

    def _host_is_stopping(self) -> bool:
        with ThreadPoolExecutor(1) as pool:  # Heartbeats go on while systemd is asked.
            stopping = pool.submit(_host_is_stopping)
            stopping.add_done_callback(self._later(lambda _: None))
            while not stopping.done():
                self._turn()
        return stopping.result()

    def _hand_over(self) -> None:
        log.info("the host is shutting down; waiting for its resources to move")
        self._core.shut_down(_now())
        while not self._core.handed_over:
            self._turn()

    def _await_release(self) -> None:
        self._core.prepare_to_leave(_now())
        if self._watchdog:
            log.info("waiting until the watchdog can be disarmed")
        self._act()
        while not self._core.may_leave(_now()):  # Asked after acting, so that all is reported.
            self._listen()
            self._act()

    def _server_changed(self) -> None:
        self._server_changes += 1
        self._core.server_changed(_now())

    def _wake_on(self, stop: threading.Event) -> None:
        stop.wait()
        self._calls.put(lambda: None)

    def _later(self, function: Callable[..., object]) -> Callable[..., None]:
        return lambda *arguments: self._calls.put(partial(function, *arguments))

    def _turn(self) -> None:
        self._act()
        if not self._core.handed_over:
            self._listen()

    def _act(self) -> None:
        reports, tasks = self._core.advance(_now())
        for task in tasks:
            if isinstance(task, Feed) and self._watchdog:  # At once: the lease is fresh now.
                self._finish(task, self._watchdog.feed(task.timeout))
            elif isinstance(task, Disarm) and self._watchdog:
                self._watchdog.close(disarm=True)
                log.info("watchdog disarmed")
            elif isinstance(task, Work) and task.op == "probe":
                self._probes[task.spec.driver].put(task)
            else:
                threading.Thread(target=self._perform, args=[task], daemon=True).start()
        if reports:
            self._connection.send(reports, self._server_changes)
        for report in reports:
            self._log(report)

    def _listen(self) -> None:
        try:
            self._calls.get(timeout=min(max(0, self._core.wake - _now()), 60))()
        except queue.Empty:
            return
        for _ in range(self._calls.qsize()):
            self._calls.get()()

    def _perform(self, task: Task) -> None:
        if isinstance(task, Save):
            with self._saving:
                self._finish(task, self._store.save(task.ledger))
        elif isinstance(task, CloseGate):
            with self._saving:
                self._finish(task, self._store.close_gate(task.ledger))
        elif isinstance(task, WriteBeat | ReadSlots):
            with image_locks.kept_if_slow():
                self._finish(task, self._media.perform(task))
        elif isinstance(task, NoteCover):
            self._store.note_cover(task.until)
        elif isinstance(task, Freeze):
            self._finish(task, self._quarantiner.hold(task))
        elif isinstance(task, Thaw):
            self._finish(task, self._quarantiner.release(task))
        elif isinstance(task, Work) and task.discard:
            problem = self._quarantiner.discard(task.resource, task.spec)
            self._finish(task, Finding("failed", "failed", problem) if problem else STOPPED)
        elif not isinstance(task, Feed | Disarm):
            outcome = self._drivers.perform(task)
            if isinstance(outcome, Finding) and outcome.state == "failed":
                self._links.refresh()  # The cause may be an uplink that went a moment ago.
            self._finish(task, outcome)

    def _finish(self, task: Task, outcome: Outcome) -> None:
        self._calls.put(lambda: self._core.finish(_now(), task, outcome))

    def _receive(self, messages: list[ToAgent]) -> None:
        for message in messages:
            refusal = self._core.receive(_now(), message)
            if isinstance(message, Order):
                about = {"resource": message.resource, "generation": message.generation}
                if refusal:
                    log.warning("order refused", op=message.op, why=refusal, **about)
                elif self._logged.get(message.resource) != message.generation:  # Open ones repeat.
                    self._logged[message.resource] = message.generation
                    log.info("order received", op=message.op, **about)
            elif refusal:
                log.warning(f"{type(message).__name__} refused", why=refusal)

    def _log(self, report: Report) -> None:
        if isinstance(report, Update):
            seen = report.seen
            details = {"result": seen.result, "cause": seen.cause, "message": seen.message}
            details = {key: value for key, value in details.items() if value}
            log.info(f"resource {seen.state}", resource=report.resource, op=seen.op, **details)
        elif isinstance(report, Inventory):
            blind = report.machine.blind
            for driver in sorted(blind.keys() - self._blind.keys()):
                log.warning("driver unusable", driver=driver, why=blind[driver])
            for driver in sorted(self._blind.keys() - blind.keys()):
                log.info("driver usable again", driver=driver)
            self._blind = blind
            if not self._ready:
                self._ready = True
                daemons.notify_systemd("READY=1")
        else:
            daemons.notify_systemd("WATCHDOG=1")
