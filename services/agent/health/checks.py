"""Stands between the drivers and the resource table, and tells a resource's fault from its host's.

A hung storage makes monitors fail before any slot is overdue, and lets a guest end with writes
still queued. So a failure or an end is believed only once a later beat has reached the storage.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.health import HealthDuties, HealthReport, place_of
from reberth.events.reports import ENDED_HERE, Seen
from reberth.events.slots import SlotFault
from reberth.events.spec import ResourceSpec
from reberth.services.agent.health.hangs import Hangs
from reberth.services.agent.health.uplinks import Links, Uplinks
from reberth.services.agent.managed_resource import PRESENT, ManagedResource
from reberth.services.agent.resource_table import RETRY, ResourceTable
from reberth.services.agent.slots.duties import HUNG, Slots
from reberth.services.agent.slots.operations import WriteBeat
from reberth.services.agent.tasks import DriverListing, Finding, Look, Work

SETTLING = 30.0  # For a resource to catch up, once its storage or its uplink is back.
_FRESH = 3  # Intervals, for which a beat shows that its storage answers.
_DOWN = ("failed", "stopped")
_EXCUSED = Finding("unknown", excused=True)
_UNFLUSHED = Finding(
    "failed", "failed", "it has ended, but its storage is away and writes may still be queued"
)


class _Held(NamedTuple):
    since: float
    about: list[ManagedResource]
    pass_on: Callable[[float, set[str]], None]  # Given the time, and the storage that is away.


class HealthChecks:
    def __init__(self, table: ResourceTable, slots: Slots) -> None:
        self.held: list[_Held] = []
        self._table, self._slots = table, slots
        table.storage = slots.assignment.storage
        self._hangs, self._uplinks = Hangs(), Uplinks()
        self._report = HealthReport()
        self._away: set[str] = set()  # As the latest heartbeat told the controller.
        self._reached: dict[str, float] = {}  # When the latest beat that got an answer began.
        self._storage_settles: dict[str, float] = {}
        self._ran_on: dict[str, tuple[str, ...]] = {}  # By domain. It is told only while that runs.
        self._had_uplinks = self._uplinks_settle = -inf

    def uplinks_down(self, now: float) -> bool:
        """Until the agent has been told, it may be looking at the wrong devices."""
        duties = self._report.duties
        return bool(duties and self._uplinks.lost and now - self._had_uplinks >= duties.patience)

    def take(self, duties: HealthDuties) -> None:
        self._uplinks.declare(duties.uplinks)
        self._table.storage = self._slots.assignment.storage
        self._table.look("libvirt")  # For which storage each guest's disks are on.
        self._revise(duties)

    def see_links(self, now: float, links: Links) -> None:
        if self._uplinks.lost:
            self._uplinks_settle = now + SETTLING
        else:
            self._had_uplinks = now
        self._uplinks.see(links)
        self._revise(self._report.duties)

    def _revise(self, duties: HealthDuties | None) -> None:
        uplinks, hung = self._uplinks, self._hangs.hung.copy()
        self._report = replace(
            self._report, duties=duties, uplinks=uplinks.own, bridges=uplinks.others, hung=hung
        )

    def report(self, now: float, faults: dict[str, SlotFault | None]) -> HealthReport:
        """For a heartbeat that also carries these faults."""
        self._follow_places()
        if faults.keys() != self._report.in_use:
            in_use = (n for n, f in faults.items() if f in (None, HUNG) or n in self._report.in_use)
            self._report = replace(self._report, in_use=frozenset(in_use))
        if self._away or any(faults.values()):
            self._storage_settles |= dict.fromkeys(self._away, now + SETTLING)
            self._away = {name for name, fault in faults.items() if _is_unanswered(fault)}
        return self._report

    def _follow_places(self) -> None:
        """That a storage worked in one place says nothing of the next."""
        places = {name: place_of(spec) for name, spec in self._slots.assignment.storage.items()}
        before = self._report
        if places != before.places:
            kept = frozenset(n for n in before.in_use if places.get(n) == before.places.get(n))
            self._report = replace(before, places=places, in_use=kept)

    def _out_of_reach(self) -> set[str]:
        """A poisoned boot writes no more beats, so no storage can be shown to answer."""
        return set(self._slots.assignment.storage) if self._slots.poisoned else self._away

    def beat_ended(self, now: float, task: WriteBeat, outcome: object) -> None:
        answered = not _is_unanswered(outcome)
        if answered:
            self._reached[task.storage] = task.began
        if not answered or now - task.began > self._slots.assignment.interval:
            self._storage_settles[task.storage] = now + SETTLING

    def finish(self, now: float, work: Work, found: Finding) -> None:
        entry = self._table.resources[work.resource]
        failed = found.result == "failed" or (work.op == "monitor" and found.state in _DOWN)
        ended = found.state == "stopped" and _may_have_queued(entry, found)
        if (failed or ended) and not work.discard and self._needs(entry):
            self._hold(_Held(now, [entry], partial(self._finish, entry, work, found)))
        else:
            self._finish(entry, work, found, now, set() if work.discard else self._out_of_reach())

    def see(self, now: float, look: Look, listed: DriverListing) -> None:
        sees_guests = self._slots.assignment.storage and look.driver == "libvirt"
        if sees_guests:
            self._note_storage(listed)
        here = (*self._table.managed(), *self._unmanaged()) if sees_guests else ()
        ended = [
            entry
            for entry in (() if listed.blind else here)
            if entry.domain and entry.domain not in listed.domains
            if entry.seen.state in PRESENT and not entry.ordered and self._needs(entry)
            if _may_have_queued(entry, listed.findings.get(entry.domain))
        ]
        if ended:
            self._hold(_Held(now, ended, partial(self._see, ended, look, listed)))
        else:
            self._table.see(look, listed, now)

    def _unmanaged(self) -> Iterator[ManagedResource]:
        """Domains that no order has named. One may be the pool's, and have just migrated here."""
        for domain, other in self._table.others.items():
            if not other.incoming:
                entry = ManagedResource(domain, ResourceSpec(domain=domain), Seen("running"))
                entry.ran = True
                yield entry

    def _note_storage(self, listed: DriverListing) -> None:
        here = {*self._table.others, *(entry.domain for entry in self._table.managed())}
        self._ran_on = {name: used for name, used in self._ran_on.items() if name in here}
        for reading in listed.definitions.values():
            if reading.summary.storage is not None:
                self._ran_on[reading.summary.name] = reading.summary.storage

    def _hold(self, held: _Held) -> None:
        self.held.append(held)
        self._slots.hurry()

    def release(self, now: float) -> None:
        """Pass on each finding whose storage has answered since, or is known to be away."""
        waiting, self.held = self.held, []
        for held in waiting:
            needs = {name for entry in held.about for name in self._needs(entry)}
            unanswered = {name for name in needs if self._reached.get(name, -inf) < held.since}
            if unanswered <= self._out_of_reach():
                held.pass_on(now, unanswered)
            else:
                self.held.append(held)

    def _see(
        self,
        ended: list[ManagedResource],
        look: Look,
        listed: DriverListing,
        now: float,
        away: set[str],
    ) -> None:
        unflushed = [each.domain or "" for each in ended if not away.isdisjoint(self._needs(each))]
        findings = listed.findings | dict.fromkeys(unflushed, _UNFLUSHED)
        # Nothing monitors an unmanaged one, so it stays listed until a look finds the storage back.
        kept = {name: other for name, other in self._table.others.items() if name in unflushed}
        self._table.see(
            look, replace(listed, domains=listed.domains | kept, findings=findings), now
        )
        if kept:
            self._table.look("libvirt", now + RETRY)

    def _finish(
        self, entry: ManagedResource, work: Work, found: Finding, now: float, away: set[str]
    ) -> None:
        is_away = bool(away) and not away.isdisjoint(self._needs(entry))
        if work.op == "monitor" and (found.silence or found.state in _DOWN):
            found = _EXCUSED if is_away or self._is_settling(now, entry, found) else found
        elif is_away and found.state == "stopped" and _may_have_queued(entry, found):
            found = _UNFLUSHED
        if work.op == "monitor" and work.spec.guest_agent:
            unread = found.silence.unread if found.silence else ()
            counts = all(self._is_vouched_for(now, entry, pool) for pool in unread)
            silence = found.silence if counts else None
            self._hangs.monitored(now, entry.name, entry.seen.generation, silence)
        elif work.op not in ("probe", "watch"):
            self._hangs.forget(entry.name)
        if self._hangs.hung != self._report.hung:
            self._revise(self._report.duties)
        self._table.finish(work, found, now)

    def _is_vouched_for(self, now: float, entry: ManagedResource, pool: str) -> bool:
        """Whether slots answer for a disk: in its RBD pool, or where the key `storage` says."""
        own = self._slots.assignment
        beside = (
            n for n, spec in own.storage.items() if spec.rbd and spec.rbd.startswith(f"{pool}/")
        )
        slots = {*beside, *(entry.spec.storage or ())}
        return bool(slots) and all(
            name not in self._out_of_reach()
            and now - self._reached.get(name, -inf) <= _FRESH * own.interval
            and now >= self._storage_settles.get(name, -inf)
            for name in slots
        )

    def _is_settling(self, now: float, entry: ManagedResource, found: Finding) -> bool:
        """Whether it may be unwell only for want of its storage or its uplink."""
        if found.state == "stopped":
            return False
        if entry.spec.storage and not self._slots.assignment.pool:
            return True  # A start overtook this boot's slot duties, so no beat can tell.
        if any(now < self._storage_settles.get(each, -inf) for each in self._needs(entry)):
            return True
        if not (self._uplinks.lost or now < self._uplinks_settle):
            return False
        duties = self._report.duties
        return found.unhealthy if entry.domain else not (duties and duties.lost_uplinks)

    def _needs(self, entry: ManagedResource) -> list[str]:
        assigned, duties = self._slots.assignment.storage, self._report.duties
        if not assigned:
            return []
        needs = entry.spec.storage
        if needs is None and entry.domain:  # A new agent may never learn what an ended guest used.
            needs = self._ran_on.get(entry.domain, tuple(assigned) if entry.ran else ())
        unusable = self._away.difference(
            self._report.in_use, duties.storage if duties else assigned
        )
        return [name for name in needs or () if name in assigned and name not in unusable]


def _may_have_queued(entry: ManagedResource, found: Finding | None) -> bool:
    """A migration flushes the guest's writes. If it never arrived, the controller asks again."""
    cause = found.cause if found else None
    migrated = cause == "migrated" or (entry.seen.op == "migrate" and cause not in ENDED_HERE)
    return bool(entry.domain) and entry.ran and not migrated


def _is_unanswered(outcome: object) -> bool:
    """With any other fault the storage did answer, and only the slot is amiss."""
    return isinstance(outcome, SlotFault) and outcome.kind == "unreadable"
