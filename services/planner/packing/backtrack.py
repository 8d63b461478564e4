"""Exhaustive search that never tries a look-alike host, or order of look-alike items, twice."""

from collections.abc import Iterator

from reberth.services.planner.effort import Budget
from reberth.services.planner.masks import bits
from reberth.services.planner.packing.problem import (
    NO,
    NOT_KNOWN,
    Packing,
    PackingProblem,
    PartialPacking,
)
from reberth.services.planner.vectors import Vector, minus, within


def backtrack(puzzle: PackingProblem, budget: Budget) -> Packing:
    search = _Search(puzzle)
    stack = [search.tries(0)]
    while stack:
        if not budget.spend(search.cost):
            return NOT_KNOWN
        if not next(stack[-1], False):
            stack.pop()
        elif len(stack) == len(puzzle.needs):
            return Packing(True, tuple(search.board.hosts))
        else:
            stack.append(search.tries(len(stack)))
    return NO


class _Search:
    def __init__(self, puzzle: PackingProblem) -> None:
        self.puzzle = puzzle
        self.board = PartialPacking(puzzle)
        self.order = list(puzzle.hardest_first)
        # Where nothing has a size, the hardest item is whichever has the fewest hosts left.
        self.reorders = not puzzle.demand
        self.cost = 10 + len(puzzle.hosts) + self.reorders * len(puzzle.needs) // 4
        self.kinds = _kinds(puzzle)
        self.rivals_on = dict.fromkeys(puzzle.hosts, 0)
        self.smallest = tuple(map(min, zip(*puzzle.needs, strict=True)))
        # Room that may be wasted before the rest can no longer fit.
        self.spare = minus(puzzle.supply, puzzle.demand)

    def tries(self, depth: int) -> Iterator[bool]:
        """Leaves the item on one host after another."""
        order, board = self.order, self.board
        if self.reorders:
            choices = [board.options(item).bit_count() for item in order[depth:]]
            order.insert(depth, order.pop(depth + choices.index(min(choices))))
        item = order[depth]
        need, spare = self.puzzle.needs[item], self.spare
        marks = sum(1 << number for number in self.puzzle.rivalries[item])
        for host in self._candidates(depth):
            before = board.room[host]
            after = minus(before, need)
            self.spare = spare if within(self.smallest, after) else minus(spare, after)
            if min(self.spare, default=0) >= 0:
                board.mark(item, host, after)
                self.rivals_on[host] ^= marks
                yield True
                self.rivals_on[host] ^= marks
                board.mark(item, host, before)
        self.spare = spare

    def _candidates(self, depth: int) -> list[int]:
        item, room = self.order[depth], self.board.room
        need, options = self.puzzle.needs[item], self.board.options(item)
        if depth and not self.reorders and self._alike(item, self.order[depth - 1]):
            options &= -1 << self.board.hosts[self.order[depth - 1]]
        distinct: dict[tuple[Vector, int, int], int] = {}
        for host in bits(options):
            if within(need, room[host]):
                distinct.setdefault((room[host], self.kinds[host], self.rivals_on[host]), host)
        return list(distinct.values())

    def _alike(self, a: int, b: int) -> bool:
        facts = (self.puzzle.needs, self.puzzle.options, self.puzzle.rivalries)
        return all(fact[a] == fact[b] for fact in facts)


def _kinds(puzzle: PackingProblem) -> dict[int, int]:
    """Hosts are of one kind when no item's options and no domain tell them apart."""
    tables = {id(rivals.domains): rivals.domains for rivals in puzzle.apart}
    telling = {*puzzle.options, *(d for t in tables.values() for d in t if d.bit_count() > 1)}
    kinds = dict.fromkeys(puzzle.hosts, 0)
    for number, mask in enumerate(telling):
        for host in bits(mask):
            kinds[host] = kinds.get(host, 0) | 1 << number
    return kinds
