"""Prove cheaply that no plan could do better, which spares the solver in a full pool."""

from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate

from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.task import Task
from reberth.services.planner.vectors import Vector, clamped, total, within


def reach(task: Task, resource: str) -> int:
    """The hosts that a resource could go to if all who may move were out of its way."""
    layout = task.layout
    unit = layout.unit([resource])
    hosts = (
        unit.allowed & layout.allowed_to_mates(unit) & layout.open & task.goals.get(resource, -1)
    )
    fixed = [n for n in unit.traits.group if n in layout.host and not task.may_move(n)]
    if fixed:
        hosts &= mask_of(layout.host[name] for name in unit.traits.group if name in layout.host)
    for name in layout.model.present(resource, layout.host):
        # A mate has to come along, unless it is there already.
        there = 0 if name == resource else 1 << layout.host[name]
        for separation in layout.model.traits_of([name]).apart:
            for partner, host in layout.partners(unit, separation):
                if not task.may_move(partner):
                    hosts &= ~separation.domains[host] | there
    return hosts & ~(1 << layout.host[resource]) if resource in layout.host else hosts


def unreachable_goals(task: Task, left: Collection[str]) -> set[str]:
    """Goals that would be left even if they were the only ones."""
    layout = task.layout
    roomy: dict[Vector, int] = {}
    most = _most_room(task)
    lost = set()
    for name in left:
        need = layout.model.need[name]
        if need not in roomy:
            roomy[need] = mask_of(host for host, room in most.items() if within(need, room))
        others_could_leave = task.repairing and task.goals[name] >> layout.host[name] & 1
        if not others_could_leave and (task.why_stuck(name) or not reach(task, name) & roomy[need]):
            lost.add(name)
    for name in sorted(left, key=task.turn.__getitem__):
        if any(other in lost or other not in task.goals for other in task.awaits(name)):
            lost.add(name)
    return lost


def _most_room(task: Task) -> dict[int, Vector]:
    layout = task.layout
    anyone_leaves = task.make_room or any(name in layout.host for name in task.goals)
    most = {}
    for host in bits(layout.open):
        leavers = filter(task.may_move, layout.residents[host] if anyone_leaves else ())
        most[host] = clamped(total((layout.model.need[n] for n in leavers), layout.free[host]))
    return most


def fills_the_pool(draft: Draft, viable: Collection[str]) -> bool:
    """Whether all the free room, taken as one host, could hold no better choice of goals."""
    task, layout = draft.task, draft.task.layout
    spare = list(total((layout.room[host] for host in bits(layout.open)), layout.model.zero))
    by_rank: dict[tuple[int, int], list[str]] = {rank: [] for rank in task.ranks}
    for name in viable:
        by_rank[task.rank(name)].append(name)
    for names in filter(None, by_rank.values()):
        met = sum(name in draft.moves for name in names)
        columns = zip(*(layout.model.need[name] for name in names), strict=True)
        least = [[0, *accumulate(sorted(column))] for column in columns]
        if met < min(bisect_right(sums, room) - 1 for sums, room in zip(least, spare, strict=True)):
            return False
        spare = [room - sums[met] for sums, room in zip(least, spare, strict=True)]
    return True
