"""Choose the moves that the solver may consider, and put its answer in an order that fits."""

from collections.abc import Collection

from reberth.services.planner.cpsat import MAX_CHOICES
from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.limits import reach
from reberth.services.planner.search.task import Task
from reberth.services.planner.vectors import within


def scope(best: Draft, viable: Collection[str]) -> tuple[dict[str, int], bool]:
    """Each resource's destinations, and whether these are all that there are.

    A large pool is cut down to its emptiest hosts, and to the moves of the best draft so far.
    """
    task, layout = best.task, best.task.layout
    emptiest = sorted(
        bits(layout.up), key=lambda host: (not layout.open >> host & 1, layout.load(host))
    )
    count = len(emptiest)
    while count:
        hosts = emptiest[:count]
        names = {*viable, *best.moves}
        if task.make_room:
            names.update(n for host in hosts for n in layout.residents[host] if n not in task.goals)
        if len(names) * count <= MAX_CHOICES:
            choices = {n: _destinations(best, n, mask_of(hosts)) for n in sorted(names)}
            return {name: mask for name, mask in choices.items() if mask}, count == len(emptiest)
        count = count * 3 // 4
    return {}, False


def _destinations(best: Draft, name: str, hosts: int) -> int:
    task, layout = best.task, best.task.layout
    if not task.may_move(name):
        return 0
    if name in best.moves:
        hosts |= 1 << best.moves[name]
    need = layout.model.need[name]
    return mask_of(h for h in bits(reach(task, name) & hosts) if within(need, layout.capacity[h]))


def in_order(task: Task, moves: list[tuple[str, int]]) -> Draft | None:
    """Make whichever move fits, until all are made or none does."""
    draft = Draft(task)
    layout = draft.layout
    waiting = [(name, host) for name, host in moves if name in layout.host]
    while waiting:
        for name, host in waiting:
            unit = layout.unit([name])
            near = (s.domains[at] for s in unit.traits.apart for _, at in layout.partners(unit, s))
            if layout.fits(unit.need, host) and not any(domain >> host & 1 for domain in near):
                draft.send([name], host)
                waiting.remove((name, host))
                break
        else:
            return None
    for name, host in moves:
        draft.send([name], host)
    return draft
