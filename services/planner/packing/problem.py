"""A packing problem in bare numbers: items, the hosts each may use, and the room on them."""

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import mul, or_

from msgspec import Struct

from reberth.services.planner.masks import bits
from reberth.services.planner.vectors import Vector


class Packing(Struct, frozen=True):
    fits: bool | None  # None: the budget ran out.
    hosts: tuple[int, ...] = ()  # One for each item.


NO = Packing(False)
NOT_KNOWN = Packing(None)


class Rivals(Struct, frozen=True, gc=False):
    """Items of which no two may share a domain."""

    items: Sequence[int]
    domains: tuple[int, ...]


class PackingProblem(Struct, frozen=True, dict=True):
    needs: Sequence[Vector]
    options: Sequence[int]
    room: Sequence[Vector]
    apart: Sequence[Rivals] = ()

    @cached_property
    def hosts(self) -> list[int]:
        return list(bits(reduce(or_, self.options, 0)))

    @cached_property
    def rivalries(self) -> list[list[int]]:
        """For each item, its places in `apart`."""
        found: list[list[int]] = [[] for _ in self.needs]
        for number, rivals in enumerate(self.apart):
            for item in rivals.items:
                found[item].append(number)
        return found

    @cached_property
    def demand(self) -> Vector:
        return tuple(map(sum, zip(*self.needs, strict=True)))

    @cached_property
    def supply(self) -> Vector:
        return tuple(map(sum, zip(*(self.room[host] for host in self.hosts), strict=True)))

    @cached_property
    def weights(self) -> tuple[float, ...]:
        """Makes dimensions comparable, and lets the scarce ones count for more."""
        pairs = zip(self.demand, self.supply, strict=True)
        return tuple(demand / supply**2 if supply else 0.0 for demand, supply in pairs)

    def size(self, vector: Vector) -> float:
        return float(sum(map(mul, vector, self.weights)))

    @cached_property
    def hardest_first(self) -> list[int]:
        """Look-alike items end up side by side."""

        def ease(item: int) -> tuple[object, ...]:
            need, options, rivalries = self.needs[item], self.options[item], self.rivalries[item]
            choice = options.bit_count()
            return choice > 1, -self.size(need), choice, -len(rivalries), need, options, rivalries

        return sorted(range(len(self.needs)), key=ease)


class PartialPacking:
    """A packing in which only some items have a host so far."""

    def __init__(self, problem: PackingProblem) -> None:
        self.problem = problem
        self.room = list(problem.room)
        self.taken = [0] * len(problem.apart)
        self.hosts = [-1] * len(problem.needs)

    def options(self, item: int) -> int:
        options = self.problem.options[item]
        for number in self.problem.rivalries[item]:
            options &= ~self.taken[number]
        return options

    def mark(self, item: int, host: int, room: Vector) -> None:
        """Put the item on the host, or take it off again, leaving this much room."""
        self.hosts[item] = host
        self.room[host] = room
        for number in self.problem.rivalries[item]:
            self.taken[number] ^= self.problem.apart[number].domains[host]
