"""Fresh looks at everything, for a survey or for an incarnation's first inventory."""

from dataclasses import dataclass
from math import inf

from reberth.events.orders import Survey
from reberth.services.agent.managed_resource import ManagedResource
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
    def __init__(self, table: ResourceTable) -> None:
        self._table = table
        self._rounds: list[_Round] = []

    @property
    def under_way(self) -> bool:
        return bool(self._rounds)

    def introduce(self, now: float) -> None:
        self._rounds = [pending for pending in self._rounds if pending.survey]
        self.open(None, now)

    def take_ended(self, now: float, unrecorded: bool) -> list[Survey | None]:
        """In order. `unrecorded`: the incarnation is not on disk yet."""
        ended = []
        while self._rounds and self._is_over(self._rounds[0], now, unrecorded):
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

    def open(self, survey: Survey | None, now: float) -> None:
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

    def _is_over(self, pending: _Round, now: float, unrecorded: bool) -> bool:
        table, since = self._table, pending.since
        unseen = [d for d, at in table.looked.items() if at <= since and d not in table.blind]
        pending.resources = late = [c for c in pending.resources if table.awaits(c, since)]
        if now < pending.began + PATIENCE:
            unlisted = pending.survey and table.awaits_processes(since)
            return not (unseen or late or unlisted or unrecorded)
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
