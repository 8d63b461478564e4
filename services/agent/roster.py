"""All the resources on a host, and the driver work that keeps our knowledge of them true."""

from collections.abc import Iterable
from heapq import heappop, heappush
from math import inf

from msgspec.structs import replace

from reberth.events.definitions import Protection
from reberth.events.orders import Order
from reberth.events.reports import Domain, Seen
from reberth.events.spec import ResourceSpec
from reberth.services.agent.charge import PRESENT, Charge
from reberth.services.agent.definitions import Definitions
from reberth.services.agent.lease import needs_lease
from reberth.services.agent.ledger import Record
from reberth.services.agent.tasks import (
    RUNNING,
    STOPPED,
    VANISHED,
    Finding,
    Look,
    Sight,
    Task,
    Work,
    unreachable,
)

RETRY = 2.0  # Between tries of a driver or a disk that does not answer.


class Roster:
    """Results pile up in `tasks`, `news`, `unsaved` and `reshaped` for the core to collect."""

    def __init__(
        self, drivers: tuple[str, ...], records: dict[str, Record], protection: Protection
    ) -> None:
        self.drivers = drivers
        self.protection = protection
        self.definitions = Definitions()
        self.no_gate = ""
        self.charges = {name: Charge.recall(name, record) for name, record in records.items()}
        self.others: dict[str, Domain] = {}
        self.hazards: dict[str, tuple[str, ...]] = {}
        self.blind: dict[str, str] = {
            charge.spec.driver: "the agent was restarted without this driver"
            for charge in self.managed()
            if charge.spec.driver not in drivers and charge.seen.state != "stopped"
        }
        self.serial = 0
        self.looked = dict.fromkeys(drivers, 0)  # The serial of each driver's latest sight.
        self.tasks: list[Task] = []
        self.news: list[tuple[str, Seen]] = []
        self.unsaved = False
        self.reshaped = False  # Something changed that only an inventory tells.
        self.stirred = dict(self.charges)  # Those that may have something to begin.
        self._timers: list[tuple[float, str]] = []
        self._look_at: dict[str, float] = {}
        self._looking: set[str] = set()
        self._next_look = inf

    @property
    def wake(self) -> float:
        if self._timers and self._timers[0][0] < self._next_look:
            return self._timers[0][0]
        return self._next_look

    def managed(self) -> Iterable[Charge]:
        return (charge for charge in self.charges.values() if charge.managed)

    def known(self) -> Iterable[Charge]:
        """The managed, and the forgotten for the sake of their generations."""
        return (c for c in self.charges.values() if c.managed or c.seen.generation)

    def shown(self, charge: Charge) -> Seen:
        return charge.shown(charge.managed and charge.spec.driver in self.blind)

    def tell(self, charge: Charge) -> None:
        self.news.append((charge.name, self.shown(charge)))

    def charge(self, name: str, spec: ResourceSpec) -> Charge:
        """The resource's charge; a new one is not managed until it is ordered or found."""
        charge = self.charges.get(name)
        if charge is None:
            charge = self.charges[name] = Charge(name, spec, Seen("stopped"))
        if not charge.managed and not charge.busy:
            charge.spec, charge.seen = spec, replace(charge.seen, state="stopped", cause=None)
            charge.identify(self.definitions.identities)
        return charge

    def accept(self, order: Order) -> None:
        charge = self.stirred[order.resource] = self.charge(order.resource, order.spec)
        if not charge.managed and (other := self.others.get(charge.domain or "")):
            charge.seen = replace(charge.seen, state="incoming" if other.incoming else "running")
        charge.accept(order)
        charge.identify(self.definitions.identities)

    def close_gate(self, names: Iterable[str]) -> bool:
        """Say whether it was open to any of them. One that is then seen running gets it back."""
        charges = filter(None, map(self.charges.get, names))
        permitted = [charge for charge in charges if charge.permitted and not charge.starting]
        for charge in permitted:
            charge.permitted, self.unsaved = False, True
        return bool(permitted)

    def look(self, driver: str, at: float = -inf) -> None:
        if driver in self.drivers:
            self._look_at[driver] = min(at, self._look_at.get(driver, inf))
            self._plan_looks()

    def probe(self, charge: Charge) -> None:
        if charge.spec.driver in self.drivers:
            charge.wanted = charge.wanted or "probe"
            self.stirred[charge.name] = charge

    def awaits(self, charge: Charge, since: int) -> bool:
        """Whether a look at the resource, begun after serial `since`, is still to come."""
        coming = (charge.wanted or charge.busy) and charge.spec.driver not in self.blind
        return bool(coming) and charge.looked <= since and not (charge.open or charge.settling)

    def lose_sight(self, driver: str, why: str, now: float) -> None:
        self.blind[driver] = why
        self.look(driver, now + RETRY)

    def advance(self, now: float, leased: bool) -> None:
        timers = self._timers
        while timers and timers[0][0] <= now:
            due, name = heappop(timers)
            charge = self.charges[name]
            if charge.due == due:
                charge.due = inf
                if not charge.wanted:
                    charge.wanted = "monitor" if charge.monitored else "probe"
                self.stirred[name] = charge
        if self.stirred:
            stirred, self.stirred = self.stirred, {}
            for charge in stirred.values():
                if not charge.busy:
                    self._begin(charge, now, leased)
        if self._next_look <= now:
            self._begin_looks(now)

    def _begin(self, charge: Charge, now: float, leased: bool) -> None:
        if charge.waiting and (leased or not needs_lease(charge.waiting)):
            self._carry_out(charge, charge.waiting, now)
            return
        if charge.waiting:
            self.stirred[charge.name] = charge
        if charge.wanted and charge.spec.driver not in self.blind:
            self.serial += 1
            charge.busy = Work(self.serial, charge.wanted, charge.name, charge.spec, charge.ran)
            charge.wanted = None
            self.tasks.append(charge.busy)

    def _carry_out(self, charge: Charge, order: Order, now: float) -> None:
        charge.waiting = charge.wanted = None
        if order.op == "forget":
            self._forget(charge)
            return
        self.serial += 1
        spec, route = charge.spec, (order.peer, order.uri, order.unsafe, order.launch)
        work = Work(self.serial, order.op, charge.name, spec, charge.ran, *route)
        charge.ordered, charge.busy = order, work
        if spec.driver in self.drivers:
            self.tasks.append(work)
        elif spec.driver in self.blind:
            self.finish(work, unreachable(self.blind[spec.driver]), now)
        elif order.op in ("stop", "watch"):
            self.finish(work, STOPPED, now)
        else:
            lack = f"the agent runs without the {spec.driver} driver; see its --drivers"
            self.finish(work, Finding("stopped", "failed", lack, "hard"), now)

    def _forget(self, charge: Charge) -> None:
        charge.forget()
        charge.due, self.unsaved = inf, True
        self.tell(charge)
        if charge.domain and charge.seen.state != "stopped":
            self.others[charge.domain] = Domain(
                charge.spec.memory, charge.spec.cpus, uuid=charge.uuid
            )
            self.reshaped = True
            self.look("libvirt")

    def finish(self, work: Work, found: Finding, now: float) -> None:
        charge = self.charges[work.resource]
        charge.busy, charge.looked = None, work.serial
        if found.result == "unreachable":
            self.reshaped |= work.spec.driver not in self.blind
            self.lose_sight(work.spec.driver, found.message, now)
        elif work.spec.driver in self.blind:
            self.look(work.spec.driver)
        if charge.ordered:
            order, charge.ordered = charge.ordered, None
            charge.conclude(order, found)
            self._changed(charge)
        elif found.result == "unreachable":
            charge.wanted = charge.wanted or work.op
        elif work.serial > charge.changed and charge.observe(found, work.op == "monitor"):
            self._changed(charge)
        if charge.waiting or charge.wanted:
            self.stirred[charge.name] = charge
        self._schedule(charge, now)

    def _changed(self, charge: Charge) -> None:
        charge.changed, self.unsaved = self.serial, True
        charge.due = inf
        if charge.wanted == "monitor":
            charge.wanted = None
        if self.others.pop(charge.domain or "", None):
            self.reshaped = True
        self.news.append((charge.name, charge.shown(blind=False)))

    def _schedule(self, charge: Charge, now: float) -> None:
        if charge.due == inf and (charge.monitored or charge.seen.state == "unknown"):
            spec = charge.spec
            if charge.managed and spec.driver in self.drivers:
                charge.due = now + spec.monitor_interval
                heappush(self._timers, (charge.due, charge.name))

    def _plan_looks(self) -> None:
        free = (at for driver, at in self._look_at.items() if driver not in self._looking)
        self._next_look = min(free, default=inf)

    def _begin_looks(self, now: float) -> None:
        for driver, at in list(self._look_at.items()):
            if at <= now and driver not in self._looking:
                del self._look_at[driver]
                self._looking.add(driver)
                self.serial += 1
                here = (c for c in self.managed() if c.spec.driver == driver and c.monitored)
                expected = tuple(c.domain for c in here if c.domain and c.seen.state != "stopped")
                self.tasks.append(Look(self.serial, driver, expected, self.protection))
        self._plan_looks()

    def see(self, look: Look, sight: Sight, now: float) -> None:
        driver = look.driver
        self._looking.discard(driver)
        self._plan_looks()
        if sight.blind is not None:
            self.lose_sight(driver, sight.blind, now)
            return
        if self.blind.pop(driver, None) is not None:
            self.reshaped = True
            self._regain(driver)
        if driver != "libvirt" or self._see_domains(look, sight, now):
            self.looked[driver] = look.serial

    def _regain(self, driver: str) -> None:
        for charge in self.charges.values():
            if charge.spec.driver == driver:
                self.stirred[charge.name] = charge
                if charge.managed and not charge.domain:
                    self.probe(charge)

    def _see_domains(self, look: Look, sight: Sight, now: float) -> bool:
        """Say whether the sight still holds: an order may have ended since it began."""
        others, holds = dict(sight.domains), True
        if self.definitions.take(sight.definitions):
            for charge in self.charges.values():
                charge.identify(self.definitions.identities)
        for charge in self.managed():
            if not (domain := charge.domain):
                continue
            active = sight.domains.get(domain)
            others.pop(domain, None)
            usual = VANISHED if not active else Finding("incoming") if active.incoming else RUNNING
            found = sight.findings.get(domain, usual)
            unseen = active is not None and charge.seen.state == "stopped"
            if charge.ordered or charge.settling:
                if unseen and not charge.starting:
                    charge.seen = replace(charge.seen, state=found.state, cause=None)
                    self.tell(charge)
            elif look.serial <= charge.changed:
                holds &= not unseen or charge.seen.op == "stop"
                if unseen or (not active and charge.seen.state in PRESENT):
                    self.look("libvirt")
            elif charge.observe(found, monitor=False):
                self._changed(charge)
            elif found.state == "running" and not (charge.permitted or charge.waiting):
                charge.permitted = self.unsaved = True
            self._schedule(charge, now)
        if (others, sight.hazards, sight.no_gate) != (self.others, self.hazards, self.no_gate):
            self.others, self.hazards, self.no_gate = others, sight.hazards, sight.no_gate
            self.reshaped = True
        return holds
