"""Limit the work of a search that tests the reserve of one placement after another."""

from collections.abc import Iterator
from contextlib import contextmanager

from reberth.services.planner.effort import Budget, Effort
from reberth.services.planner.situation import PlannerInput

_STEPS = 2_000_000
_FEWEST_TRIALS = 8


class Allowance:
    """A budget for many trials. Each costs one pass over the pool, plus its own search."""

    def __init__(self, situation: PlannerInput, steps: int = _STEPS) -> None:
        self._pass = 10 * (len(situation.homes) + 4 * len(situation.hosts) + 60)
        self._whole = self._left = max(steps, _FEWEST_TRIALS * self._pass)

    @property
    def share_left(self) -> float:
        return max(self._left, 0) / self._whole

    @contextmanager
    def trial(self) -> Iterator[Budget]:
        steps = self._whole // _FEWEST_TRIALS
        budget = Budget(Effort(steps, 0.0))
        yield budget
        self._left -= self._pass + steps - budget.steps
