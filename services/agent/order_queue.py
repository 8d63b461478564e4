"""Orders on their way in: none is acted on before its generation is on disk."""

from collections.abc import Callable
from math import inf

from reberth.events.orders import Order
from reberth.services.agent.ledger import Ledger
from reberth.services.agent.resource_table import RETRY, ResourceTable
from reberth.services.agent.self_fencing.lease import needs_lease
from reberth.services.agent.tasks import CloseGate, Save


class OrderQueue:
    def __init__(self, ledger: Ledger, table: ResourceTable) -> None:
        self.identity, self.boot_id, self.boot = ledger.identity, ledger.boot_id, ledger.boot
        self.incarnation = self._recorded = ledger.incarnation
        self.position = ledger.position
        self.remembered = self._to_remember = ledger.remembered  # As it is on disk.
        self.offered: dict[str, Order] = {}
        self.problem: str | None = None  # Why the ledger cannot be written.
        self.protection = ledger.protection  # As it is on disk.
        self.begun = self.gated = 0  # The ledger's latest write, and the latest the gate obeys.
        self.gate_stuck = False  # Not even a permit can be withdrawn.
        self._closing_gate = False
        self._table = table
        self._saving: tuple[Ledger, list[Order]] | None = None
        self._retry_at = -inf
        self._acted = False  # In this incarnation. The last one's log may have been lost.

    @property
    def unrecorded(self) -> bool:
        """We have not yet tried to put this incarnation on disk."""
        return self._recorded < self.incarnation

    @property
    def saving(self) -> bool:
        return self._saving is not None

    def offer(self, order: Order) -> str | None:
        if order.identity != self.identity:
            return "it is meant for another machine of this name"
        if (order.boot, order.incarnation) != (self.boot, self.incarnation):
            return f"this is boot {self.boot}, incarnation {self.incarnation}"
        entry, rival = self._table.resources.get(order.resource), self.offered.get(order.resource)
        latest = rival.generation if rival else entry.seen.generation if entry else -1
        if order.generation < latest:
            return f"generation {latest} came first"
        if order.generation > latest:
            self.offered[order.resource] = order
        elif entry and not rival and not entry.open:
            self._table.tell(entry)
        return None

    def reincarnate(self) -> None:
        self.incarnation += 1
        self.offered.clear()
        self._table.unsaved, self._retry_at, self._acted = True, -inf, False

    def remember(self, position: int) -> None:
        if position > self._to_remember:
            self._to_remember, self._table.unsaved = position, True

    def advance(self, now: float, leased: bool, complete: Callable[[Ledger], Ledger]) -> float:
        """Begin a write if one is due, with every order that waits; return when to try next."""
        table = self._table
        orders = [order for order in self.offered.values() if leased or not needs_lease(order)]
        if self._saving or self._closing_gate or not (orders or table.unsaved):
            return inf
        if now < self._retry_at:
            return self._retry_at
        records = {entry.name: entry.record() for entry in table.known()}
        for order in orders:
            records[order.resource] = table.entry(order.resource, order.spec).record(order)
        stamp = (self.identity, self.boot_id, self.boot, self.incarnation)
        position = self._position_after(orders)
        ledger = complete(
            Ledger(*stamp, position, False, records, table.protection, self._to_remember)
        )
        self.begun += 1
        self._saving, table.unsaved = (ledger, orders), False
        table.tasks.append(Save(ledger))
        return inf

    def saved(self, problem: str | None, now: float) -> None:
        if not self._saving:
            return
        (ledger, orders), self._saving = self._saving, None
        self._recorded, self.problem = ledger.incarnation, problem
        if problem:
            self._table.unsaved = True
            self._retry_at = -inf if self.unrecorded else now + RETRY
            self._closing_gate = True
            self._table.tasks.append(CloseGate(self.begun, ledger))
            return
        self.gated, self.gate_stuck, self.remembered = self.begun, False, ledger.remembered
        if self.protection is not ledger.protection:
            self.protection, self._table.reshaped = ledger.protection, True
        for order in orders:
            if self.offered.get(order.resource) is order:
                del self.offered[order.resource]
                self.position, self._acted = self._position_after([order]), True
                self._table.accept(order)

    def gate_closed(self, task: CloseGate, problem: str | None) -> None:
        self._closing_gate, self.gate_stuck = False, bool(problem)
        if not problem:
            self.gated, self.remembered = task.write, task.ledger.remembered

    def _position_after(self, orders: list[Order]) -> int:
        before = self.position if self._acted or not orders else 0
        return max([before, *(order.position for order in orders)])
