"""Prove lower and upper bounds on the number of host failures that a pool survives."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from reberth.services.planner.effort import QUICK, Budget, Effort
from reberth.services.planner.fit import pack
from reberth.services.planner.reserve.failure_model import FailureModel
from reberth.services.planner.reserve.losses import Losses, suspects
from reberth.services.planner.reserve.margins import Margin, margins

STEPS_PER_UNIT = 25  # To lift a unit, try it and put it back.
_SHARES = 4  # One hard failure may take this part of the budget, and leave the rest to others.


class Bounds(NamedTuple):
    at_least: int
    at_most: int
    witness: tuple[int, ...] | None = None  # One more host than `at_most`.


def bounds(failures: FailureModel, budget: Budget, enough: int | None = None) -> Bounds:
    """With `enough`, they are bounds on the smaller of that and the tolerance."""
    most = max(len(failures.counted) - 1, 0)
    most = most if enough is None else min(most, enough)
    if not most:
        return Bounds(0, 0)
    short = margins(failures, most, Budget(Effort(budget.steps, 0.0)))
    proven = 0 if short is None else min((margin.covers for margin in short), default=most)
    search = _Search(failures, budget, Bounds(proven, most))
    search.try_suspects()
    search.try_all(short)
    return search.found


class _Search:
    def __init__(self, failures: FailureModel, budget: Budget, found: Bounds) -> None:
        self._failures = failures
        self._budget = budget
        self.found = found

    def try_suspects(self) -> None:
        """Bring the upper bound down with failures that simple counting shows to be too much."""
        if self.found.at_least == self.found.at_most:
            return
        floor = self._budget.steps // 2
        for order in suspects(self._failures):
            self._try_prefixes(order)
            if self.found.at_least == self.found.at_most or self._budget.steps < floor:
                return

    def _try_prefixes(self, order: Sequence[int]) -> None:
        def fatal(count: int) -> bool:
            return self._survives(order[:count], Budget(QUICK)) is False

        safe, most, witness = self.found
        if witness and not fatal(most):
            return
        stride = 1
        while not fatal(count := min(safe + stride, most)):
            if count == most:
                return
            safe, stride = count, 2 * stride
        self._refute(order[: bisect_left(range(count), True, lo=safe + 1, key=fatal)])

    def try_all(self, short: Sequence[Margin] | None) -> None:
        """Raise the lower bound one host at a time, until a failure is too much or too hard."""
        losses = Losses(self._failures, self._budget)
        while (count := self.found.at_least + 1) <= self.found.at_most:
            for failed in losses.of(count, short):
                survived = self._survives_within_share(failed)
                if survived is False:
                    self._refute(failed)
                    return
                losses.complete &= survived is True
            if not losses.complete:
                return
            self.found = self.found._replace(at_least=count)

    def _refute(self, failed: Sequence[int]) -> None:
        self.found = Bounds(self.found.at_least, len(failed) - 1, tuple(sorted(failed)))

    def _survives_within_share(self, failed: Sequence[int]) -> bool | None:
        whole = self._budget
        share = Effort(max(whole.steps, 0) // _SHARES, whole.solver / 2 * (whole.steps > 0))
        left = Budget(share)
        survived = self._survives(failed, left)
        whole.spend(share.steps - left.steps)
        whole.solver -= share.solver - left.solver
        return survived

    def _survives(self, failed: Sequence[int], budget: Budget) -> bool | None:
        with self._failures.failing(failed) as (units, survivors):
            self._budget.spend(STEPS_PER_UNIT * len(units) + survivors.bit_count())
            return pack(self._failures.layout, units, survivors, budget).fits
