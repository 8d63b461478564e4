"""Place goals one at a time, the most important and the hardest first."""

from collections.abc import Iterable

from reberth.services.planner.effort import Budget
from reberth.services.planner.layout import Unit
from reberth.services.planner.masks import mask_of
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.room import make_room, move_group
from reberth.services.planner.search.task import Task


def fill(draft: Draft, resources: Iterable[str], budget: Budget | None = None) -> Draft:
    """With a budget, others are moved to make room. One move may clear the way for another."""
    task, waiting = draft.task, sorted(resources)
    while waiting := [name for name in waiting if not task.is_met(draft.layout, name)]:
        moves = len(draft.moves)
        units = draft.layout.units(with_moving_mates(task, waiting))
        for unit in sorted(units, key=lambda unit: _turn(draft, unit)):
            if not _meet_goal(draft, unit, budget) and len(unit.members) > 1:
                _start_in_part(draft, unit, budget)
        if len(draft.moves) == moves:
            break
    return draft


def with_moving_mates(task: Task, resources: list[str]) -> list[str]:
    """A group that moves takes all its members, though one that starts need not."""
    groups, homes = task.layout.model.groups, task.layout.host
    mates = (m for n in resources if n in homes for m in groups.of(n) if m in task.goals)
    return list(dict.fromkeys([*resources, *mates]))


def wanted(task: Task, unit: Unit) -> int:
    """The hosts where all members meet their goals; one that cannot move keeps the rest there."""
    hosts = task.layout.model.everywhere
    for name in unit.members:
        hosts &= task.goals[name]
        if task.why_stuck(name):
            hosts &= 1 << task.layout.host[name]
    return hosts


def _turn(draft: Draft, unit: Unit) -> tuple[object, ...]:
    task, layout = draft.task, draft.layout
    ranks, depths = zip(*(task.turn[name] for name in unit.members), strict=True)
    largest_first = [-amount for amount in unit.need]
    if not task.repairing:
        return min(ranks), max(depths), unit.allowed.bit_count() > 1, largest_first
    # Those that must move anyway may settle a clash. Of the rest, the least important gives way.
    may_stay = all(task.goals[name] >> layout.host[name] & 1 for name in unit.members)
    if not may_stay:
        return 0, min(ranks), largest_first
    here = layout.host[unit.members[0]]
    clashes = sum(
        s.domains[here] >> h & 1 for s in unit.traits.apart for _, h in layout.partners(unit, s)
    )
    return 1, len(unit.members), -clashes, [-part for part in min(ranks)], unit.need


def _meet_goal(draft: Draft, unit: Unit, budget: Budget | None) -> bool:
    task, layout = draft.task, draft.layout
    if all(task.is_met(layout, name) for name in unit.members):
        return True
    awaited = (other for name in unit.members for other in task.awaits(name))
    if any(other not in layout.host and other not in unit.members for other in awaited):
        return False
    if any(name in draft.moves for name in unit.members):
        return False
    hosts = wanted(task, unit)
    own = mask_of(layout.host[name] for name in unit.members if name in layout.host)
    host = _host_to_reunite_on(draft, unit, hosts & own) if hosts & own else None
    if host is None:
        host = draft.best_host(unit, hosts & ~own)
    if host is None and budget and task.make_room:
        host = make_room(draft, unit, hosts & ~own, budget)
        if host is None:
            host = move_group(draft, unit, hosts)
    if host is not None:
        draft.send(sorted(unit.members, key=task.turn.__getitem__), host)
    return host is not None


def _host_to_reunite_on(draft: Draft, unit: Unit, hosts: int) -> int | None:
    """Of the hosts that hold a part of a split group, the one that takes the fewest moves."""
    layout = draft.layout
    options = layout.options(unit) & hosts
    missing = {
        host: [name for name in unit.members if layout.host.get(name) != host]
        for host in sorted({layout.host[name] for name in unit.members if name in layout.host})
        if options >> host & 1
    }
    fitting = (
        h for h, names in missing.items() if names and layout.fits(layout.unit(names).need, h)
    )
    return min(fitting, key=lambda host: len(missing[host]), default=None)


def _start_in_part(draft: Draft, unit: Unit, budget: Budget | None) -> None:
    """A together rule asks that those who run share a host, not that all of them run."""
    for name in sorted(unit.members, key=draft.task.turn.__getitem__):
        if name not in draft.layout.host:
            _meet_goal(draft, draft.layout.unit([name]), budget)
