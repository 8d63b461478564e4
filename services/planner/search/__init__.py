"""Finds the best plan for a task: greedy, then packing, then making room, then the solver.

Each stage runs only if those before it left something that it might put right.
"""

from collections.abc import Sequence

from reberth.events.steps import Proposal
from reberth.services.planner.effort import Budget, Effort
from reberth.services.planner.packing import Puzzle, puzzle_of, solve
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.exact import improve
from reberth.services.planner.search.greedy import fill, leaves_no_trace, polish, wanted
from reberth.services.planner.search.limits import fills_the_pool, hopeless
from reberth.services.planner.search.report import proposal
from reberth.services.planner.search.task import Task


def plan(task: Task, effort: Effort) -> Proposal:
    return proposal(*search(task, Budget(effort)))


def search(task: Task, budget: Budget) -> tuple[Draft, bool]:
    """The best draft found, and whether there is provably none better."""
    best = fill(Draft(task), task.goals)
    left = best.left()
    lost = hopeless(task, left) if left else set()
    viable = sorted(task.goals.keys() - lost)
    # Each goal that is on a wrong host takes one migration, whatever the plan.
    homes = task.layout.host
    fewest = sum(name in homes and not task.goals[name] >> homes[name] & 1 for name in viable)
    if lost.issuperset(left) and best.migrations() <= max(fewest, task.mend):
        return best, True

    independent = all(leaves_no_trace(task, name) for name in viable)
    drafts = [best]
    if independent:
        packed, fits = _pack(task, viable, budget, share=0.6)
        if packed:
            return polish(packed), True
        fewest += fits is False
        drafts.append(fill(_pack_the_most(task, viable, budget), viable))
        best = min(drafts, key=Draft.cost)
        if fills_the_pool(best, viable):
            return polish(best), True
    if task.make_room and budget.solver > 0:
        allowance = Budget(Effort(max(budget.steps, 0) + _ROOM_STEPS, 0.0))
        for start in (Draft(task, best.moves.items()), Draft(task)):
            drafts.append(fill(start, viable, allowance))
        best = min(drafts, key=Draft.cost)
    proven = lost.issuperset(best.left()) and best.migrations() <= fewest
    if not proven and budget.solver > 0:
        best, proven = improve(best, viable, budget)
    return polish(best), proven


_ROOM_STEPS = 100_000  # Making room is cheap and matters most when packing has used up the rest.


def _pack(
    task: Task, resources: Sequence[str], budget: Budget, share: float
) -> tuple[Draft | None, bool | None]:
    """All these goals at once, with no other move. The solver is kept for the last stage."""
    units = task.layout.units(resources)
    bare = puzzle_of(task.layout, units, task.layout.open)
    options = [mask & wanted(task, unit) for mask, unit in zip(bare.options, units, strict=True)]
    steps = int(max(budget.steps, 0) * share)
    allowance = Budget(Effort(steps, 0.0))
    packing = solve(Puzzle(bare.needs, options, bare.room, bare.apart), allowance)
    budget.spend(steps - allowance.steps)
    if not packing.fits:
        return None, packing.fits
    placed = zip(units, packing.hosts, strict=True)
    return Draft(task, ((name, host) for unit, host in placed for name in unit.members)), True


def _pack_the_most(task: Task, viable: Sequence[str], budget: Budget) -> Draft:
    """The longest run of goals that fits, taking them in their turn and the smallest first."""
    need = task.layout.model.need
    queue = sorted(viable, key=lambda name: (task.turn[name], need[name]))
    best, fitting, failing = Draft(task), 0, len(queue)
    while failing - fitting > 1:
        middle = (fitting + failing) // 2
        if packed := _pack(task, _whole_groups(task, queue[:middle]), budget, share=0.2)[0]:
            best, fitting = packed, middle
        else:
            failing = middle
    return best


def _whole_groups(task: Task, resources: list[str]) -> list[str]:
    """A group that moves takes all its members, though one that starts need not."""
    groups, homes = task.layout.model.groups, task.layout.host
    mates = (m for n in resources if n in homes for m in groups.of(n) if m in task.goals)
    return list(dict.fromkeys([*resources, *mates]))
