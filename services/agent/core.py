"""The agent's decisions, with no clock, socket or process: the simulator runs them unchanged.

Tell the core what happened, then call `advance`; call it again by `wake` at the latest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from msgspec.structs import asdict, replace

from reberth.events.definitions import Protection
from reberth.events.orders import (
    Define,
    Describe,
    DisableAutostart,
    EnableAutostart,
    Inspection,
    Order,
    Protect,
    Renewal,
    Survey,
    ToAgent,
    Undefine,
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
    Update,
)
from reberth.services.agent.charge import Charge
from reberth.services.agent.intake import Intake
from reberth.services.agent.lease import Lease, needs_lease
from reberth.services.agent.ledger import Ledger
from reberth.services.agent.roster import Roster
from reberth.services.agent.tasks import (
    Answer,
    Feed,
    Finding,
    Inspect,
    Look,
    Outcome,
    Save,
    Sight,
    Task,
    Work,
)

PATIENCE = 2.0  # How long a slow driver may hold up an incarnation's first report.
SURVEY_PATIENCE = 5.0  # And how long it may hold up what the others found.


@dataclass
class _Round:
    """A fresh look at everything, for a survey or (with none) for an incarnation's inventory."""

    survey: Survey | None
    since: int
    charges: list[Charge]
    began: float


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
        self._machine = self._told = machine
        self._interval = heartbeat
        self._roster = Roster(machine.drivers, ledger.records, ledger.protection)
        self._intake = Intake(ledger, self._roster)
        self._lease = Lease(watchdog, ledger.lapsed) if watchdog else None
        self._rounds: list[_Round] = []
        self._closing: list[tuple[int, Survey]] = []  # Each waits for that write of the ledger.
        self._remarks: list[tuple[Callable[..., Report], dict[str, Any]]] = []
        self._progress: dict[str, float] = {}
        self._surveyed: str | None = None
        self._beat_at = inf
        self._eventful = True  # False while there are only heartbeats and good monitors.
        self._introduce(now)

    @property
    def incarnation(self) -> int:
        return self._intake.incarnation

    @property
    def idle(self) -> bool:
        """Nothing is under way but heartbeats, monitors and retries."""
        charges = self._roster.charges.values()
        return not (
            self._rounds or self._closing or self._intake.offered or any(c.open for c in charges)
        )

    @property
    def empty(self) -> bool:
        """Nothing runs here, or may be about to."""
        roster = self._roster
        stopped = all(roster.shown(c).state == "stopped" for c in roster.managed())
        return stopped and self.idle and not (roster.others or roster.blind or self._intake.lapsed)

    def receive(self, now: float, message: ToAgent) -> str | None:
        """Take a message from the order stream. Returns why, if it is refused."""
        self._eventful = True
        match message:
            case Order():
                if message.host != self._host:
                    return f"it is meant for host {message.host}"
                return self._intake.offer(message)
            case Survey():
                self._interval = message.heartbeat or self._interval
                self._survey(message, now)
            case Renewal():
                if not self._lease or self._lease.device != message.device:
                    return f"the agent was not started with --watchdog {message.device}"
                if (message.boot, message.incarnation) == (self._intake.boot, self.incarnation):
                    self._lease.renew(message, now)
            case Inspection() if "libvirt" in self._machine.drivers:
                self._roster.tasks.append(Inspect(message))
            case Inspection():
                self._remarks.append((Inspected, {"id": message.id}))
            case _ if "libvirt" not in self._machine.drivers:
                return "it is meant for a host with libvirt"
            case Protect():
                self._protect(message)
            case Describe(uuid=uuid):
                if reading := self._roster.definitions.readings.get(uuid):
                    self._remarks.append((Described, {"uuid": uuid, **asdict(reading)}))
            case _ if message.boot != self._intake.boot:
                return "it is meant for another boot"
            case DisableAutostart() | EnableAutostart():
                self._roster.tasks.append(message)
            case Define() | Undefine():
                self._redefine(message)
        return None

    def _survey(self, survey: Survey, now: float) -> None:
        """The gate closes before the look, or a start by hand could slip in behind it."""
        if self._roster.close_gate(survey.close_gate):
            self._closing.append((self._intake.begun + 1, survey))
        elif self._closing and survey.close_gate:
            self._closing[-1] = (self._closing[-1][0], survey)  # It stands for the earlier one.
        else:
            self._open_round(survey, now)

    def _protect(self, change: Protect) -> None:
        roster = self._roster
        if change.since == roster.protection.digest:  # Otherwise it is late, or a repeat.
            kept = frozenset() if change.whole else roster.protection.uuids.difference(change.drop)
            roster.protection = Protection(kept.union(change.add), change.guest_state)
            roster.unsaved = True
            roster.look("libvirt")

    def _redefine(self, chore: Define | Undefine) -> None:
        """The controller asks again for whatever is passed over here and still needed."""
        roster = self._roster
        charge = roster.charges.get(chore.resource)
        if chore.resource in self._intake.offered:
            return
        if charge and (charge.seen.generation > chore.generation or charge.starting):
            return
        if isinstance(chore, Undefine):
            roster.close_gate([chore.resource])
        if not (charge and charge.open and charge.seen.op == "migrate"):
            roster.tasks.append(chore)

    def finish(self, now: float, task: Task, outcome: Outcome) -> None:
        if type(task) is Work and type(outcome) is Finding:
            self._roster.finish(task, outcome, now)
            if self._progress:
                self._progress.pop(task.resource, None)
            return
        self._eventful = True
        match task, outcome:
            case Look() as look, Sight() as sight:
                self._roster.see(look, sight, now)
            case Save(), (str() | None) as problem:
                self._intake.saved(problem, now)
                while self._closing and self._closing[0][0] <= self._intake.written:
                    self._open_round(self._closing.pop(0)[1], now)
            case Feed(), (float() | int() | str()) as fed if self._lease:
                self._lease.fed(fed)
            case Inspect(question), Answer() as answer:
                self._remarks.append((Inspected, {"id": question.id, **asdict(answer)}))
            case DisableAutostart() | EnableAutostart() | Define() | Undefine(), _:
                self._roster.look("libvirt")
            case _:
                raise TypeError(f"{outcome!r} does not answer {task!r}")

    def notice(self, driver: str, resource: str | None = None) -> None:
        """Something may have changed: a process ended, or libvirt sent an event."""
        charge = self._roster.charges.get(resource or "")
        if charge and charge.managed and not charge.domain:
            self._roster.probe(charge)
        else:
            self._roster.look(driver)

    def progress(self, resource: str, fraction: float) -> None:
        if (charge := self._roster.charges.get(resource)) and charge.busy:
            self._progress[resource] = fraction

    def server_changed(self, now: float) -> None:
        """Redis restarted or has a new primary, and may have lost what we told it."""
        self._intake.reincarnate()
        self._eventful = True
        self._introduce(now)

    def leave(self) -> list[Report]:
        return [self._stamp(Goodbye)] if self._seq else []

    def advance(self, now: float) -> tuple[list[Report], list[Task]]:
        """The reports to send, in order, and the tasks to begin, in any order."""
        roster, lease = self._roster, self._lease
        reports: list[Report] = []
        if lease:
            if lease.should_feed(now):
                roster.tasks.append(Feed())
            self._intake.lapse(lease.lapsed)
            if any(map(needs_lease, self._intake.offered.values())):
                lease.await_first(now)
        leased = not lease or lease.fresh(now)
        roster.advance(now, leased)
        wake = roster.wake
        if self._eventful or lease or roster.news or roster.unsaved or roster.reshaped:
            wake = min(wake, self._intake.advance(now, leased), self._report(now, reports))
            self._eventful = bool(self._rounds or self._intake.problem)
        if now >= self._beat_at:
            reports.append(self._beat(now))
        if lease:
            wake = min(wake, lease.wake)
            for report in reports:
                lease.sent(report.incarnation, report.seq, now)
        self.wake = wake if wake < self._beat_at else self._beat_at
        tasks, roster.tasks = roster.tasks, []
        return reports, tasks

    def _introduce(self, now: float) -> None:
        self._seq = self._revision = 0
        self._beat_at = inf
        self._rounds = [pending for pending in self._rounds if pending.survey]
        self._open_round(None, now)

    def _open_round(self, survey: Survey | None, now: float) -> None:
        roster = self._roster
        charges = [charge for charge in roster.managed() if not charge.domain or charge.wanted]
        for name, spec in survey.probe.items() if survey else ():
            if spec.driver in roster.drivers and not (charge := roster.charge(name, spec)).managed:
                charges.append(charge)
        for charge in charges:
            roster.probe(charge)
        for driver in roster.drivers:
            roster.look(driver)
        pending = _Round(survey, roster.serial, charges, now)
        self._rounds.insert(len(self._rounds) if survey else 0, pending)

    def _is_over(self, pending: _Round, now: float) -> bool:
        roster, since = self._roster, pending.since
        unseen = [d for d, at in roster.looked.items() if at <= since and d not in roster.blind]
        pending.charges = late = [c for c in pending.charges if roster.awaits(c, since)]
        if now < pending.began + PATIENCE:
            return not (unseen or late or self._intake.unrecorded)
        if pending.survey and unseen and now < pending.began + SURVEY_PATIENCE:
            return False
        for driver in unseen:
            roster.lose_sight(driver, "it is slow to answer", now)
        if pending.survey:  # An old `running` misleads nobody into a second start.
            return all(charge.seen.state != "stopped" for charge in late)
        for charge in late:
            charge.doubt()
        return True

    def _report(self, now: float, reports: list[Report]) -> float:
        """Add whatever there is to tell, and return when a round runs out of patience."""
        roster, echo = self._roster, False
        introduced, whole = self._seq > 0, False
        while self._rounds and self._is_over(self._rounds[0], now):
            survey = self._rounds.pop(0).survey
            whole |= not survey or survey.full
            self._surveyed = (survey and survey.nonce) or self._surveyed
            echo = True
        news, roster.news = roster.news, []
        redefined = roster.definitions.changes()
        if introduced:  # Definitions go first: what follows from the news may need them.
            reports += [self._revise(Redefined, uuid=uuid, summary=s) for uuid, s in redefined]
            reports += [self._revise(Update, resource=name, seen=seen) for name, seen in news]
        if introduced or whole:
            machine = self._describe()
            if whole or roster.reshaped or machine != self._told:
                reports.append(self._inventory(machine))
            for kind, fields in self._remarks:
                about = {"machine": machine} if kind is Inspected else {}
                reports.append(self._stamp(kind, **fields, **about))
            self._remarks = []
        if echo:
            self._beat_at = now
        limits = (r.began + wait for r in self._rounds for wait in (PATIENCE, SURVEY_PATIENCE))
        return min((limit for limit in limits if limit > now), default=inf)

    def _describe(self) -> Machine:
        roster, lease = self._roster, self._lease
        obstacle = self._intake.problem or (lease and lease.obstacle)
        blind = (dict.fromkeys(roster.drivers, obstacle) if obstacle else {}) | roster.blind
        watchdog = lease.timeout if lease else None
        return replace(
            self._machine,
            blind=blind,
            hazards=roster.hazards,
            watchdog=watchdog,
            no_gate=roster.no_gate,
        )

    def _inventory(self, machine: Machine) -> Report:
        roster, intake = self._roster, self._intake
        self._told, roster.reshaped = machine, False
        return self._revise(
            Inventory,
            boot_id=intake.boot_id,
            position=intake.position,
            machine=machine,
            resources={charge.name: roster.shown(charge) for charge in roster.known()},
            others=dict(roster.others),
            definitions=roster.definitions.summaries(),
            protection=intake.protection.digest if "libvirt" in roster.drivers else None,
        )

    def _beat(self, now: float) -> Heartbeat:
        self._beat_at = now + self._interval
        self._seq += 1
        return Heartbeat(
            identity=self._intake.identity,
            boot=self._intake.boot,
            incarnation=self._intake.incarnation,
            seq=self._seq,
            revision=self._revision,
            surveyed=self._surveyed,
            progress=self._progress.copy(),
        )

    def _revise(self, kind: Callable[..., Report], /, **fields: Any) -> Report:
        self._revision += 1
        return self._stamp(kind, **fields)

    def _stamp(self, kind: Callable[..., Report], /, **fields: Any) -> Report:
        self._seq += 1
        intake = self._intake
        return kind(
            identity=intake.identity,
            boot=intake.boot,
            incarnation=intake.incarnation,
            seq=self._seq,
            revision=self._revision,
            **fields,
        )
