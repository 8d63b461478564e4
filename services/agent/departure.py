"""An agent's end: the hand-over if its host is going down, and then what must be left in order."""

from math import inf

from reberth.services.agent.handover import Handover
from reberth.services.agent.order_queue import OrderQueue
from reberth.services.agent.resource_table import ResourceTable
from reberth.services.agent.self_fencing.feeding import Feeding

IDLE_PATIENCE = 10.0  # How long an emptied host's shutdown waits for its last orders to end.


class Departure:
    def __init__(
        self, table: ResourceTable, orders_in: OrderQueue, feeding: Feeding | None
    ) -> None:
        self._table, self._orders_in, self._feeding = table, orders_in, feeding
        self.handover: Handover | None = None  # Only if the host is going down.
        self.leaving = False
        self._emptying = False
        self._idle_by = inf

    def shut_down(self, now: float) -> None:
        self.handover = self.handover or Handover(now)

    def review_handover(self, now: float, migrating: bool) -> None:
        if not self.handover:
            return
        here = list(self._table.managed())
        busy = any(each.open for each in here) or migrating
        movable = any(
            each.seen.state in ("running", "incoming") and each.spec.mobility != "never"
            for each in here
        )
        unsealed = any(each.seen.op == "migrate" for each in here)  # An order is still to come.
        self.handover.review(now, busy, movable or unsealed or bool(self._orders_in.offered))

    def begin_to_leave(self) -> None:
        self.leaving = True
        # Nothing will prove a host off that has disarmed, so one that is going down empties itself.
        self._emptying = bool(self.handover and self._feeding and self._feeding.armed)

    def let_go_of_watchdog(self, now: float, feeding: Feeding, idle: bool) -> None:
        """`idle`: no order and no survey is under way."""
        self._emptying = self._emptying and not self._has_emptied(now, idle)
        if not self._emptying:
            feeding.leave(now, idle and self._is_empty(), going_down=bool(self.handover))

    def may_leave(self, now: float) -> bool:
        if not self._feeding:
            return True
        unsaved = self._table.unsaved or self._orders_in.saving
        stored = not unsaved or bool(self._orders_in.problem)
        return stored and not self._emptying and self._feeding.may_leave(now)

    def _has_emptied(self, now: float, idle: bool) -> bool:
        """Nothing proves it off afterwards, so no order and no start gate may be left open."""
        if self._table.quarantined:
            return True
        if not self._table.stop_all():
            return False
        self._idle_by = min(self._idle_by, now + IDLE_PATIENCE)
        gate_open = any(each.permitted for each in self._table.managed())
        return (idle and not gate_open) or now >= self._idle_by

    def _is_empty(self) -> bool:
        table = self._table
        stopped = all(table.shown(each).state == "stopped" for each in table.managed())
        return stopped and not (table.others or table.blind)
