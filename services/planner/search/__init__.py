"""Find the best plan for a task, in stages: greedy, repacking, making room, then the solver.

Each stage runs only if those before it left something that it might put right.
"""

from collections.abc import Sequence

from reberth.events.steps import Proposal
from reberth.services.planner.effort import FULL, Budget, Effort
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.exact import improve
from reberth.services.planner.search.greedy import fill
from reberth.services.planner.search.limits import fills_the_pool, unreachable_goals
from reberth.services.planner.search.polish import improve_preferences, polish
from reberth.services.planner.search.repack import pack_goals, pack_the_most
from reberth.services.planner.search.report import proposal
from reberth.services.planner.search.task import Task

_ROOM_STEPS = 60_000
_PERSISTENCE = 8


def plan(task: Task, effort: Effort) -> Proposal:
    draft, proven = search(task, Budget(effort))
    return proposal(improve_preferences(draft), proven)


def search(task: Task, budget: Budget) -> tuple[Draft, bool]:
    """The best draft found, and whether there is provably none better."""
    best = fill(Draft(task), task.goals)
    left = best.left()
    lost = unreachable_goals(task, left) if left else set()
    viable = sorted(task.goals.keys() - lost)
    # Each goal that is on a wrong host takes one migration, whatever the plan.
    homes = task.layout.host
    fewest = sum(name in homes and not task.goals[name] >> homes[name] & 1 for name in viable)
    if lost.issuperset(left) and best.migrations() <= max(fewest, task.repairing):
        return best, True

    greedy, proven = best, False
    if all(map(task.frees_nothing, viable)):
        longer = Budget(Effort(_PERSISTENCE * min(budget.steps, FULL.steps), 0.0, budget.seed))
        moves, fits = pack_goals(task, viable, budget, share=0.8)
        if fits is None and task.persistent and longer.steps > 0:
            moves, fits = pack_goals(task, viable, longer, share=1.0)
        if fits:
            return polish(Draft(task, moves)), True
        fewest += fits is False
        best = min(
            best, fill(Draft(task, pack_the_most(task, viable, budget)), viable), key=Draft.cost
        )
        proven = fills_the_pool(best, viable)
    if not proven and budget.solver > 0:
        best = _with_room_made(best, viable, budget) if task.make_room else best
        proven = lost.issuperset(best.left()) and best.migrations() <= fewest
        if not proven:
            best, proven = improve(best, viable, budget)
    return best if best is greedy else polish(best), proven


def _with_room_made(best: Draft, viable: Sequence[str], budget: Budget) -> Draft:
    """Afresh as well, so that a migration for a higher rank comes before a start of a lower."""
    starts = [Draft(best.task, best.moves.items()), Draft(best.task)]
    # Each has an allowance of its own, as it matters most when packing has used up the rest.
    allowance = Effort(steps=max(budget.steps // 2, _ROOM_STEPS), solver=0.0)
    return min(best, *(fill(each, viable, Budget(allowance)) for each in starts), key=Draft.cost)
