"""One pass, hardest item first. It settles nearly every case."""

from reberth.services.planner.masks import bits
from reberth.services.planner.packing.problem import (
    NOT_KNOWN,
    Packing,
    PackingProblem,
    PartialPacking,
)
from reberth.services.planner.vectors import minus, within


def first_fit(puzzle: PackingProblem) -> Packing:
    board = PartialPacking(puzzle)
    too_full: dict[tuple[int, ...], int] = {}  # Room only shrinks, so a host is tried once a size.
    for item in puzzle.hardest_first:
        need = puzzle.needs[item]
        for host in bits(board.options(item) & ~too_full.setdefault(need, 0)):
            if within(need, board.room[host]):
                board.mark(item, host, minus(board.room[host], need))
                break
            too_full[need] |= 1 << host
        else:
            return NOT_KNOWN
    return Packing(True, tuple(board.hosts))
