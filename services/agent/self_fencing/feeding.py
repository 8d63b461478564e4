"""When a host may feed its watchdog, and so go on running anything. See docs/storage.md.

It feeds while it is *covered*, by its lease or by a slot in its terms, and while a quarantine
holds. Once it is doomed, nothing makes it feed again in this boot.
"""

from math import inf

from msgspec.structs import replace

from reberth.events.orders import Renewal
from reberth.events.reports import Machine
from reberth.events.slots import WatchdogTerms
from reberth.events.spec import Settings
from reberth.services.agent.ledger import Ledger
from reberth.services.agent.resource_table import ResourceTable
from reberth.services.agent.self_fencing.lease import Lease
from reberth.services.agent.self_fencing.quarantine import Quarantine
from reberth.services.agent.slots.duties import Slots
from reberth.services.agent.tasks import Armed, Disarm, Feed, NoteCover

_FEEDS_PER_TIMEOUT = 4
RELEASE_PATIENCE = 300.0  # For an agent that is to stop. Then it quarantines the host instead.


class Feeding:
    def __init__(self, path: str, ledger: Ledger, table: ResourceTable, slots: Slots) -> None:
        self.path = path
        self.lease = Lease()
        self.quarantine = Quarantine(table, ledger.quarantined)
        self.doomed = ledger.lapsed
        self.armed = ledger.armed  # The device is ticking, perhaps since the last agent.
        self._table, self._slots = table, slots
        self._terms = [ledger.terms]  # Any of these may be on disk. The last is in force.
        self._inherited = self._noted = ledger.covered_until
        self._recorded = ledger.quarantined
        self._device: Armed | None = None
        self._timeout = ledger.timeout or Settings().watchdog_timeout
        self._problem: str | None = None
        self._feed_at = -inf
        self._feeding = False  # A feed is under way, which arms the device.
        self._leaving_since: float | None = None
        self._empty = False  # While it is leaving.
        self._cannot_quarantine = False  # As it found when it was to leave.
        self.wake = inf

    @property
    def _released(self) -> bool:
        return self._terms[-1].released

    @property
    def _covered_until(self) -> float:
        if self.doomed:
            return -inf
        by_slots = (self._slots.valid_until(storage) for storage in self._terms[-1].slots)
        return max(self.lease.until, self._inherited, *by_slots)

    def allows_starts(self, now: float) -> bool:
        guarded = self.armed and self._device is not None and now < self.lease.until
        return (guarded or self._released) and not self.obstacle

    @property
    def obstacle(self) -> str | None:
        if self.doomed:
            return "it has been counted as off, so its watchdog will reset it"
        if self.quarantine.on:
            problem = self.quarantine.problem or self._problem
            return "it is in quarantine" + (f", which fails: {problem}" if problem else "")
        if self._released:
            return None
        if self.lease.missed:
            return (
                f"its agent runs with --watchdog {self.path} and is granted no lease; "
                "give the host that fence level, or drop the flag"
            )
        return self._problem

    def describe(self, machine: Machine) -> Machine:
        return replace(
            machine,
            watchdog=self._device and self._device.timeout,
            nowayout=bool(self._device and self._device.nowayout),
            terms=tuple(self._terms),
            quarantined=self.quarantine.on,
            leaving=self._leaving_since is not None and not self._empty,
        )

    def recorded_in(self, ledger: Ledger) -> Ledger:
        return replace(
            ledger,
            lapsed=self.doomed,
            armed=self.armed,
            quarantined=self.quarantine.on,
            terms=self._terms[-1],
            timeout=self._timeout,
        )

    @property
    def disclaimed(self) -> bool:
        """For its slots to say, so that nobody who reads one counts on the watchdog."""
        released = any(each.released for each in self._terms)
        if self._leaving_since is not None:
            return released or not self._empty
        return released or (bool(self._terms[-1].slots) and not self.armed)

    def saved(self, ledger: Ledger, whole: bool) -> None:
        """If not `whole`, only what is written in place: a full disk must not cost a reset."""
        self._recorded = ledger.quarantined and self.quarantine.on
        self.quarantine.hurry()
        if whole and ledger.terms == self._terms[-1]:
            self._terms = [ledger.terms]

    def renew(self, renewal: Renewal, now: float) -> None:
        if not self.lease.renew(renewal, now):
            return
        stays_released = self._released and self._leaving_since is not None
        if renewal.terms and renewal.terms != self._terms[-1] and not stays_released:
            self._adopt(renewal.terms)
        if renewal.timeout and not self.armed:  # The controller must never count on a shorter one.
            self._timeout = renewal.timeout
        if renewal.resume and not self.doomed:
            self.quarantine.end()

    def _adopt(self, terms: WatchdogTerms) -> None:
        self._terms.append(terms)
        self._inherited, self._table.unsaved = -inf, True
        self.armed |= terms.released  # An agent of another release may have left it ticking.

    def doom(self) -> None:
        self._table.unsaved |= not self.doomed
        self.doomed = True

    def fed(self, outcome: Armed | str) -> None:
        self._feeding = False
        if isinstance(outcome, str):
            self._problem = outcome
        else:
            self._device, self._problem = outcome, None
            self._set_armed(True)

    def advance(self, now: float) -> None:
        if self._slots.poisoned:  # Whatever lease it has: a new leader may not know of the poison.
            self.doom()
        if self._leaving_since is not None:
            self._release_by_slots()
        until = self._covered_until
        self.wake = until if until > now else inf
        self._review_quarantine(now, covered=now < until)
        if self._stands_down(now):
            self._disarm(now)
        elif self._may_feed(now, covered=now < until):
            self._feed(now)
        if self.armed and until != self._noted:
            self._noted = until
            self._table.tasks.append(NoteCover(max(until, 0.0)))

    def _release_by_slots(self) -> None:
        """Every proof reads these slots, so once they disclaim it no controller need agree."""
        terms = self._terms[-1]
        told = terms.slots and all(map(self._slots.has_disclaimed, terms.slots))
        if (
            told
            and self.armed
            and not (self._empty or terms.released or self.doomed or self.quarantine.on)
        ):
            self._adopt(replace(terms, released=True))

    def _review_quarantine(self, now: float, covered: bool) -> None:
        quarantine = self.quarantine
        guarded = self.armed and not (self._released or self.doomed)
        giving_up = (
            self._leaving_since is not None and now >= self._leaving_since + RELEASE_PATIENCE
        )
        self._cannot_quarantine |= giving_up and bool(quarantine.problem)
        giving_up &= guarded and not self._cannot_quarantine
        if giving_up or (not covered and (guarded or quarantine.ending)):
            quarantine.begin()
        elif covered and not quarantine.relied_on:
            quarantine.end()
        if self.armed or not quarantine.ending:  # A thaw that stalls must end in a reset.
            quarantine.advance(now, self._recorded, self._slots.storage)
            self.wake = min(self.wake, quarantine.wake)
        self._recorded &= quarantine.on

    def _may_feed(self, now: float, covered: bool) -> bool:
        if not self.armed and (self.doomed or self.quarantine.on):
            return True  # Once, to arm it.
        if self.quarantine.on and not self.quarantine.ending:
            unverified = covered and not self.quarantine.relied_on
            return (self.quarantine.holds(now) or unverified) and not self.doomed
        return covered

    def _stands_down(self, now: float) -> bool:
        if self.doomed:
            return False
        if self.quarantine.on:
            return self._leaving_since is not None and self.quarantine.holds(now)
        return self._released or (self._leaving_since is not None and not self.armed)

    def _feed(self, now: float) -> None:
        if now >= self._feed_at:
            timeout = self._device.timeout if self._device else self._timeout
            self._feed_at = now + min(1.0, timeout / _FEEDS_PER_TIMEOUT)
            self._feeding = True
            self._table.tasks.append(Feed(self._timeout))
        self.wake = min(self.wake, self._feed_at)

    def _disarm(self, now: float) -> None:
        if self.armed and self._device and not self._device.nowayout:
            self._table.tasks.append(Disarm())
            if not self._empty:  # Otherwise a proof by it still holds, for what it knew of.
                self._device = None
            self._set_armed(False)
        elif self.armed:  # It has to be open before it can be closed, and some cannot be.
            self._feed(now)

    def _set_armed(self, armed: bool) -> None:
        self._table.unsaved |= armed != self.armed
        self.armed = armed

    def leave(self, now: float, empty: bool, going_down: bool) -> None:
        """The agent is to stop. On an empty host that goes down, no proof needs the watchdog."""
        if going_down and self.quarantine.relied_on:  # A shutdown would wake the frozen guests.
            self.doom()
        if self._leaving_since is None:
            self._leaving_since = now
            self._slots.hurry()
        self._empty = empty and going_down  # A host that runs on may be given a guest by hand.
        if self._empty and not (self.doomed or self.quarantine.on):
            self._disarm(now)

    def may_leave(self, now: float) -> bool:
        """Otherwise it goes on feeding until it is killed: to leave would reset the host."""
        stuck_armed = bool(self._device and self._device.nowayout) and self._stands_down(now)
        if self.doomed:
            return not self.quarantine.on
        return not (self.armed or self._feeding) or stuck_armed
