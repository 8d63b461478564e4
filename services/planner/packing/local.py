"""Pack tight problems by seeded local search: place everything, then swap the overflow away.

Each round takes a host that is overfull or breaks an apart rule, and swaps up to two of its items
for up to two of another host's. Where no swap helps, that fault starts to cost more, which moves
the search out of a local minimum.
"""

from itertools import combinations, product
from random import Random

from msgspec import Struct

from reberth.services.planner.effort import Budget
from reberth.services.planner.masks import bits
from reberth.services.planner.packing.problem import NOT_KNOWN, Packing, PackingProblem
from reberth.services.planner.vectors import minus, plus

_PARTNERS = 24  # Hosts looked at in one round.
_PAIRED = 6  # Items of a host that are also traded two at a time.
_FORBIDDEN = 1 << 200
_UNIT = 1 << 40  # The cost of one clash, or of overflowing by an average item.


class _Lots(Struct):
    """What a host could give in one trade, nothing included, column by column."""

    items: list[tuple[int, ...]]
    amounts: list[tuple[int, ...]]  # For each dimension, the amount of each lot.
    ruled: list[int]  # The lots that have rivals, or that some host may not take.


def local_search(problem: PackingProblem, budget: Budget) -> Packing:
    setting_up = len(problem.needs) * min(len(problem.hosts), _PARTNERS) * 2
    if setting_up > budget.steps:
        return NOT_KNOWN
    budget.spend(setting_up)
    search = _Search(problem, budget)
    while troubled := search.troubled():
        if budget.steps < 0:
            return NOT_KNOWN
        search.relieve(search.random.choice(troubled))
    return Packing(True, tuple(search.host))


