"""Place all goals at once as a packing problem, when the greedy pass has left some over."""

from collections.abc import Sequence
from itertools import accumulate

from reberth.services.planner.effort import Budget
from reberth.services.planner.fit import problem_of
from reberth.services.planner.masks import bits
from reberth.services.planner.packing import PackingProblem, solve
from reberth.services.planner.search.greedy import wanted, with_moving_mates
from reberth.services.planner.search.task import Task
from reberth.services.planner.vectors import plus, total, within

Moves = list[tuple[str, int]]

_PROBED_GOALS = 20_000  # In all the probes of one search; even a greedy pass takes its time.


def pack_goals(
    task: Task, resources: Sequence[str], budget: Budget, share: float
) -> tuple[Moves, bool | None]:
    """All these goals at once, with no other move. The solver is kept for the last stage."""
    units = task.layout.units(resources)
    bare = problem_of(task.layout, units, task.layout.open)
    options = [mask & wanted(task, unit) for mask, unit in zip(bare.options, units, strict=True)]
    with budget.part(budget.steps * share) as part:
        packing = solve(PackingProblem(bare.needs, options, bare.room, bare.apart), part)
    placed = zip(units, packing.hosts, strict=False)
    return [(name, host) for unit, host in placed for name in unit.members], packing.fits


def pack_the_most(task: Task, viable: Sequence[str], budget: Budget) -> Moves:
    """The longest run of goals that fits, taking them in their turn and the smallest first."""
    layout, need = task.layout, task.layout.model.need
    queue = sorted(viable, key=lambda name: (task.turn[name], need[name]))
    room = total((layout.room[host] for host in bits(layout.open)), layout.model.zero)
    most = sum(within(run, room) for run in accumulate(map(need.__getitem__, queue), plus))
    best: Moves = []
    fitting, failing = 0, min(most + 1, len(queue))
    # The answer is usually near the end, so step back from there before halving.
    stride = 1 + len(queue) // 50
    for _ in range(2 + _PROBED_GOALS // (len(queue) + 1)):
        if failing - fitting <= 1:
            break
        probe = max(failing - stride, (fitting + failing) // 2)
        moves, fits = pack_goals(task, with_moving_mates(task, queue[:probe]), budget, share=0.2)
        if fits:
            best, fitting = moves, probe
        else:
            failing, stride = probe, stride * 4
    return best
