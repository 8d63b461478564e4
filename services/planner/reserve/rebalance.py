"""Plan the fewest moves that restore the reserve, then keep soft rules, then even the load."""

import heapq
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.steps import Proposal
from reberth.services.planner import preferences
from reberth.services.planner.effort import Budget
from reberth.services.planner.fit import pack
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits
from reberth.services.planner.reserve.allowance import Allowance
from reberth.services.planner.reserve.bounds import STEPS_PER_UNIT, bounds
from reberth.services.planner.reserve.failure_model import FailureModel
from reberth.services.planner.reserve.guard import Guard
from reberth.services.planner.reserve.losses import Losses
from reberth.services.planner.reserve.margins import margins
from reberth.services.planner.schedule import steps_of
from reberth.services.planner.situation import PlannerInput

WORTH_A_MOVE = 0.1  # Loads that differ by less than this share of a host count as even.

_STEPS = 1_000_000
_FAILURES_COUNTED = 64
_BRANCHES = 64  # Moves tried after each list of moves.
_Move = tuple[Unit, int]


class _ReserveGap(NamedTuple):
    deficit: int = 0  # How far tolerance is below `tolerate`.
    fatal: int = 0  # How many failures of one more host are too much.


def rebalance(situation: PlannerInput) -> Proposal:
    """Only live migrations, and each resource moves at most once."""
    balance = _Balance(situation)
    proven = balance.restore_reserve()
    restored = list(balance.moves)
    # Asking the guard once at the end is nearly always enough, and far cheaper.
    for careful in (False, True):
        balance = _Balance(situation, restored)
        guard = Guard(balance.outcome())
        balance.keep_soft_rules(guard if careful else None)
        balance.even_out(guard if careful else None)
        if guard.shortfall(balance.outcome()) is None:
            break
    moves = [(name, host) for unit, host in balance.moves for name in unit.members]
    return Proposal(steps_of(Layout(situation), moves), proven=proven)


