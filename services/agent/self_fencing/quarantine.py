"""What a host does instead of resetting: it makes sure that nothing of its own can write."""

from math import inf

from reberth.events.spec import ResourceSpec, StorageSpec
from reberth.services.agent.resource_table import ResourceTable
from reberth.services.agent.tasks import Freeze, Thaw

_RECHECK = 1.0
_TRUSTED_FOR = 5.0  # A check, should the next one hang.


class Quarantine:
    def __init__(self, table: ResourceTable, on: bool) -> None:
        self.on = table.quarantined = on
        self.relied_on = on  # It has held at some time, so the host may have been counted as off.
        self.problem: str | None = None
        self.ending = False
        self._table = table
        self._held_until = -inf
        self._due = -inf
        self._task: Freeze | Thaw | None = None
        self._complete_since = (
            -inf
        )  # If the task under way began with nothing else left to wait for.

    @property
    def wake(self) -> float:
        return self._due if self.on and not self._task else inf

    def holds(self, now: float) -> bool:
        return now < self._held_until

    def begin(self) -> None:
        if self.ending or not self.on:
            self._table.unsaved |= not self.on
            self.on = self._table.quarantined = True
            self.ending, self._due = False, -inf

    def end(self) -> None:
        if self.on and not self.ending:
            self.ending, self._held_until, self._due = True, -inf, -inf

    def advance(self, now: float, recorded: bool, storage: tuple[StorageSpec, ...]) -> None:
        """Nothing is frozen until that is `recorded`, or the next agent would not know of it."""
        if self._task or not self.on or now < self._due:
            return
        self._due = now + _RECHECK
        if self.ending:
            self._task = Thaw()
        elif recorded:
            self._complete_since = now if self._table.stop_all_but_guests() else -inf
            self._task = Freeze(self._guests(), storage)
        else:
            return
        self._table.tasks.append(self._task)

    def _guests(self) -> dict[str, ResourceSpec]:
        """The others too: the pool may have taken one in since it last reached us."""
        others = {f"domain {name}": ResourceSpec(domain=name) for name in self._table.others}
        return others | {each.name: each.spec for each in self._table.managed() if each.domain}

    def hurry(self) -> None:
        """Something that it was waiting for may be done."""
        if self._held_until == -inf and not (self.ending or self.problem):
            self._due = -inf

    def finish(self, task: Freeze | Thaw, problem: str | None) -> None:
        self._task, self.problem = None, problem
        if isinstance(task, Thaw):
            if self.ending and not problem:
                self.on = self.ending = self.relied_on = False
                self._table.leave_quarantine()
        elif not self.ending:
            self._held_until = -inf if problem else self._complete_since + _TRUSTED_FOR
            self.relied_on |= self._held_until > -inf
