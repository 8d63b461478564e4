"""Seeded local search for tight puzzles: place everything, then trade the overflow away.

Each round relieves one host that is in trouble, by the best exchange of up to two of its items
for up to two of another host's. Where none helps, that host's trouble starts to count for more,
which pushes it elsewhere and so out of a local minimum.
"""

from collections.abc import Iterator
from itertools import combinations
from random import Random

from reberth.services.planner.effort import Budget
from reberth.services.planner.masks import bits
from reberth.services.planner.packing.puzzle import NOT_KNOWN, Packing, Puzzle
from reberth.services.planner.vectors import Vector, minus, plus

_PARTNERS = 40  # Hosts looked at in one round.
_PAIRED = 6  # Items of a host that are also traded two at a time.
_NOISE = 0.02  # How often a host that nothing helps makes some trade anyway.

Lot = tuple[tuple[int, ...], Vector, int]  # Items, their need, and the hosts that all may take.


def local_search(puzzle: Puzzle, budget: Budget, steps: int) -> Packing:
    floor = max(0, budget.steps - steps)
    if not budget.spend(len(puzzle.needs) * min(len(puzzle.hosts), _PARTNERS) * 2):
        return NOT_KNOWN
    search = _Search(puzzle, budget)
    while troubled := search.troubled():
        if budget.steps < floor:
            return NOT_KNOWN
        search.relieve(search.random.choice(troubled))
    return Packing(True, tuple(search.host))


class _Search:
    def __init__(self, puzzle: Puzzle, budget: Budget) -> None:
        self.puzzle, self.budget, self.random = puzzle, budget, Random(0)
        self.prices = [len(puzzle.needs) / (demand or 1) for demand in puzzle.demand]
        self.free = list(puzzle.room)
        self.items: dict[int, list[int]] = {host: [] for host in puzzle.hosts}
        self.host = [-1] * len(puzzle.needs)
        self.weight = dict.fromkeys(puzzle.hosts, 1.0)
        self.lots: dict[int, list[Lot]] = {}
        self.contested = [item for item, its in enumerate(puzzle.rivalries) if its]
        for item in puzzle.hardest_first:
            self._move(item, self._least_bad(item))

    def _least_bad(self, item: int) -> int:
        def harm(host: int) -> tuple[float, float]:
            left = minus(self.free[host], self.puzzle.needs[item])
            return self._overflow(left) + self._clashes(item, host), -self.puzzle.size(left)

        return min(self._some(list(bits(self.puzzle.options[item]))), key=harm)

    def _some(self, hosts: list[int]) -> list[int]:
        return self.random.sample(hosts, min(len(hosts), _PARTNERS))

    def _overflow(self, free: Vector) -> float:
        cost = 0.0
        for amount, price in zip(free, self.prices, strict=True):
            if amount < 0:
                cost += 0.1 - amount * price
        return cost

    def _clashes(self, item: int, host: int, ignoring: tuple[int, ...] = ()) -> int:
        count = 0
        for number in self.puzzle.rivalries[item]:
            rivals = self.puzzle.apart[number]
            self.budget.spend(len(rivals.items) // 4)
            for other in rivals.items:
                if other != item and self.host[other] >= 0 and other not in ignoring:
                    count += rivals.domains[host] >> self.host[other] & 1
        return count

    def troubled(self) -> list[int]:
        self.budget.spend(len(self.items) // 4 + len(self.contested) + 1)
        overfull = [host for host in self.items if min(self.free[host], default=0) < 0]
        return overfull + [self.host[i] for i in self.contested if self._clashes(i, self.host[i])]

    def relieve(self, host: int) -> None:
        trades = list(self._trades(host))
        if not trades:
            return
        change, other, given, taken = min(trades, key=lambda trade: trade[0])
        if change > -1e-9:
            self.weight[host] += 1
            if self.random.random() < _NOISE:
                _, other, given, taken = self.random.choice(trades)
            elif change > 1e-9:
                return
        for item in given:
            self._move(item, other)
        for item in taken:
            self._move(item, host)

    def _trades(self, host: int) -> Iterator[tuple[float, int, tuple[int, ...], tuple[int, ...]]]:
        """Exchanges with their change in cost, up to the first partner that offers a gain."""
        overflow, weight = self._overflow, self.weight
        own = weight[host] * overflow(self.free[host])
        offers = [(lot, plus(self.free[host], lot[1])) for lot in self._lots(host) if lot[0]]
        for other in self._some(self.puzzle.hosts):
            if other == host:
                continue
            before = own + weight[other] * overflow(self.free[other])
            both = plus(self.free[host], self.free[other])
            self.budget.spend(len(offers) * len(self._lots(other)) * 2 + 4)
            gained = False
            for (given, need, options), emptied in offers:
                for taken, their_need, their_options in self._lots(other):
                    if not (options >> other & 1 and their_options >> host & 1):
                        continue
                    here = minus(emptied, their_need)
                    change = weight[host] * overflow(here) - before
                    change += weight[other] * overflow(minus(both, here))
                    clashes = self._clash_change(given, host, taken, other) if self.contested else 0
                    if clashes or need != their_need:
                        gained = gained or change + clashes < -1e-9
                        yield change + clashes, other, given, taken
            if gained:
                return

    def _clash_change(
        self, given: tuple[int, ...], a: int, taken: tuple[int, ...], b: int
    ) -> float:
        change = 0.0
        for items, source, to, others in ((given, a, b, taken), (taken, b, a, given)):
            for item in items:
                if self.puzzle.rivalries[item]:
                    self.budget.spend(3)
                    change += self.weight[to] * self._clashes(item, to, others)
                    change -= self.weight[source] * self._clashes(item, source, others)
        return change

    def _lots(self, host: int) -> list[Lot]:
        if host not in self.lots:
            needs, options, items = self.puzzle.needs, self.puzzle.options, self.items[host]
            paired = self.random.sample(items, min(len(items), _PAIRED))
            lots: list[Lot] = [((), (0,) * len(self.prices), -1)]
            lots += [((item,), needs[item], options[item]) for item in items]
            for a, b in combinations(paired, 2):
                lots.append(((a, b), plus(needs[a], needs[b]), options[a] & options[b]))
            distinct = {
                (need, mask, *(i for i in some if self.puzzle.rivalries[i])): (some, need, mask)
                for some, need, mask in reversed(lots)
            }
            self.lots[host] = list(distinct.values())
        return self.lots[host]

    def _move(self, item: int, host: int) -> None:
        need, source = self.puzzle.needs[item], self.host[item]
        if source >= 0:
            self.items[source].remove(item)
            self.free[source] = plus(self.free[source], need)
        self.items[host].append(item)
        self.free[host] = minus(self.free[host], need)
        self.host[item] = host
        self.lots.pop(source, None)
        self.lots.pop(host, None)
