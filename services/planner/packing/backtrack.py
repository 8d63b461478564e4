"""Pack by exhaustive search, skipping hosts and orders of items that are interchangeable."""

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


def backtrack(problem: PackingProblem, budget: Budget) -> Packing:
    search = _Search(problem)
    stack = [search.tries(0)]
    while stack:
        if not budget.spend(search.cost):
            return NOT_KNOWN
        if not next(stack[-1], False):
            stack.pop()
        elif len(stack) == len(problem.needs):
            return Packing(True, tuple(search.partial.hosts))
        else:
            stack.append(search.tries(len(stack)))
    return NO


class _Search:
    def __init__(self, problem: PackingProblem) -> None:
        self.problem = problem
        self.partial = PartialPacking(problem)
        self.order = list(problem.hardest_first)
        # Where nothing has a size, the hardest item is whichever has the fewest hosts left.
        self.reorders = not problem.demand
        self.cost = 10 + len(problem.hosts) + self.reorders * len(problem.needs) // 4
        self.kinds = _kinds(problem)
        self.rivals_on = dict.fromkeys(problem.hosts, 0)
        self.smallest = tuple(map(min, zip(*problem.needs, strict=True)))
        # Room that may be wasted before the rest can no longer fit.
        self.spare = minus(problem.supply, problem.demand)

    def tries(self, depth: int) -> Iterator[bool]:
        """Leaves the item on one host after another."""
        order, partial = self.order, self.partial
        if self.reorders:
            choices = [partial.options(item).bit_count() for item in order[depth:]]
            order.insert(depth, order.pop(depth + choices.index(min(choices))))
        item = order[depth]
        need, spare = self.problem.needs[item], self.spare
        marks = sum(1 << number for number in self.problem.rivalries[item])
        for host in self._candidates(depth):
            before = partial.room[host]
            after = minus(before, need)
            self.spare = spare if within(self.smallest, after) else minus(spare, after)
            if min(self.spare, default=0) >= 0:
                partial.mark(item, host, after)
                self.rivals_on[host] ^= marks
                yield True
                self.rivals_on[host] ^= marks
                partial.mark(item, host, before)
        self.spare = spare

    def _candidates(self, depth: int) -> list[int]:
        item, room = self.order[depth], self.partial.room
        need, options = self.problem.needs[item], self.partial.options(item)
        if depth and not self.reorders and self._alike(item, self.order[depth - 1]):
            options &= -1 << self.partial.hosts[self.order[depth - 1]]
        distinct: dict[tuple[Vector, int, int], int] = {}
        for host in bits(options):
            if within(need, room[host]):
                distinct.setdefault((room[host], self.kinds[host], self.rivals_on[host]), host)
        return list(distinct.values())

    def _alike(self, a: int, b: int) -> bool:
        facts = (self.problem.needs, self.problem.options, self.problem.rivalries)
        return all(fact[a] == fact[b] for fact in facts)


def _kinds(problem: PackingProblem) -> dict[int, int]:
    """Hosts are of one kind when no item's options and no domain tell them apart."""
    tables = {id(rivals.domains): rivals.domains for rivals in problem.apart}
    telling = {*problem.options, *(d for t in tables.values() for d in t if d.bit_count() > 1)}
    kinds = dict.fromkeys(problem.hosts, 0)
    for number, mask in enumerate(telling):
        for host in bits(mask):
            kinds[host] = kinds.get(host, 0) | 1 << number
    return kinds
