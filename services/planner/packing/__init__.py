"""Can these units be placed on these hosts without moving anything: yes, no, or not known."""

from reberth.services.planner.effort import Budget
from reberth.services.planner.packing.backtrack import backtrack
from reberth.services.planner.packing.bounds import hopeless, narrowed
from reberth.services.planner.packing.exact import solve_exactly
from reberth.services.planner.packing.greedy import first_fit
from reberth.services.planner.packing.local import local_search
from reberth.services.planner.packing.problem import NO, Packing, PackingProblem, Rivals

__all__ = ["Packing", "PackingProblem", "Rivals", "solve"]


def solve(puzzle: PackingProblem, budget: Budget) -> Packing:
    if not all(puzzle.options):
        return NO
    if (packing := first_fit(puzzle)).fits:
        return packing
    puzzle = narrowed(puzzle)
    if hopeless(puzzle):
        return NO
    # A short exhaustive search settles small puzzles either way; local search can only say yes.
    short = 0.05 if puzzle.demand else 0.7
    for search, share in ((backtrack, short), (local_search, 0.8), (backtrack, 0.5)):
        if packing.fits is None and budget.steps > 0:
            with budget.part(budget.steps * share) as part:
                packing = search(puzzle, part)
    return solve_exactly(puzzle, budget) if packing.fits is None else packing