class _Balance:
    def __init__(self, situation: PlannerInput, moves: list[_Move] | None = None) -> None:
        self._situation = situation
        self._layout = Layout(situation)
        self._allowance = Allowance(situation, _STEPS)
        self._moved: set[str] = set()
        self.moves: list[_Move] = []
        for move in moves or ():
            self._make(move)

    def outcome(self, *more: _Move) -> PlannerInput:
        hosts = self._layout.model.hosts
        ends = {name: hosts[host] for unit, host in (*self.moves, *more) for name in unit.members}
        return replace(self._situation, homes=self._situation.homes | ends)

    def restore_reserve(self) -> bool:
        """Tries short lists of moves first, then promising ones. False if a shorter may exist."""
        goal = _reachable_tolerance(self._situation)
        gap = self._measure_gap(self.outcome(), goal)
        deficit, best = gap.deficit, list[_Move]()
        queue, turns, seen = [((0, gap), 0, best)], count(1), set[frozenset[object]]()
        allowance, thorough = self._allowance, True
        while queue and deficit and allowance.share_left:
            trial = _Balance(self._situation, heapq.heappop(queue)[-1])
            candidates = trial._candidate_moves()
            for move in islice(candidates, _BRANCHES):
                moves = [*trial.moves, move]
                if (key := frozenset((unit.members, host) for unit, host in moves)) in seen:
                    continue
                seen.add(key)
                gap = self._measure_gap(trial.outcome(move), goal)
                if gap.deficit < deficit:
                    deficit, best = gap.deficit, moves
                if not deficit or not allowance.share_left:
                    break
                length = len(moves) if allowance.share_left > 0.5 else 0
                heapq.heappush(queue, ((length, gap), next(turns), moves))
            else:
                thorough &= next(candidates, None) is None
        for move in best:
            self._make(move)
        return thorough and allowance.share_left > 0.5

    def _measure_gap(self, situation: PlannerInput, goal: int) -> _ReserveGap:
        with self._allowance.trial() as budget:
            return _reserve_gap(situation, goal, budget)

    def _candidate_moves(self) -> Iterator[_Move]:
        """Moves off the fullest hosts, in turn with moves that widen the largest gap."""
        layout = self._layout
        hosts = sorted(bits(layout.up), key=layout.load)
        for step in range(len(hosts)):
            source = hosts[step // 2] if step % 2 else hosts[-1 - step // 2]
            alike = {
                (u.need, u.allowed, u.traits, self._tiers(u)): u for u in self._movable(source)
            }
            for unit in sorted(alike.values(), key=lambda unit: unit.need, reverse=True):
                targets = sorted(self._targets(unit), key=layout.load, reverse=bool(step % 2))
                yield from ((unit, host) for host in targets)

    def _tiers(self, unit: Unit) -> tuple[str, ...]:
        return tuple(self._layout.spec.resources[name].ha for name in unit.members)

    def keep_soft_rules(self, guard: Guard | None) -> None:
        layout, made = self._layout, -1
        while made < len(self.moves):
            made = len(self.moves)
            units = [unit for host in bits(layout.up) for unit in self._movable(host)]
            for unit in sorted(units, key=lambda unit: (-self._gain(unit), unit.need)):
                if self._gain(unit) > 0:
                    self._first_safe(self._to_preferred_hosts(unit), guard)

    def _gain(self, unit: Unit) -> int:
        if not unit.traits.has_preferences:
            return 0
        gains, here = list(preferences.gains(self._layout, unit)), self._home(unit)
        best = max((preferences.worth(gains, host) for host in self._targets(unit)), default=None)
        return 0 if best is None else best - preferences.worth(gains, here)

    def _to_preferred_hosts(self, unit: Unit) -> Iterator[_Move]:
        layout = self._layout
        gains = list(preferences.gains(layout, unit))
        now = preferences.worth(gains, self._home(unit))
        ranked = sorted(
            (-preferences.worth(gains, h), layout.load(h), h) for h in self._targets(unit)
        )
        return ((unit, host) for score, _, host in ranked if -score > now)

    def even_out(self, guard: Guard | None) -> None:
        layout, sources = self._layout, set(bits(self._layout.open))
        while sources:
            fullest = max(sources, key=lambda host: (layout.load(host), host))
            if not self._first_safe(self._levelling_moves(fullest), guard):
                sources.remove(fullest)

    def _levelling_moves(self, source: int) -> Iterator[_Move]:
        """Moves to the emptiest hosts first, and of those the one that levels the two best."""
        layout = self._layout
        peak, units = layout.load(source), self._movable(source)
        for target in sorted(bits(layout.open), key=layout.load):
            if peak - layout.load(target) < WORTH_A_MOVE:
                return
            peaks = {unit: self._peak(unit, target) for unit in units if self._suits(unit, target)}
            for unit in sorted(peaks, key=peaks.__getitem__):
                if peaks[unit] < peak - 1e-9:
                    yield unit, target

    def _suits(self, unit: Unit, host: int) -> bool:
        layout = self._layout
        if not (layout.options(unit) >> host & 1 and layout.fits(unit.need, host)):
            return False
        return preferences.score(layout, unit, host) >= preferences.score(
            layout, unit, self._home(unit)
        )

    def _peak(self, unit: Unit, target: int) -> float:
        """The load of the fuller of the two hosts after this move."""
        layout, ends = self._layout, ((self._home(unit), -1), (target, 1))
        return max(
            (layout.capacity[h][d] - layout.free[h][d] + sign * unit.need[d])
            / (layout.capacity[h][d] or 1)
            for h, sign in ends
            for d in (0, 1)
        )

    def _first_safe(self, moves: Iterator[_Move], guard: Guard | None) -> bool:
        for move in moves:
            if guard is None or self._is_safe(move, guard):
                self._make(move)
                return True
        return False

    def _is_safe(self, move: _Move, guard: Guard) -> bool:
        if not self._allowance.share_left:
            return False
        with self._allowance.trial() as budget:
            return guard.shortfall(self.outcome(move), budget) is None

    def _movable(self, host: int) -> list[Unit]:
        layout, situation = self._layout, self._situation

        def may_move(name: str) -> bool:
            held = name in situation.pinned or name in situation.arrivals or name in self._moved
            live = situation.mobility(name) == "live"
            return live and not held and name not in layout.model.unsure

        return [
            unit
            for unit in layout.units(sorted(layout.residents[host]))
            if all(map(may_move, unit.members)) and layout.anchor(unit) == layout.model.everywhere
        ]

    def _targets(self, unit: Unit) -> list[int]:
        """A resource with `failback` would only come back from a host that it prefers less."""
        layout, here, host_scores = self._layout, self._home(unit), unit.traits.host_scores
        hosts = [h for h in bits(layout.options(unit) & ~(1 << here)) if layout.fits(unit.need, h)]
        if any(layout.spec.resources[name].failback for name in unit.members):
            return [
                h
                for h in hosts
                if preferences.worth(host_scores, h) >= preferences.worth(host_scores, here)
            ]
        return hosts

    def _home(self, unit: Unit) -> int:
        return self._layout.host[unit.members[0]]

    def _make(self, move: _Move) -> None:
        unit, host = move
        for name in unit.members:
            self._layout.lift(name)
            self._layout.put(name, host)
        self._moved.update(unit.members)
        self.moves.append(move)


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
