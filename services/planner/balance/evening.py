"""Move resources off the hosts that are fullest by declared sizes."""

from collections.abc import Iterator

from reberth.services.planner.balance.arrangement import Arrangement, Move
from reberth.services.planner.layout import Unit
from reberth.services.planner.masks import bits

WORTH_A_MOVE = 0.1  # Loads that differ by less than this share of a host count as even.


def even_out(plan: Arrangement) -> None:
    layout, sources = plan.layout, set(bits(plan.layout.open))
    while sources:
        fullest = max(sources, key=lambda host: (layout.load(host), host))
        if not plan.make_first_safe(_levelling_moves(plan, fullest)):
            sources.remove(fullest)


def _levelling_moves(plan: Arrangement, source: int) -> Iterator[Move]:
    """Moves to the emptiest hosts first, and of those the one that levels the two best."""
    layout = plan.layout
    peak, units = layout.load(source), plan.movable(source)
    for target in sorted(bits(layout.open), key=layout.load):
        if peak - layout.load(target) < WORTH_A_MOVE:
            return
        peaks = {
            unit: _peak(plan, unit, target)
            for unit in units
            if plan.suits(unit, target) and plan.usage.can_take(target, unit)
        }
        for unit in sorted(peaks, key=peaks.__getitem__):
            if peaks[unit] < peak - 1e-9:
                yield unit, target


def _peak(plan: Arrangement, unit: Unit, target: int) -> float:
    """The load of the fuller of the two hosts after this move."""
    layout, ends = plan.layout, ((plan.home(unit), -1), (target, 1))
    return max(
        (layout.capacity[h][d] - layout.free[h][d] + sign * unit.need[d])
        / (layout.capacity[h][d] or 1)
        for h, sign in ends
        for d in (0, 1)
    )
