"""Can these units be placed on these hosts without moving anything: yes, no, or not known."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from reberth.services.planner.clauses import Separation
from reberth.services.planner.effort import Budget
from reberth.services.planner.packing.backtrack import backtrack
from reberth.services.planner.packing.bounds import hopeless, narrowed
from reberth.services.planner.packing.exact import solve_exactly
from reberth.services.planner.packing.greedy import first_fit
from reberth.services.planner.packing.local import local_search
from reberth.services.planner.packing.problem import NO, Packing, PackingProblem, Rivals

if TYPE_CHECKING:
    from reberth.services.planner.layout import Layout, Unit

__all__ = ["Packing", "PackingProblem", "Rivals", "pack", "puzzle_of", "solve"]


def pack(layout: "Layout", units: Sequence["Unit"], hosts: int, budget: Budget) -> Packing:
    """The units are in no layout yet, and no two of them are of one together group."""
    return solve(puzzle_of(layout, units, hosts), budget)


def puzzle_of(layout: "Layout", units: Sequence["Unit"], hosts: int) -> PackingProblem:
    rivals: dict[Separation, list[int]] = {}
    for item, unit in enumerate(units):
        for separation in unit.traits.apart:
            rivals.setdefault(separation, []).append(item)
    return PackingProblem(
        [unit.need for unit in units],
        [layout.options(unit) & hosts for unit in units],
        layout.room,
        [Rivals(items, each.domains) for each, items in rivals.items() if len(items) > 1],
    )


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