class _Search:
    def __init__(self, problem: PackingProblem, budget: Budget) -> None:
        self.problem, self.budget, self.random = problem, budget, Random(budget.seed)
        self.price = [_UNIT * len(problem.needs) // (demand or 1) + 1 for demand in problem.demand]
        self.overflow_cost = {host: list(self.price) for host in problem.hosts}
        self.clash_cost = [_UNIT] * len(problem.apart)
        self.free = list(problem.room)
        self.items: dict[int, list[int]] = {host: [] for host in problem.hosts}
        self.host = [-1] * len(problem.needs)
        self.lots: dict[int, _Lots] = {}
        self.contested = [item for item, its in enumerate(problem.rivalries) if its]
        self.ruled = {*self.contested}.union(
            item for item, mask in enumerate(problem.options) if mask.bit_count() < len(self.items)
        )
        for item in problem.hardest_first:
            self._move(item, self._least_bad(item))

    def _least_bad(self, item: int) -> int:
        def harm(host: int) -> tuple[int, float]:
            left = minus(self.free[host], self.problem.needs[item])
            overflow = sum(-n * price for n, price in zip(left, self.price, strict=True) if n < 0)
            return overflow + _UNIT * len(self._clashes(item, host)), self.problem.size(left)

        return min(self._some(list(bits(self.problem.options[item])), _PARTNERS), key=harm)

    def _some(self, these: list[int], most: int) -> list[int]:
        return self.random.sample(these, min(len(these), most))

    def _clashes(self, item: int, host: int, ignoring: tuple[int, ...] = ()) -> list[int]:
        """The rivalries that the item would offend on this host, once for each rival."""
        found = []
        for number in self.problem.rivalries[item]:
            rivals = self.problem.apart[number]
            self.budget.spend(1 + len(rivals.items) // 4)
            for other in rivals.items:
                near = self.host[other] >= 0 and rivals.domains[host] >> self.host[other] & 1
                if near and other != item and other not in ignoring:
                    found.append(number)
        return found

    def troubled(self) -> list[int]:
        self.budget.spend(len(self.items) // 2 + 20)
        overfull = [host for host in self.items if min(self.free[host], default=0) < 0]
        return overfull + [self.host[i] for i in self.contested if self._clashes(i, self.host[i])]

    def relieve(self, host: int) -> None:
        """Make the first trade that gains; failing that, one that costs nothing."""
        even = []
        for other in self._partners(host):
            if other != host:
                changes = self._changes(host, other)
                if (best := min(changes)) < 0:
                    return self._trade(host, other, changes.index(best))
                even += [(other, n) for n, change in enumerate(changes) if n and not change]
        for dimension, amount in enumerate(self.free[host]):
            self.overflow_cost[host][dimension] += self.price[dimension] * (amount < 0)
        for item in self.items[host]:
            for number in self._clashes(item, host):
                self.clash_cost[number] += _UNIT
        return self._trade(host, *self.random.choice(even)) if even else None

    def _partners(self, host: int) -> list[int]:
        """Mostly hosts with some of what this one lacks, and a few others to stir things."""
        hosts = self.problem.hosts
        self.budget.spend(len(hosts) // 4)
        lacking = [dimension for dimension, free in enumerate(self.free[host]) if free < 0]
        if not lacking:
            return self._some(hosts, _PARTNERS)
        dimension = self.random.choice(lacking)
        helpful = [other for other in hosts if self.free[other][dimension] > 0]
        return self._some(helpful, _PARTNERS) + self._some(hosts, _PARTNERS // 4)

    def _changes(self, a: int, b: int) -> list[int]:
        """The change in cost of trading each lot of `a` for each lot of `b`."""
        ours, theirs = self._lots(a), self._lots(b)
        costs = [0] * (len(ours.items) * len(theirs.items))
        self.budget.spend(8 + len(costs) // 2)
        for dimension, (given, taken) in enumerate(zip(ours.amounts, theirs.amounts, strict=True)):
            # The net amount that goes to `b` costs nothing between these two bounds.
            least, most = -self.free[a][dimension], self.free[b][dimension]
            short, over = self.overflow_cost[a][dimension], self.overflow_cost[b][dimension]
            costs = [
                cost
                + ((least - net) * short if net < least else 0)
                + ((net - most) * over if net > most else 0)
                for cost, net in zip(costs, [g - t for g in given for t in taken], strict=True)
            ]
        width = len(theirs.items)
        ruled = {*product(ours.ruled, range(width)), *product(range(len(ours.items)), theirs.ruled)}
        for g, t in ruled:
            costs[g * width + t] += self._by_rules(ours.items[g], a, b, theirs.items[t])
            costs[g * width + t] += self._by_rules(theirs.items[t], b, a, ours.items[g])
        return [cost - costs[0] for cost in costs]

    def _by_rules(self, items: tuple[int, ...], source: int, to: int, back: tuple[int, ...]) -> int:
        self.budget.spend(1)
        change = 0
        for item in items:
            if not self.problem.options[item] >> to & 1:
                return _FORBIDDEN
            if self.problem.rivalries[item]:
                for host, sign in ((to, 1), (source, -1)):
                    clashes = self._clashes(item, host, items + back)
                    change += sign * sum(self.clash_cost[number] for number in clashes)
        return change

    def _lots(self, host: int) -> _Lots:
        if host not in self.lots:
            needs, items = self.problem.needs, self.items[host]
            self.budget.spend(30 + len(items))
            lots = [((), (0,) * len(self.price)), *(((item,), needs[item]) for item in items)]
            pairs = combinations(self._some(items, _PAIRED), 2)
            lots += [((a, b), plus(needs[a], needs[b])) for a, b in pairs]
            distinct: dict[object, tuple[tuple[int, ...], tuple[int, ...]]] = {}
            for some, need in lots:
                distinct.setdefault((need, *(i for i in some if i in self.ruled)), (some, need))
            kept = [some for some, _ in distinct.values()]
            self.lots[host] = _Lots(
                kept,
                list(zip(*(need for _, need in distinct.values()), strict=True)),
                [n for n, some in enumerate(kept) if not self.ruled.isdisjoint(some)],
            )
        return self.lots[host]

    def _trade(self, a: int, b: int, number: int) -> None:
        ours, theirs = self._lots(a).items, self._lots(b).items
        given, taken = divmod(number, len(theirs))
        for item in ours[given]:
            self._move(item, b)
        for item in theirs[taken]:
            self._move(item, a)

    def _move(self, item: int, host: int) -> None:
        need, source = self.problem.needs[item], self.host[item]
        if source >= 0:
            self.items[source].remove(item)
            self.free[source] = plus(self.free[source], need)
        self.items[host].append(item)
        self.free[host] = minus(self.free[host], need)
        self.host[item] = host
        self.lots.pop(source, None)
        self.lots.pop(host, None)
