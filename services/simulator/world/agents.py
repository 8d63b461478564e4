"""An agent's process: the production `Core`, with simulated drivers, disk, watchdog and network."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from reberth.events.load import SAMPLE_EVERY
from reberth.events.orders import (
    CheckHealth,
    CutShort,
    Define,
    DisableAutostart,
    EnableAutostart,
    ToAgent,
    Undefine,
)
from reberth.events.reports import Heartbeat, Machine, Report
from reberth.services.agent import ledger
from reberth.services.agent.core import Core
from reberth.services.agent.slots.operations import ReadSlots, WriteBeat
from reberth.services.agent.tasks import (
    CloseGate,
    Disarm,
    Feed,
    Freeze,
    Inspect,
    ListProcesses,
    Look,
    NoteCover,
    Outcome,
    Save,
    Task,
    Thaw,
    Work,
)
from reberth.services.simulator.world import drivers, health, load, storage
from reberth.services.simulator.world.clock import Alarm
from reberth.services.simulator.world.hosts import Guest, Host
from reberth.services.simulator.world.server import Server
from reberth.services.simulator.world.watchdog import Watchdog

_MACHINE = Machine(drivers=("libvirt", "ocf", "process"))
_SHUTDOWN = 1.0  # From the agent's end to the host's, if no guest is left.
_GUEST_SHUTDOWN = 30.0
_OPERATIONS = {"start": drivers.start, "stop": drivers.stop, "migrate": drivers.migrate}


class AgentProcess:
    def __init__(self, host: Host, server: Server, watchdog: Watchdog | None) -> None:
        self.alive = True
        self.paused = False
        self.stopping = False
        self.after_stop: Callable[[], None] = lambda: None
        self._host, self._server, self._watchdog = host, server, watchdog
        self._clock, self._timing = host.site.clock, host.site.timing
        host.ledger = ledger.begin(host.ledger, host.boot_id)
        heartbeat = host.site.recorder.state.spec.settings.heartbeat
        device = watchdog.device if watchdog else None
        self.core = Core(host.name, host.ledger, _MACHINE, self._clock.now, heartbeat, device)
        self._run_id = server.run_id if server.up and host.connected else None
        self._orders: list[ToAgent] = []
        self._backlog: list[Report] = []
        self._inputs: list[Callable[[float], None]] = []
        self._domains: dict[str, str] = {}
        self._sample_at = 0.0
        self._line_free_at = 0.0  # Reports arrive in order.
        self._after_handover: Callable[[], None] = host.power_off
        self._alarm = Alarm(self._clock, self._turn)
        host.agent, server.agents[host.name] = self, self._receive
        self.read_links()

    @property
    def heard(self) -> bool:
        return self.alive and self._host.sends and not (self.paused or self._host.hung)

    def wake(self) -> None:
        self._alarm.set(self._clock.now)

    def resume(self) -> None:
        self.paused = False
        self.wake()

    def kill(self) -> None:
        if self.alive:
            self.alive, self._host.agent = False, None
            del self._server.agents[self._host.name]

    def stop(self) -> None:
        """With a watchdog this takes a moment."""
        if not (self.paused or self._host.hung):
            self.stopping = True
            self.core.prepare_to_leave(self._clock.now)
            self._turn()
        elif not self._host.hung:
            self.kill()

    def _leave(self) -> None:
        self._send(self.core.leave())
        self.kill()
        if self.core.handed_over:
            slow = self._watchdog and self._host.guests
            self._host.later(_GUEST_SHUTDOWN if slow else _SHUTDOWN, self._after_handover)
        else:
            self.after_stop()

    def shut_down(self, then: Callable[[], None] | None = None) -> None:
        """Its host shuts down cleanly. Once the agent has left, the power goes, or `then` runs."""
        self._after_handover = then or self._host.power_off
        self._inputs.append(self.core.shut_down)
        self.wake()

    def notice(self, guest: Guest) -> None:
        self._domains[drivers.domain_name(self._host, guest)] = guest.name
        self.look(guest.spec.driver, guest.name)

    def look(self, driver: str, resource: str | None = None) -> None:
        self._inputs.append(lambda now: self.core.notice(driver, resource))
        self.wake()

    def read_links(self) -> None:
        self._inputs.append(lambda now: self.core.see_links(now, health.links_of(self._host)))
        self.wake()

    def _receive(self, message: ToAgent) -> None:
        self._orders.append(message)
        if type(message) is CheckHealth:  # The host has whatever uplinks are declared for it.
            self.read_links()
        self.wake()

    def _turn(self) -> None:
        core, now = self.core, self._clock.now
        if self.paused or self._host.hung or not self.alive:
            return
        if self._host.receives and self._server.up:
            self._read_orders(now)
        inputs, self._inputs = self._inputs, []
        for each in inputs:
            each(now)
        if now >= self._sample_at and self._host.site.demand:
            self._sample_load(now)
        while True:
            reports, tasks = core.advance(now)
            if reports:
                self._send(reports)
            if not tasks:
                break
            for task in tasks:
                self._begin(task, now)
        if core.handed_over and not self.stopping:
            self.stop()
        elif self.stopping and core.may_leave(now):
            self._leave()
        else:
            self._alarm.set(core.wake)

    def _sample_load(self, now: float) -> None:
        self._sample_at = now + SAMPLE_EVERY - 0.01  # So as not to miss its heartbeat.
        if sample := load.sample_of(self._host):
            self.core.see_load(now, sample)

    def _read_orders(self, now: float) -> None:
        if self._run_id != self._server.run_id:
            self._run_id, self._orders, self._backlog = self._server.run_id, [], []
            self.core.server_changed(now)
        if self._orders:
            orders, self._orders = self._orders, []
            for order in orders:
                self.core.receive(now, order)

    def _send(self, reports: list[Report]) -> None:
        if self._host.sends and any(type(report) is Heartbeat for report in reports):
            self._host.beat_at = self._clock.now
        if not (self._host.sends and self._server.up):
            self._backlog += (report for report in reports if type(report) is not Heartbeat)
            return
        if self._backlog:
            reports, self._backlog = self._backlog + reports, []
        name, now = self._host.name, self._clock.now
        for report in reports:
            # A lost heartbeat is a silence, which only a fault of the host may cause.
            plain = type(report) is Heartbeat
            if plain and now > self._line_free_at:
                self._server.report(name, report)
                continue
            arrive = partial(self._server.report, name, report)
            self._line_free_at = max(self._line_free_at, now + self._timing.takes("message"))
            for copy, delay in enumerate((0.0,) if plain else self._timing.arrivals("report")):
                self._clock.at(self._line_free_at + (delay if copy else 0), arrive, plain)

    def _begin(self, task: Task, now: float) -> None:
        host = self._host
        if type(task) is Work and task.op in _OPERATIONS:
            work = partial(_OPERATIONS[task.op], host, task, partial(self._finish, task))
            if task.discard:
                work()
            else:  # Every driver waits for what an earlier agent began.
                host.when_free(task.resource, lambda: work() if self.alive else None)
        elif type(task) is Work and task.op == "watch":
            host.when_free(task.resource, lambda: self._finish(task, drivers.inspect(host, task)))
        elif type(task) is WriteBeat or type(task) is ReadSlots:
            storage.use_slots(host, task, partial(self._finish, task))
        elif seconds := self._timing.takes("look"):
            # Found at once and told late, so the answer is as stale as it can be.
            host.later(seconds, partial(self._finish, task, self._outcome(task)), routine=True)
        else:
            self.core.finish(now, task, self._outcome(task))

    def _outcome(self, task: Task) -> Outcome:
        match task:
            case Work():
                return drivers.inspect(self._host, task)
            case Look():
                return drivers.look(self._host, task, self._domains)
            case ListProcesses():
                return drivers.list_processes(self._host)
            case CloseGate(ledger=closed):
                permits = closed.permits
                records = {
                    name: each if each.permit in permits else replace(each, permit="")
                    for name, each in self._host.ledger.records.items()
                }
                self._host.ledger = replace(self._host.ledger, records=records)
            case Save() if self._host.disk_full:  # The counters are written in place.
                self._host.ledger = replace(
                    task.ledger,
                    records=self._host.ledger.records,
                    protection=self._host.ledger.protection,
                    terms=self._host.ledger.terms,
                    assignment=self._host.ledger.assignment,
                    covered_until=self._host.ledger.covered_until,
                )
                return "no space left on device"
            case Save():
                cover = self._host.ledger.covered_until  # It has a file of its own.
                self._host.ledger = replace(task.ledger, covered_until=cover)
            case Feed(timeout) if self._watchdog:
                return self._watchdog.feed(timeout)
            case Disarm() if self._watchdog:
                self._watchdog.disarm()
            case NoteCover(until):
                self._host.ledger = replace(self._host.ledger, covered_until=until)
            case Freeze():
                return storage.freeze(self._host)
            case Thaw():
                storage.thaw(self._host)
            case Inspect(question):
                return drivers.answer(self._host, question)
            case Define() | Undefine() | DisableAutostart() | EnableAutostart() | CutShort():
                drivers.carry_out(self._host, task)
        return None

    def _finish(self, task: Task, outcome: Outcome) -> None:
        self._inputs.append(lambda now: self.core.finish(now, task, outcome))
        self.wake()
