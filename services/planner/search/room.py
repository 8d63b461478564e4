"""Make room for a unit by live-migrating a few other resources."""

from collections.abc import Iterable

from reberth.services.planner.effort import Budget
from reberth.services.planner.layout import Unit
from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.vectors import Vector, clamped, minus

_HOSTS_TRIED = 24


def make_room(draft: Draft, unit: Unit, hosts: int, budget: Budget) -> int | None:
    """Clears the host that takes the fewest migrations, and returns it."""
    layout = draft.layout
    hosts &= unit.allowed & layout.open & layout.anchor(unit) & layout.allowed_to_mates(unit)
    if not budget.spend(3 * hosts.bit_count()):
        return None
    nearest = sorted(bits(hosts), key=lambda host: _share(_lack(draft, unit, host), unit.need))
    best: tuple[int, list[tuple[str, int]]] | None = None
    for host in nearest[:_HOSTS_TRIED]:
        mark = len(draft.moves)
        cleared = _clear(draft, unit, host, budget)
        moves = list(draft.moves.items())[mark:]
        draft.recall(name for name, _ in moves)
        if cleared and (best is None or len(moves) < len(best[1])):
            best = host, moves
        if budget.steps < 0 or (best and len(best[1]) == 1):
            break
    if best is None:
        return None
    for name, to in best[1]:
        draft.send([name], to)
    return best[0]


def move_group(draft: Draft, unit: Unit, hosts: int) -> int | None:
    """Move the running members of the unit's group to a host where it can start, and return it."""
    layout = draft.layout
    mates = [name for name in unit.traits.group if name in layout.host]
    if (
        not mates
        or any(name in layout.host for name in unit.members)
        or not _are_bystanders(draft, mates)
    ):
        return None
    elsewhere = hosts & ~mask_of(layout.host[name] for name in mates)
    host = draft.best_host(layout.unit([*mates, *unit.members]), elsewhere)
    if host is not None:
        draft.send(mates, host)
    return host


def _are_bystanders(draft: Draft, resources: Iterable[str]) -> bool:
    task = draft.task
    return all(n not in draft.moves and n not in task.goals and task.may_move(n) for n in resources)


def _lack(draft: Draft, unit: Unit, host: int) -> Vector:
    short = clamped(minus(unit.need, draft.layout.free[host]))
    return tuple(amount if need else 0 for amount, need in zip(short, unit.need, strict=True))


def _share(part: Vector, whole: Vector) -> float:
    return sum(min(1.0, a / b) for a, b in zip(part, whole, strict=True) if b)


def _clear(draft: Draft, unit: Unit, host: int, budget: Budget) -> bool:
    layout = draft.layout
    for separation in unit.traits.apart:
        domain = separation.domains[host]
        while rivals := [n for n, at in layout.partners(unit, separation) if domain >> at & 1]:
            if not _evict(draft, _with_mates(draft, rivals[0]), domain, budget):
                return False
    own = unit.traits.group or unit.members
    others = layout.units(sorted(name for name in layout.residents[host] if name not in own))
    while any(lack := _lack(draft, unit, host)):
        budget.spend(5 * len(others))
        others = [other for other in others if _share(other.need, lack)]
        # The most help for each migration and, of equals, the least memory to copy.
        others.sort(key=lambda u: (-_share(u.need, lack) / len(u.members), u.need), reverse=True)
        while others and not _evict(draft, others[-1], 1 << host, budget):
            others.pop()
        if not others:
            return False
        others.pop()
    return True


def _with_mates(draft: Draft, resource: str) -> Unit:
    layout = draft.layout
    return layout.unit(name for name in layout.model.groups.of(resource) if name in layout.host)


def _evict(draft: Draft, unit: Unit, off: int, budget: Budget) -> bool:
    budget.spend(40)
    if not _are_bystanders(draft, unit.members):
        return False
    host = draft.best_host(unit, ~off)
    if host is not None:
        draft.send(unit.members, host)
    return host is not None
