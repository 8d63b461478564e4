"""Solve bin packing with allowed hosts and apart rules. The answer is yes, no or not known."""

from reberth.services.planner.effort import Budget
from reberth.services.planner.packing.backtrack import backtrack
from reberth.services.planner.packing.bounds import cannot_fit, narrowed
from reberth.services.planner.packing.exact import solve_exactly
from reberth.services.planner.packing.greedy import first_fit
from reberth.services.planner.packing.local import local_search
from reberth.services.planner.packing.problem import NO, Packing, PackingProblem, Rivals

__all__ = ["Packing", "PackingProblem", "Rivals", "solve"]


def solve(problem: PackingProblem, budget: Budget) -> Packing:
    if not all(problem.options):
        return NO
    if (packing := first_fit(problem)).fits:
        return packing
    problem = narrowed(problem)
    if cannot_fit(problem):
        return NO
    # A short exhaustive search settles small problems either way; local search can only say yes.
    short = 0.05 if problem.demand else 0.7
    for search, share in ((backtrack, short), (local_search, 0.8), (backtrack, 0.5)):
        if packing.fits is None and budget.steps > 0:
            with budget.part(budget.steps * share) as part:
                packing = search(problem, part)
    return solve_exactly(problem, budget) if packing.fits is None else packing
