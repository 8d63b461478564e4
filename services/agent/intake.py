"""Orders on their way in: none is acted on before its generation is on disk."""

from math import inf

from reberth.events.orders import Order
from reberth.services.agent.lease import needs_lease
from reberth.services.agent.ledger import Ledger
from reberth.services.agent.roster import RETRY, Roster
from reberth.services.agent.tasks import Save


class Intake:
    def __init__(self, ledger: Ledger, roster: Roster) -> None:
        self.identity, self.boot_id, self.boot = ledger.identity, ledger.boot_id, ledger.boot
        self.incarnation = self._recorded = ledger.incarnation
        self.position = ledger.position
        self.lapsed = ledger.lapsed
        self.offered: dict[str, Order] = {}
        self.problem: str | None = None  # Why the ledger cannot be written.
        self.protection = ledger.protection  # As it is on disk.
        self.begun = self.written = 0  # Counts of the ledger's writes.
        self._roster = roster
        self._saving: tuple[Ledger, list[Order]] | None = None
        self._retry_at = -inf
        self._acted = False  # In this incarnation. The last one's log may have been lost.

    @property
    def unrecorded(self) -> bool:
        """We have not yet tried to put this incarnation on disk."""
        return self._recorded < self.incarnation

    def offer(self, order: Order) -> str | None:
        if order.identity != self.identity:
            return "it is meant for another machine of this name"
        if (order.boot, order.incarnation) != (self.boot, self.incarnation):
            return f"this is boot {self.boot}, incarnation {self.incarnation}"
        charge, rival = self._roster.charges.get(order.resource), self.offered.get(order.resource)
        latest = rival.generation if rival else charge.seen.generation if charge else -1
        if order.generation < latest:
            return f"generation {latest} came first"
        if order.generation > latest:
            self.offered[order.resource] = order
        elif charge and not rival and not charge.open:
            self._roster.tell(charge)
        return None

    def reincarnate(self) -> None:
        self.incarnation += 1
        self.offered.clear()
        self._roster.unsaved, self._retry_at, self._acted = True, -inf, False

    def lapse(self, lapsed: bool) -> None:
        if lapsed and not self.lapsed:
            self.lapsed = self._roster.unsaved = True

    def advance(self, now: float, leased: bool) -> float:
        """Begin a write if one is due, with every order that waits; return when to try next."""
        roster = self._roster
        orders = [order for order in self.offered.values() if leased or not needs_lease(order)]
        if self._saving or not (orders or roster.unsaved):
            return inf
        if now < self._retry_at:
            return self._retry_at
        records = {charge.name: charge.record() for charge in roster.known()}
        for order in orders:
            records[order.resource] = roster.charge(order.resource, order.spec).record(order)
        stamp = (self.identity, self.boot_id, self.boot, self.incarnation)
        ledger = Ledger(
            *stamp, self._position_after(orders), self.lapsed, records, roster.protection
        )
        self.begun += 1
        self._saving, roster.unsaved = (ledger, orders), False
        roster.tasks.append(Save(ledger))
        return inf

    def saved(self, problem: str | None, now: float) -> None:
        if not self._saving:
            return
        (ledger, orders), self._saving = self._saving, None
        self._recorded, self.problem = ledger.incarnation, problem
        if problem:
            self._roster.unsaved = True
            self._retry_at = -inf if self.unrecorded else now + RETRY
            return
        self.written = self.begun
        if self.protection is not ledger.protection:
            self.protection, self._roster.reshaped = ledger.protection, True
        for order in orders:
            if self.offered.get(order.resource) is order:
                del self.offered[order.resource]
                self.position, self._acted = self._position_after([order]), True
                self._roster.accept(order)

    def _position_after(self, orders: list[Order]) -> int:
        before = self.position if self._acted or not orders else 0
        return max([before, *(order.position for order in orders)])
