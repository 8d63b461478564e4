"""Fresh looks at everything, for a survey or for an incarnation's first inventory."""

from dataclasses import dataclass
from math import inf

from reberth.events.orders import Survey
from reberth.services.agent.managed_resource import ManagedResource
from reberth.services.agent.order_queue import OrderQueue
from reberth.services.agent.resource_table import ResourceTable

PATIENCE = 2.0  # How long a slow driver may hold up an incarnation's first report.
SURVEY_PATIENCE = 5.0  # And how long it may hold up what the others found.
PROCESS_PATIENCE = SURVEY_PATIENCE + PATIENCE  # For the look at QEMU's processes.


@dataclass(eq=False)
class _Round:
    survey: Survey | None  # None: for the first inventory.
    since: int
    resources: list[ManagedResource]
    began: float


class Surveys:
    def __init__(self, table: ResourceTable, orders_in: OrderQueue) -> None:
        self._table, self._orders_in = table, orders_in
        self._rounds: list[_Round] = []
        self._closing: list[tuple[int, Survey]] = []  # Each waits for that write of the ledger.

    @property
    def under_way(self) -> bool:
        return bool(self._rounds)

    @property
    def idle(self) -> bool:
        return not (self._rounds or self._closing)

    def ask(self, survey: Survey, now: float) -> None:
        """The gate closes before the look, or a start by hand could slip in behind it."""
        unwritten = bool(survey.close_gate and self._orders_in.problem and not self._closing)
        if self._table.close_gate(survey.close_gate) or unwritten:
            self._closing.append((self._orders_in.begun + 1, survey))
        elif self._closing and survey.close_gate:
            if survey.nonce:  # It stands for the earlier one.
                self._closing[-1] = (self._closing[-1][0], survey)
        else:
            self._open(survey, now)

    def open_behind_gate(self, now: float) -> None:
        while self._closing and self._closing[0][0] <= self._orders_in.gated:
            self._open(self._closing.pop(0)[1], now)

    def introduce(self, now: float) -> None:
        self._rounds = [pending for pending in self._rounds if pending.survey]
        self._open(None, now)

    def take_ended(self, now: float) -> list[Survey | None]:
        """In order."""
        ended = []
        while self._rounds and self._is_over(self._rounds[0], now):
            ended.append(self._rounds.pop(0).survey)
        if self._rounds and self._rounds[0].survey:
            ended += self._take_overdue_inventories(now)
        return ended

    def _take_overdue_inventories(self, now: float) -> list[Survey | None]:
        """No search rests on these. What holds them up may last until the host is let in."""
        overdue = [
            each
            for each in self._rounds
            if each.survey and not each.survey.nonce and now >= each.began + PROCESS_PATIENCE
        ]
        self._rounds = [each for each in self._rounds if each not in overdue]
        return [each.survey for each in overdue]

    def wake(self, now: float) -> float:
        """When a round next runs out of patience."""
        waits = PATIENCE, SURVEY_PATIENCE, PROCESS_PATIENCE
        limits = (each.began + wait for each in self._rounds for wait in waits)
        return min((limit for limit in limits if limit > now), default=inf)

    def _open(self, survey: Survey | None, now: float) -> None:
        table = self._table
        resources = [entry for entry in table.managed() if not entry.domain or entry.wanted]
        for name, spec in survey.probe.items() if survey else ():
            if spec.driver in table.drivers and not (entry := table.entry(name, spec)).managed:
                resources.append(entry)
        for entry in resources:
            table.probe(entry)
        for driver in table.drivers:
            table.look(driver)
        pending = _Round(survey, table.serial, resources, now)
        table.list_processes()
        self._rounds.insert(len(self._rounds) if survey else 0, pending)

    def _is_over(self, pending: _Round, now: float) -> bool:
        table, since = self._table, pending.since
        unseen = [d for d, at in table.looked.items() if at <= since and d not in table.blind]
        pending.resources = late = [c for c in pending.resources if table.awaits(c, since)]
        if now < pending.began + PATIENCE:
            unlisted = pending.survey and table.awaits_processes(since)
            return not (unseen or late or unlisted or self._orders_in.unrecorded)
        if pending.survey and unseen and now < pending.began + SURVEY_PATIENCE:
            return False
        for driver in unseen:
            table.mark_unreachable(driver, "it is slow to answer", now)
        if pending.survey and table.awaits_processes(since):
            if now < pending.began + PROCESS_PATIENCE:
                return False
            table.doubt_processes()
        if pending.survey:  # An old `running` misleads nobody into a second start.
            return all(entry.seen.state != "stopped" for entry in late)
        for entry in late:
            entry.doubt()
        return True
