"""All the resources on a host, and the driver work that keeps our knowledge of them true."""

from collections.abc import Iterable
from heapq import heappop, heappush
from math import inf

from msgspec.structs import replace

from reberth.events.definitions import Protection
from reberth.events.orders import Order
from reberth.events.reports import Domain, Seen
from reberth.events.spec import ResourceSpec, StorageSpec
from reberth.services.agent.definitions import Definitions
from reberth.services.agent.ledger import Record
from reberth.services.agent.managed_resource import PRESENT, ManagedResource
from reberth.services.agent.self_fencing.lease import needs_lease
from reberth.services.agent.tasks import (
    RUNNING,
    STOPPED,
    VANISHED,
    DriverListing,
    Finding,
    ListProcesses,
    Look,
    Task,
    Work,
    unreachable,
)

RETRY = 2.0  # Between tries of a driver or a disk that does not answer.
HEALTH_POLL = 1.0  # Between monitors in a start period.


class ResourceTable:
    """Results pile up in `tasks`, `news`, `unsaved` and `reshaped` for the core to collect."""

    def __init__(
        self, drivers: tuple[str, ...], records: dict[str, Record], protection: Protection
    ) -> None:
        self.drivers = drivers
        self.protection = protection
        self.definitions = Definitions()
        self.no_gate = ""
        self.storage: dict[str, StorageSpec] = {}
        self.resources = {
            name: ManagedResource.recall(name, record) for name, record in records.items()
        }
        self.others: dict[str, Domain] = {}
        self.hazards: dict[str, tuple[str, ...]] = {}
        self.blind: dict[str, str] = {
            entry.spec.driver: "the agent was restarted without this driver"
            for entry in self.managed()
            if entry.spec.driver not in drivers and entry.seen.state != "stopped"
        }
        self._processes: dict[str, str] | None = None  # Names by UUID, while libvirt is blind.
        self._processes_listed = 0  # The serial of that listing.
        self._listing_processes = self._list_again = False
        self.unreadable_secrets: dict[str, str] = {}
        self.serial = 0
        self.looked = dict.fromkeys(drivers, 0)  # The serial of each driver's latest sight.
        self.tasks: list[Task] = []
        self.news: list[tuple[str, Seen]] = []
        self.unsaved = False
        self.quarantined = False  # Then a monitor would only find our own doing.
        self.reshaped = False  # Something changed that only an inventory tells.
        self.dirty = dict(self.resources)  # Those that may have something to begin.
        self._timers: list[tuple[float, str]] = []
        self._look_at: dict[str, float] = {}
        self._looking: set[str] = set()
        self._next_look = inf

    @property
    def wake(self) -> float:
        if self._timers and self._timers[0][0] < self._next_look:
            return self._timers[0][0]
        return self._next_look

    def managed(self) -> Iterable[ManagedResource]:
        return (entry for entry in self.resources.values() if entry.managed)

    def known(self) -> Iterable[ManagedResource]:
        """The managed, and the forgotten for the sake of their generations."""
        return (c for c in self.resources.values() if c.managed or c.seen.generation)

    def shown(self, entry: ManagedResource) -> Seen:
        blind = entry.managed and entry.spec.driver in self.blind
        return entry.shown(blind and not self._has_no_process(entry))

    def _has_no_process(self, entry: ManagedResource) -> bool:
        """Only what had stopped already: without libvirt, nobody can say why a guest went."""
        found = self._processes
        if found is None or not entry.domain or entry.seen.state != "stopped":
            return False
        return entry.uuid not in found and entry.domain not in found.values()

    def sees(self, driver: str) -> bool:
        return driver not in self.blind or (driver == "libvirt" and self._processes is not None)

    @property
    def _needs_processes(self) -> bool:
        return "libvirt" in self.blind and "libvirt" in self.drivers

    def list_processes(self) -> None:
        self._list_again = self._listing_processes
        if self._needs_processes and not self._listing_processes:
            self.serial += 1
            self._listing_processes = True
            self.tasks.append(ListProcesses(self.serial))

    def awaits_processes(self, since: int) -> bool:
        return self._needs_processes and self._processes_listed <= since

    def doubt_processes(self) -> None:
        self.reshaped |= self._processes is not None
        self._processes = None

    def see_processes(self, serial: int, found: dict[str, str] | None) -> None:
        """A process may be paused or still starting, so a new one counts as `incoming`."""
        self._listing_processes = False
        if self._needs_processes:
            self.reshaped |= found != self._processes
            self._processes, self._processes_listed = found, serial
            ours = {entry.uuid or entry.domain for entry in self.managed()}
            for uuid, name in (found or {}).items():
                other = self.others.get(name)
                if not ({uuid, name} & ours or (other and other.uuid == uuid)):
                    reading = self.definitions.readings.get(uuid)
                    size = (reading.summary.memory, reading.summary.cpus) if reading else (0, 0)
                    disk = reading.summary.disk if reading else ""
                    self.others[name], self.reshaped = Domain(*size, True, uuid, disk), True
        if self._list_again:
            self.list_processes()

    def tell(self, entry: ManagedResource) -> None:
        self.news.append((entry.name, self.shown(entry)))

    def entry(self, name: str, spec: ResourceSpec) -> ManagedResource:
        """The resource's charge; a new one is not managed until it is ordered or found."""
        entry = self.resources.get(name)
        if entry is None:
            entry = self.resources[name] = ManagedResource(name, spec, Seen("stopped"))
        if not entry.managed and not entry.busy:
            entry.spec, entry.seen = spec, replace(entry.seen, state="stopped", cause=None)
            entry.identify(self.definitions.identities)
        return entry

    def accept(self, order: Order) -> None:
        entry = self.dirty[order.resource] = self.entry(order.resource, order.spec)
        if not entry.managed and (other := self.others.get(entry.domain or "")):
            entry.seen = replace(entry.seen, state="incoming" if other.incoming else "running")
            entry.ran = not other.incoming
        if order.op == "watch" and order.peer and entry.domain:
            entry.ran = True  # It may have ended here unseen, during a migration.
        entry.accept(order)
        entry.identify(self.definitions.identities)

    def close_gate(self, names: Iterable[str]) -> bool:
        """Say whether it was open to any of them. One that is then seen running gets it back."""
        resources = filter(None, map(self.resources.get, names))
        permitted = [entry for entry in resources if entry.permitted and not entry.starting]
        for entry in permitted:
            was_startable = self.shown(entry).startable
            entry.permitted, self.unsaved = False, True
            if was_startable:
                self.tell(entry)
        return bool(permitted)

    def look(self, driver: str, at: float = -inf) -> None:
        if driver in self.drivers:
            self._look_at[driver] = min(at, self._look_at.get(driver, inf))
            self._plan_looks()

    def probe(self, entry: ManagedResource) -> None:
        if entry.spec.driver in self.drivers:
            if not entry.wanted or self._is_postponed(entry):
                entry.wanted = "probe"
            self.dirty[entry.name] = entry

    def awaits(self, entry: ManagedResource, since: int) -> bool:
        """Whether a look at the resource, begun after serial `since`, is still to come."""
        coming = (entry.wanted or entry.busy) and entry.spec.driver not in self.blind
        return bool(coming) and entry.looked <= since and not (entry.open or entry.settling)

    def mark_unreachable(self, driver: str, why: str, now: float) -> None:
        self.blind[driver] = why
        self.look(driver, now + RETRY)
        if driver == "libvirt":
            self.list_processes()

    def advance(self, now: float, leased: bool) -> None:
        timers = self._timers
        while timers and timers[0][0] <= now:
            due, name = heappop(timers)
            entry = self.resources[name]
            if entry.due == due:
                entry.due = inf
                if not entry.wanted:
                    entry.wanted = "monitor" if entry.monitored else "probe"
                self.dirty[name] = entry
        if self.dirty:
            dirty, self.dirty = self.dirty, {}
            for entry in dirty.values():
                if not entry.busy:
                    self._begin(entry, now, leased)
        if self._next_look <= now:
            self._begin_looks(now)

    def _begin(self, entry: ManagedResource, now: float, leased: bool) -> None:
        if entry.waiting and (leased or not needs_lease(entry.waiting)):
            self._carry_out(entry, entry.waiting, now)
            return
        if entry.waiting:
            self.dirty[entry.name] = entry
        if entry.wanted and entry.spec.driver not in self.blind and not self._is_postponed(entry):
            self.serial += 1
            entry.busy = Work(self.serial, entry.wanted, entry.name, entry.spec, entry.ran)
            entry.wanted = None
            self.tasks.append(entry.busy)

    def _is_postponed(self, entry: ManagedResource) -> bool:
        return self.quarantined and entry.wanted == "monitor"

    def _carry_out(self, entry: ManagedResource, order: Order, now: float) -> None:
        entry.waiting = entry.wanted = None
        if order.op == "forget":
            self._forget(entry)
            return
        self.serial += 1
        spec = entry.spec
        route = order.peer, order.uri, order.unsafe, order.launch, order.address, order.bandwidth
        work = Work(self.serial, order.op, entry.name, spec, entry.ran, *route, order.discard)
        entry.ordered, entry.busy = order, work
        if spec.driver in self.drivers:
            self.tasks.append(work)
        elif spec.driver in self.blind:
            self.finish(work, unreachable(self.blind[spec.driver]), now)
        elif order.op in ("stop", "watch"):
            self.finish(work, STOPPED, now)
        else:
            lack = f"the agent runs without the {spec.driver} driver; see its --drivers"
            self.finish(work, Finding("stopped", "failed", lack, "hard"), now)

    def stop_all_but_guests(self) -> bool:
        """For a quarantine. Say whether only guests are left, and none is starting.

        A migration is frozen with its guest, and its destination is asked as after a power cut.
        """
        done = True
        for entry in self.managed():
            if entry.ordered and entry.ordered.op == "start":
                done = False
            elif not entry.domain and (entry.ordered or entry.may_run):
                done = False
                self._stop(entry)
        return done

    def stop_all(self) -> bool:
        """For a host that is going down. Say whether each has stopped, or failed to."""
        left = [
            entry
            for entry in self.managed()
            if entry.may_run and not (entry.stop_failed or entry.spec.driver in self.blind)
        ]
        for entry in left:
            self._stop(entry)
        return not left

    def _stop(self, entry: ManagedResource) -> None:
        if not entry.busy and entry.spec.driver in self.drivers:
            self.serial += 1
            entry.busy = Work(self.serial, "stop", entry.name, entry.spec, entry.ran)
            self.tasks.append(entry.busy)

    def leave_quarantine(self) -> None:
        self.quarantined, self.unsaved = False, True
        self.dirty |= self.resources
        self.look("libvirt")

    def _forget(self, entry: ManagedResource) -> None:
        entry.forget()
        self.unreadable_secrets.pop(entry.name, None)
        entry.due, self.unsaved = inf, True
        self.tell(entry)
        if entry.domain and entry.seen.state != "stopped":
            self.others[entry.domain] = Domain(entry.spec.memory, entry.spec.cpus, uuid=entry.uuid)
            self.reshaped = True
            self.look("libvirt")

    def finish(self, work: Work, found: Finding, now: float) -> None:
        entry = self.resources[work.resource]
        entry.busy, entry.looked = None, work.serial
        self.reshaped |= bool(self.unreadable_secrets.pop(entry.name, None)) != found.no_secret
        if found.no_secret:
            self.unreadable_secrets[entry.name] = found.message
        elif found.result == "unreachable":
            self.reshaped |= work.spec.driver not in self.blind
            self.mark_unreachable(work.spec.driver, found.message, now)
        elif work.spec.driver in self.blind:
            self.look(work.spec.driver)
        if entry.ordered:
            order, entry.ordered = entry.ordered, None
            entry.conclude(order, found)
            if (order.op == "start" or entry.start_cut_short) and found.result == "ok":
                entry.begin_start_period(now)
            self._changed(entry)
        elif work.op == "stop":
            entry.stopped_unordered(found, "quarantined" if self.quarantined else "guest-shutdown")
            self._changed(entry)
        elif found.no_secret or found.excused:
            pass  # Nothing was learnt, and the next monitor tries again.
        elif found.result == "unreachable":
            entry.wanted = entry.wanted or work.op
        elif work.serial > entry.changed:
            monitor = work.op == "monitor"
            early = monitor and entry.seen.awaiting_health
            news = entry.observe_health(found, now) if early else entry.observe(found, monitor)
            if entry.start_cut_short:
                entry.begin_start_period(now)
            if news or (entry.seen.awaiting_health and work.op == "watch"):
                self._changed(entry)
        if entry.waiting or entry.wanted:
            self.dirty[entry.name] = entry
        self._schedule(entry, now)

    def _changed(self, entry: ManagedResource) -> None:
        entry.changed, self.unsaved = self.serial, True
        entry.due = inf
        if entry.wanted == "monitor":
            entry.wanted = None
        if self.others.pop(entry.domain or "", None):
            self.reshaped = True
        self.news.append((entry.name, entry.shown(blind=False)))

    def _schedule(self, entry: ManagedResource, now: float) -> None:
        if entry.due == inf and (entry.monitored or entry.seen.state == "unknown"):
            spec = entry.spec
            if entry.managed and spec.driver in self.drivers:
                longest = HEALTH_POLL if entry.seen.awaiting_health else inf
                entry.due = now + min(spec.monitor_interval, longest)
                heappush(self._timers, (entry.due, entry.name))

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
                self.tasks.append(
                    Look(self.serial, driver, expected, self.protection, self.storage)
                )
        self._plan_looks()

    def see(self, look: Look, listed: DriverListing, now: float) -> None:
        driver = look.driver
        self._looking.discard(driver)
        self._plan_looks()
        if listed.blind is not None:
            self.mark_unreachable(driver, listed.blind, now)
            return
        if self.blind.pop(driver, None) is not None:
            self.reshaped = True
            self._regain(driver)
        if driver != "libvirt" or self._see_domains(look, listed, now):
            self.looked[driver] = look.serial

    def _regain(self, driver: str) -> None:
        if driver == "libvirt":
            self._processes = None
        for entry in self.resources.values():
            if entry.spec.driver == driver:
                self.dirty[entry.name] = entry
                if entry.managed and not entry.domain:
                    self.probe(entry)

    def _see_domains(self, look: Look, listed: DriverListing, now: float) -> bool:
        """Say whether the sight still holds: an order may have ended since it began."""
        others, holds = dict(listed.domains), True
        if self.definitions.take(listed.definitions):
            for entry in self.resources.values():
                entry.identify(self.definitions.identities)
        for entry in self.managed():
            if not (domain := entry.domain):
                continue
            active = listed.domains.get(domain)
            others.pop(domain, None)
            usual = VANISHED if not active else Finding("incoming") if active.incoming else RUNNING
            found = listed.findings.get(domain, usual)
            unseen = active is not None and entry.seen.state == "stopped"
            if entry.ordered or entry.settling:
                if unseen and not entry.starting:
                    entry.seen = replace(entry.seen, state=found.state, cause=None)
                    self.tell(entry)
            elif look.serial <= entry.changed:
                holds &= not unseen or entry.seen.op == "stop"
                if unseen or (not active and entry.seen.state in PRESENT):
                    self.look("libvirt")
            elif entry.observe(found, monitor=False):
                self._changed(entry)
            elif found.state == "running" and not (entry.permitted or entry.waiting):
                entry.permitted = self.unsaved = True
            self._schedule(entry, now)
        if (others, listed.hazards, listed.no_gate) != (self.others, self.hazards, self.no_gate):
            self.others, self.hazards, self.no_gate = others, listed.hazards, listed.no_gate
            self.reshaped = True
        return holds
