"""Ask whether some units fit in a layout, by stating that as a problem for `packing`."""

from collections.abc import Sequence

from reberth.services.planner.clauses import Separation
from reberth.services.planner.effort import Budget
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.packing import Packing, PackingProblem, Rivals, solve


def pack(layout: Layout, units: Sequence[Unit], hosts: int, budget: Budget) -> Packing:
    """The units are in no layout yet, and no two of them are of one together group."""
    return solve(problem_of(layout, units, hosts), budget)


def problem_of(layout: Layout, units: Sequence[Unit], hosts: int) -> PackingProblem:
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
