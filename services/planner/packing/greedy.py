"""Pack by first fit, hardest item first. This settles nearly every case."""

from reberth.services.planner.masks import bits
from reberth.services.planner.packing.problem import (
    NOT_KNOWN,
    Packing,
    PackingProblem,
    PartialPacking,
)
from reberth.services.planner.vectors import minus, within


def first_fit(problem: PackingProblem) -> Packing:
    partial = PartialPacking(problem)
    too_full: dict[tuple[int, ...], int] = {}  # Room only shrinks, so a host is tried once a size.
    for item in problem.hardest_first:
        need = problem.needs[item]
        for host in bits(partial.options(item) & ~too_full.setdefault(need, 0)):
            if within(need, partial.room[host]):
                partial.mark(item, host, minus(partial.room[host], need))
                break
            too_full[need] |= 1 << host
        else:
            return NOT_KNOWN
    return Packing(True, tuple(partial.hosts))
