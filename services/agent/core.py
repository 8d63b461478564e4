"""The agent's decisions, with no clock, socket or process: the simulator runs them unchanged.

Tell the core what happened, then call `advance`; call it again by `wake` at the latest.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, cast

from msgspec.structs import asdict, replace

from reberth.events.definitions import Protection
from reberth.events.errors import BadInput
from reberth.events.load import HostLoad
from reberth.events.orders import (
    CheckHealth,
    CutShort,
    Define,
    Describe,
    DisableAutostart,
    EnableAutostart,
    Inspection,
    Order,
    Protect,
    Remember,
    Renewal,
    Reset,
    SlotDuties,
    Survey,
    ToAgent,
    Undefine,
    Witness,
    unpacked,
)
from reberth.events.reports import (
    Described,
    Goodbye,
    Heartbeat,
    Inspected,
    Inventory,
    Machine,
    Redefined,
    Report,
    ShuttingDown,
    Update,
)
from reberth.events.slots import Health
from reberth.services.agent.departure import Departure
from reberth.services.agent.health.checks import HealthChecks
from reberth.services.agent.health.uplinks import Links
from reberth.services.agent.ledger import Ledger
from reberth.services.agent.load.window import Sample, Window
from reberth.services.agent.numbering import Numbering
from reberth.services.agent.order_queue import OrderQueue
from reberth.services.agent.progress import Progress
from reberth.services.agent.resource_table import ResourceTable
from reberth.services.agent.self_fencing.feeding import Feeding
from reberth.services.agent.self_fencing.lease import needs_lease
from reberth.services.agent.slots import checks
from reberth.services.agent.slots.duties import Slots
from reberth.services.agent.slots.operations import ReadSlots, SlotOutcome, WriteBeat
from reberth.services.agent.surveys import Surveys
from reberth.services.agent.tasks import (
    Armed,
    CloseGate,
    Disarm,
    DriverListing,
    Feed,
    Finding,
    Freeze,
    Inspect,
    InspectionResult,
    ListProcesses,
    Look,
    NoteCover,
    Outcome,
    ProcessListing,
    Save,
    Task,
    Thaw,
    Work,
)

START_PATIENCE = 5.0  # How long a start may wait for a host that cannot act.


class Core:
    def __init__(
        self,
        host: str,
        ledger: Ledger,
        machine: Machine,
        now: float,
        heartbeat: float = 1.0,
        watchdog: str | None = None,
    ) -> None:
        """`ledger` comes from `begin`, and its boot and incarnation are already on disk."""
        self.wake = now
        self._host = host
        self._machine = self._told = replace(machine, unpacks=True)
        self._interval = heartbeat
        self._table = ResourceTable(machine.drivers, ledger.records, ledger.protection)
        self._orders_in = OrderQueue(ledger, self._table)
        self._slots = Slots(ledger.identity, ledger.boot, ledger.assignment)
        self._feeding = Feeding(watchdog, ledger, self._table, self._slots) if watchdog else None
        self._checks = HealthChecks(self._table, self._slots)
        self._window = Window()
        self._load: HostLoad | None = None  # For the next heartbeat.
        self._departure = Departure(self._table, self._orders_in, self._feeding)
        self._surveys = Surveys(self._table, self._orders_in)
        self._remarks: list[tuple[Callable[..., Report], dict[str, Any]]] = []
        self._progress = Progress(self._table)
        self._surveyed: str | None = None
        self._witnessed = 0
        self._beat_at = self._give_up_at = inf
        self._eventful = True  # False while there are only heartbeats and good monitors.
        self._introduce(now)

    @property
    def incarnation(self) -> int:
        return self._orders_in.incarnation

    @property
    def idle(self) -> bool:
        """Nothing is under way but heartbeats, monitors and retries."""
        resources = self._table.resources.values()
        return self._surveys.idle and not (
            self._orders_in.offered or any(c.open for c in resources)
        )

    def receive(self, now: float, message: ToAgent) -> str | None:
        """Take a message from the order stream. Returns why, if it is refused."""
        self._eventful = True
        try:
            message = unpacked(message)
        except BadInput as error:
            return error.message
        match message:
            case Order():
                if message.host != self._host:
                    return f"it is meant for host {message.host}"
                return self._orders_in.offer(message)
            case Survey():
                self._interval = message.heartbeat or self._interval
                self._surveys.ask(message, now)
            case Renewal(device=device) if not self._feeding or self._feeding.path != device:
                return f"the agent was not started with --watchdog {device}"
            case Witness() | Remember() | Renewal() | SlotDuties() | CheckHealth():
                if (message.boot, message.incarnation) == (self._orders_in.boot, self.incarnation):
                    self._take_current(message, now)
            case Reset(identity=identity, boot=boot):
                if self._feeding and (identity, boot) == (
                    self._orders_in.identity,
                    self._orders_in.boot,
                ):
                    self._feeding.doom()
            case Inspection(storage=str()) if check := self._slots.check(message, self._host, now):
                self._table.tasks.append(check)
            case Inspection(storage=None) if "libvirt" in self._machine.drivers:
                self._table.tasks.append(Inspect(message))
            case Inspection():
                self._remarks.append((Inspected, {"id": message.id}))
            case _ if "libvirt" not in self._machine.drivers:
                return "it is meant for a host with libvirt"
            case Protect():
                self._protect(message)
            case Describe(uuid=uuid):
                if reading := self._table.definitions.readings.get(uuid):
                    self._remarks.append((Described, {"uuid": uuid, **asdict(reading)}))
            case _ if message.boot != self._orders_in.boot:
                return "it is meant for another boot"
            case DisableAutostart() | EnableAutostart():
                self._table.tasks.append(message)
            case Define() | Undefine():
                self._redefine(message)
            case CutShort():
                entry = self._table.resources.get(message.resource)
                if entry and entry.busy and entry.seen.generation == message.generation:
                    self._table.tasks.append(message)
        return None

    def _take_current(
        self, notice: Witness | Remember | Renewal | SlotDuties | CheckHealth, now: float
    ) -> None:
        match notice:
            case Witness():
                self._witnessed, self._beat_at = max(self._witnessed, notice.position), now
            case Remember():
                self._orders_in.remember(notice.position)
            case Renewal() if self._feeding:
                self._feeding.renew(notice, now)
            case SlotDuties():
                self._table.unsaved |= notice.assignment != self._slots.assignment
                self._slots.take(notice)
            case CheckHealth():
                self._checks.take(notice.duties)

    def _protect(self, change: Protect) -> None:
        table = self._table
        if change.since == table.protection.digest:  # Otherwise it is late, or a repeat.
            kept = frozenset() if change.whole else table.protection.uuids.difference(change.drop)
            table.protection = Protection(kept.union(change.add), change.guest_state)
            table.unsaved = True
            table.look("libvirt")

    def _redefine(self, chore: Define | Undefine) -> None:
        """The controller asks again for whatever is passed over here and still needed."""
        table = self._table
        entry = table.resources.get(chore.resource)
        if chore.resource in self._orders_in.offered:
            return
        if entry and (entry.seen.generation > chore.generation or entry.starting):
            return
        if isinstance(chore, Undefine):
            table.close_gate([chore.resource])
        if not (entry and entry.open and entry.seen.op == "migrate"):
            table.tasks.append(chore)

    def finish(self, now: float, task: Task, outcome: Outcome) -> None:
        if type(task) is Work and type(outcome) is Finding:
            self._checks.finish(now, task, outcome)
            self._progress.end(task.resource)
            if self._feeding and task.op in ("start", "stop") and outcome.result == "ok":
                self._feeding.quarantine.hurry()
            return
        if isinstance(task, checks.CheckSlots):
            self._remarks.append((Inspected, checks.answer(task, cast(SlotOutcome, outcome))))
            self._eventful = True
            return
        if isinstance(task, WriteBeat | ReadSlots):
            self._slots.finish(task, cast(SlotOutcome, outcome), now)
            if type(task) is WriteBeat:
                self._checks.beat_ended(now, task, outcome)
            return
        self._eventful = True
        match task, outcome:
            case Look() as look, DriverListing() as listed:
                self._checks.see(now, look, listed)
            case Save(ledger), (str() | None) as problem:
                if self._feeding and not problem:
                    self._feeding.saved(ledger, whole=True)
                self._orders_in.saved(problem, now)
                self._surveys.open_behind_gate(now)
            case CloseGate() as closing, (str() | None) as problem:
                if self._feeding and not problem:
                    self._feeding.saved(closing.ledger, whole=False)
                self._orders_in.gate_closed(closing, problem)
                self._surveys.open_behind_gate(now)
            case ListProcesses(serial), ProcessListing(guests):
                self._table.see_processes(serial, guests)
            case Feed(), (Armed() | str()) as fed if self._feeding:
                self._feeding.fed(fed)
            case (Freeze() | Thaw()) as step, (str() | None) as problem if self._feeding:
                self._feeding.quarantine.finish(step, problem)
            case Disarm() | NoteCover(), None:
                pass
            case Inspect(question), InspectionResult() as answer:
                self._remarks.append((Inspected, {"id": question.id, **asdict(answer)}))
            case DisableAutostart() | EnableAutostart() | Define() | Undefine() | CutShort(), _:
                self._table.look("libvirt")
            case _:
                raise TypeError(f"{outcome!r} does not answer {task!r}")

    def notice(self, driver: str, resource: str | None = None) -> None:
        """Something may have changed: a process ended, or libvirt sent an event."""
        entry = self._table.resources.get(resource or "")
        if entry and entry.managed and not entry.domain:
            self._table.probe(entry)
        else:
            self._table.look(driver)

    def allow(self, resource: str, until: float) -> None:
        self._progress.allow(resource, until)

    def see_links(self, now: float, links: Links) -> None:
        self._checks.see_links(now, links)

    def see_load(self, now: float, sample: Sample) -> None:
        self._window.add(now, sample)
        self._load = self._window.report(
            {e.domain: e.name for e in self._table.managed() if e.domain}
        )

    def progress(self, resource: str, fraction: float, ends_in: float | None = None) -> None:
        self._progress.note(resource, fraction, ends_in)

    def server_changed(self, now: float) -> None:
        """Redis restarted or has a new primary, and may have lost what we told it."""
        self._orders_in.reincarnate()
        self._slots.server_changed()
        self._eventful = True
        self._introduce(now)

    def shut_down(self, now: float) -> None:
        """The host is going down. Call `advance` until `handed_over`, then `prepare_to_leave`."""
        self._departure.shut_down(now)
        if self._numbering.introduced:
            self._beat_at = now

    @property
    def handed_over(self) -> bool:
        handover = self._departure.handover
        return bool(handover and handover.over)

    def prepare_to_leave(self, now: float) -> None:
        """The agent is to stop. Keep calling `advance` until `may_leave`, then `leave`."""
        self._departure.begin_to_leave()
        self.wake = now

    def may_leave(self, now: float) -> bool:
        return self._departure.may_leave(now)

    def leave(self) -> list[Report]:
        return [self._numbering.stamp(Goodbye)] if self._numbering.introduced else []

    def advance(self, now: float) -> tuple[list[Report], list[Task]]:
        """The reports to send, in order, and the tasks to begin, in any order."""
        table, feeding, orders_in = self._table, self._feeding, self._orders_in
        departure = self._departure
        reports: list[Report] = []
        if self._checks.held:
            self._checks.release(now)
            self._eventful = True
        if feeding:
            if departure.leaving:
                departure.let_go_of_watchdog(now, feeding, self.idle)
            feeding.advance(now)
            if any(map(needs_lease, orders_in.offered.values())):
                feeding.lease.await_first(now)
        if now >= self._slots.wake:
            table.tasks += self._slots.advance(now, self.incarnation, partial(self._health, now))
        if self._orders_in.offered or self._give_up_at < inf:
            self._give_up_starts(now)
        leased = not feeding or feeding.allows_starts(now)
        table.advance(now, leased)
        wake = min(table.wake, self._give_up_at, self._slots.wake)
        if self._eventful or feeding or table.news or table.unsaved or table.reshaped:
            retry_at = orders_in.advance(now, leased, self._complete)
            wake = min(wake, retry_at, self._report(now, reports))
            self._eventful = bool(self._surveys.under_way or self._orders_in.problem)
        if now >= self._beat_at:
            reports.append(self._beat(now))
            wake = now if self._checks.held else wake  # They may have waited for that heartbeat.
            if departure.handover:
                reports.append(self._numbering.stamp(ShuttingDown))
        departure.review_handover(now, bool(self._progress.fractions))
        if feeding:
            wake = min(wake, feeding.wake)
            for report in reports:
                feeding.lease.sent(report.incarnation, report.seq, now)
        self.wake = wake if wake < self._beat_at else self._beat_at
        tasks, table.tasks = table.tasks, []
        return reports, tasks

    @property
    def _obstacle(self) -> str | None:
        return self._orders_in.problem or (self._feeding.obstacle if self._feeding else None)

    def _complete(self, ledger: Ledger) -> Ledger:
        ledger = replace(ledger, assignment=self._slots.assignment)
        return self._feeding.recorded_in(ledger) if self._feeding else ledger

    def _health(self, now: float) -> Health:
        running = sum(each.seen.state == "running" for each in self._table.managed())
        disclaimed = bool(self._feeding and self._feeding.disclaimed)
        uplinks_down = self._checks.uplinks_down(now)
        return Health(running, uplinks_down, self._table.quarantined, disclaimed=disclaimed)

    def _give_up_starts(self, now: float) -> None:
        """A new incarnation voids the orders not yet accepted, so another host can have them."""
        offered = self._orders_in.offered.values()
        if not (self._obstacle and any(order.op == "start" for order in offered)):
            self._give_up_at = inf
        elif now < self._give_up_at:
            self._give_up_at = min(self._give_up_at, now + START_PATIENCE)
        else:
            self._give_up_at = inf
            self.server_changed(now)

    def _introduce(self, now: float) -> None:
        self._numbering = Numbering(self._orders_in)
        self._beat_at = inf
        self._surveys.introduce(now)

    def _report(self, now: float, reports: list[Report]) -> float:
        """Add whatever there is to tell, and return when a round runs out of patience."""
        table, echo = self._table, False
        introduced, whole = self._numbering.introduced, False
        for survey in self._surveys.take_ended(now):
            whole |= not survey or survey.full
            self._surveyed = (survey and survey.nonce) or self._surveyed
            echo = True
        news, table.news = table.news, []
        redefined = table.definitions.changes()
        if introduced:  # Definitions go first: what follows from the news may need them.
            revise = self._numbering.revise
            reports += [revise(Redefined, uuid=uuid, summary=s) for uuid, s in redefined]
            reports += [revise(Update, resource=name, seen=seen) for name, seen in news]
        if introduced or whole:
            machine = self._describe()
            if whole or table.reshaped or machine != self._told:
                reports.append(self._inventory(machine))
            for kind, fields in self._remarks:
                about = {"machine": machine} if kind is Inspected else {}
                reports.append(self._numbering.stamp(kind, **fields, **about))
            self._remarks = []
        if echo:
            self._beat_at = now
        return self._surveys.wake(now)

    def _describe(self) -> Machine:
        table, obstacle = self._table, self._obstacle
        blind = (dict.fromkeys(table.drivers, obstacle) if obstacle else {}) | table.blind
        machine = replace(
            self._machine,
            blind=blind,
            still_seen=() if self._orders_in.gate_stuck else tuple(filter(table.sees, blind)),
            hazards=table.hazards,
            no_gate=table.no_gate,
            unreadable_secrets=table.unreadable_secrets.copy(),
        )
        return self._feeding.describe(machine) if self._feeding else machine

    def _inventory(self, machine: Machine) -> Report:
        table, orders_in = self._table, self._orders_in
        self._told, table.reshaped = machine, False
        return self._numbering.revise(
            Inventory,
            boot_id=orders_in.boot_id,
            position=orders_in.position,
            machine=machine,
            resources={entry.name: table.shown(entry) for entry in table.known()},
            others=dict(table.others),
            definitions=table.definitions.summaries(),
            protection=orders_in.protection.digest if "libvirt" in table.drivers else None,
        )

    def _beat(self, now: float) -> Heartbeat:
        interval = self._interval
        if self._feeding and now < (until := self._feeding.lease.until):
            interval = min(interval, max((until - now) / 2, 1.0))  # The pool's may have just grown.
        self._beat_at = now + interval
        faults, load, self._load = self._slots.faults(now), self._load, None
        return self._numbering.stamp(
            Heartbeat,
            surveyed=self._surveyed,
            witnessed=self._witnessed,
            progress=self._progress.fractions.copy(),
            ends_in=self._progress.ends_in.copy(),
            remembered=self._orders_in.remembered,
            duties=self._slots.stamp,
            storage=faults,
            health=self._checks.report(now, faults),
            readings=self._slots.readings(now),
            in_time=self._progress.in_time(now),
            load=load,
        )
