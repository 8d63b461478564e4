"""Find the fewest moves that raise tolerance to `tolerate`."""

import heapq
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from reberth.services.planner.balance.arrangement import STEPS, Arrangement, Move
from reberth.services.planner.effort import Budget
from reberth.services.planner.fit import pack
from reberth.services.planner.layout import Unit
from reberth.services.planner.masks import bits
from reberth.services.planner.reserve.allowance import Allowance
from reberth.services.planner.reserve.bounds import STEPS_PER_UNIT, bounds
from reberth.services.planner.reserve.failure_model import FailureModel
from reberth.services.planner.reserve.losses import Losses
from reberth.services.planner.reserve.margins import margins
from reberth.services.planner.situation import PlannerInput

_FAILURES_COUNTED = 64
_BRANCHES = 64  # Moves tried after each list of moves.


class _ReserveGap(NamedTuple):
    deficit: int = 0  # How far tolerance is below `tolerate`.
    fatal: int = 0  # How many failures of one more host are too much.


def restore_reserve(situation: PlannerInput) -> tuple[list[Move], bool]:
    """Tries short lists of moves first, then promising ones. False if a shorter may exist."""
    goal, allowance = _reachable_tolerance(situation), Allowance(situation, STEPS)

    def gap_in(pool: PlannerInput) -> _ReserveGap:
        with allowance.trial() as budget:
            return _reserve_gap(pool, goal, budget)

    gap, thorough = gap_in(situation), True
    deficit, best = gap.deficit, list[Move]()
    queue, turns, seen = [((0, gap), 0, best)], count(1), set[frozenset[object]]()
    while queue and deficit and allowance.share_left:
        trial = Arrangement(situation, heapq.heappop(queue)[-1])
        candidates = _candidate_moves(trial)
        for move in islice(candidates, _BRANCHES):
            moves = [*trial.moves, move]
            if (key := frozenset((unit.members, host) for unit, host in moves)) in seen:
                continue
            seen.add(key)
            gap = gap_in(trial.outcome(move))
            if gap.deficit < deficit:
                deficit, best = gap.deficit, moves
            if not deficit or not allowance.share_left:
                break
            length = len(moves) if allowance.share_left > 0.5 else 0
            heapq.heappush(queue, ((length, gap), next(turns), moves))
        else:
            thorough &= next(candidates, None) is None
    return best, thorough and allowance.share_left > 0.5


def _candidate_moves(plan: Arrangement) -> Iterator[Move]:
    """Moves off the fullest hosts, in turn with moves that widen the largest gap."""
    layout = plan.layout

    def tiers(unit: Unit) -> tuple[object, ...]:
        specs = (layout.spec.resources[name] for name in unit.members)
        return tuple((each.ha, each.preemptible) for each in specs)

    hosts = sorted(bits(layout.up), key=layout.load)
    for step in range(len(hosts)):
        source = hosts[step // 2] if step % 2 else hosts[-1 - step // 2]
        alike = {(u.need, u.allowed, u.traits, tiers(u)): u for u in plan.movable(source)}
        for unit in sorted(alike.values(), key=lambda unit: unit.need, reverse=True):
            targets = sorted(plan.targets(unit), key=layout.load, reverse=bool(step % 2))
            yield from ((unit, host) for host in targets)


def _reachable_tolerance(situation: PlannerInput) -> int:
    """No move helps a resource outlive all the hosts that it may run on."""
    if not (tolerate := situation.spec.settings.tolerate):
        return 0
    failures = FailureModel(situation)
    fallbacks = (
        (load.allowed | 1 << host).bit_count()
        for host in failures.counted
        for load in failures.loads[host]
    )
    return min(tolerate, min(fallbacks, default=1) - 1)


def _reserve_gap(situation: PlannerInput, goal: int, budget: Budget) -> _ReserveGap:
    if not goal:
        return _ReserveGap()
    failures = FailureModel(situation)
    proven = bounds(failures, budget, goal).at_least
    if proven == goal:
        return _ReserveGap()
    fatal = 0
    to_try = Losses(failures, budget).of(proven + 1, margins(failures, proven + 1, budget))
    for failed in islice(to_try, _FAILURES_COUNTED):
        with failures.failing(failed) as (units, survivors):
            budget.spend(STEPS_PER_UNIT * len(units))
            fatal += not pack(failures.layout, units, survivors, budget).fits
    return _ReserveGap(goal - proven, fatal)
