"""Run the CP-SAT solver. It is imported on first use, as that takes longer than most plans."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from reberth.services.planner.effort import Budget

MAX_CHOICES = 4_000  # Building and presolving a larger model would take the whole budget.


class Solution(Struct, frozen=True):
    value: Callable[[Any], int] | None  # Reads the solution, if there is one.
    proven: bool


def new_model() -> Any:
    from ortools.sat.python import cp_model

    return cp_model.CpModel()


def run(model: Any, budget: Budget, share: float = 1.0) -> Solution:
    from ortools.sat.python import cp_model

    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.max_deterministic_time = max(0.0, budget.solver * share)
    solver.parameters.random_seed += budget.seed
    solver.parameters.catch_sigint_signal = False
    status = solver.solve(model)
    budget.solver -= max(solver.deterministic_time, 0.001)
    solved = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    proven = status in (cp_model.OPTIMAL, cp_model.INFEASIBLE)
    return Solution(solver.value if solved else None, proven)
