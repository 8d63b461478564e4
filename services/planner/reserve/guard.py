"""Refuse a change that leaves tolerance below both `tolerate` and what it was before."""

from collections.abc import Callable
from typing import NamedTuple

from reberth.events.spec import PoolSpec
from reberth.events.steps import Refusal
from reberth.events.support.text import counted, listing
from reberth.services.planner.effort import Budget, Effort
from reberth.services.planner.masks import mask_of
from reberth.services.planner.reserve.bounds import Bounds, bounds
from reberth.services.planner.reserve.failure_model import FailureModel
from reberth.services.planner.reserve.moves_under_way import has_moves, landed, turned_back
from reberth.services.planner.reserve.tolerance import stranded
from reberth.services.planner.situation import PlannerInput

BREAKS = "would-break-failover"
UNPROVEN = "reserve-unproven"

_EFFORT = Effort(steps=3_000_000, solver=1.0)
_Outcome = Callable[[PlannerInput], PlannerInput]


def guard(before: PlannerInput, after: PlannerInput) -> Refusal | None:
    return Guard(before).refusal(after)


def applies(spec: PoolSpec) -> bool:
    return spec.settings.tolerate > 0 and not spec.settings.allow_overcommit


class Shortfall(NamedTuple):
    """How far a change leaves tolerance below what is required."""

    failures: FailureModel
    owed: Bounds  # The smaller of `tolerate` and the tolerance before the change.
    left: Bounds

    @property
    def proven(self) -> bool:
        return self.left.at_most < self.owed.at_least

    def harm(self) -> str:
        """What would go wrong, as a clause."""
        if self.left.witness is None:
            return f"only {counted(len(self.failures.counted), 'host')} would be in service"
        hosts = listing(self.failures.layout.model.names(mask_of(self.left.witness)))
        down = stranded(self.failures, self.left.witness)
        names = listing(each.resource for each in down)
        return f"if {hosts} failed, {names} could not restart ({down[0].reason})"


class Guard:
    """Judges any number of changes to one situation."""

    def __init__(self, before: PlannerInput, effort: Effort = _EFFORT) -> None:
        self._before = before
        self._effort = effort
        self._owed: dict[tuple[_Outcome, int], Bounds] = {}

    def refusal(self, after: PlannerInput) -> Refusal | None:
        if (short := self.shortfall(after)) is None:
            return None
        owed = counted(short.owed.at_most, "host failure")
        if not short.proven:
            message = (
                f"the budget ran out before it was known whether the pool would still survive "
                f"{owed}; free some room, or go ahead with --force"
            )
            return Refusal(UNPROVEN, message)
        owed = counted(short.owed.at_least, "host failure")
        remedy = "add a host" if short.left.witness is None else "free some room, add a host"
        message = f"the pool would no longer survive {owed}: {short.harm()}"
        return Refusal(BREAKS, f"{message}; {remedy}, lower tolerate, or use --force")

    def shortfall(self, after: PlannerInput, budget: Budget | None = None) -> Shortfall | None:
        """A move in flight may arrive or fail, so the room at neither end can be spent again."""
        if not applies(after.spec):
            return None
        outcomes = (landed, turned_back) if has_moves(after) else (landed,)
        found = [short for outcome in outcomes if (short := self._judge(outcome, after, budget))]
        return max(found, key=lambda short: short.proven, default=None)

    def _judge(
        self, outcome: _Outcome, after: PlannerInput, budget: Budget | None
    ) -> Shortfall | None:
        tolerate = after.spec.settings.tolerate
        owed = self._owed.get((outcome, tolerate))
        failures = FailureModel(outcome(after))
        left = bounds(failures, budget or Budget(self._effort), owed.at_most if owed else tolerate)
        if left.at_least >= tolerate:
            return None
        if owed is None:
            owed = bounds(FailureModel(outcome(self._before)), Budget(self._effort), tolerate)
            self._owed[outcome, tolerate] = owed
        return None if left.at_least >= owed.at_most else Shortfall(failures, owed, left)
