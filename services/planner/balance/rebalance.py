"""Plan live migrations that restore the reserve, mend soft rules and end contention."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from reberth.events.load import Advice
from reberth.events.steps import Proposal
from reberth.services.planner.balance import contention, evening, soft_rules
from reberth.services.planner.balance.arrangement import Arrangement, Move
from reberth.services.planner.balance.restoring import restore_reserve
from reberth.services.planner.layout import Layout
from reberth.services.planner.reserve.guard import Guard
from reberth.services.planner.schedule import steps_of
from reberth.services.planner.situation import PlannerInput


class Balanced(NamedTuple):
    proposal: Proposal
    advice: tuple[Advice, ...]  # For the moves that load or a soft rule is the cause of.


def rebalance(situation: PlannerInput) -> Balanced:
    """What an operator asks for. Declared sizes are evened only where no host is contended."""

    def improve(plan: Arrangement) -> None:
        soft_rules.mend(plan)
        contention.relieve(plan)
        if not any(load.contended for load in plan.usage.loads.values()):
            evening.even_out(plan)

    return _within_reserve(situation, improve, *restore_reserve(situation))


def advise(situation: PlannerInput, wishing: Collection[str], resting: Collection[str]) -> Balanced:
    """What the pool proposes by itself. `wishing` break a soft rule, and `resting` stay put."""

    def improve(plan: Arrangement) -> None:
        soft_rules.mend(plan, wishing)
        contention.relieve(plan)

    return _within_reserve(situation, improve, [], resting=resting)


def _within_reserve(
    situation: PlannerInput,
    improve: Callable[[Arrangement], None],
    first: list[Move],
    proven: bool = True,
    resting: Collection[str] = (),
) -> Balanced:
    """Asking the guard once at the end is nearly always enough, and far cheaper."""
    plan = Arrangement(situation, first, resting)
    guard = Guard(plan.outcome())
    improve(plan)
    if len(plan.moves) > len(first) and guard.shortfall(plan.outcome()):
        plan = Arrangement(situation, first, resting)
        plan.guard = guard
        improve(plan)
    moves = [(name, host) for unit, host in plan.moves for name in unit.members]
    steps = steps_of(Layout(situation), moves) if moves else ()
    return Balanced(Proposal(steps, proven=proven), tuple(plan.advice))
