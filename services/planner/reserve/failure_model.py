"""Work out what must restart when hosts fail, and how much room is left for it."""

import sys
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from operator import mul
from typing import NamedTuple

from reberth.events.spec import ResourceSpec
from reberth.services.planner.clauses import Separation
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.tenancy import lineage
from reberth.services.planner.vectors import Vector, total

LOST_HOST = -1  # The "host" of what a lost host held: it needs room whichever others fail.
_LEAST_OWED = ResourceSpec(ha="restart", priority=-sys.maxsize).rank


class Load(NamedTuple):
    """A unit's size and rules, without its names. Equal loads are interchangeable."""

    size: Vector
    allowed: int
    apart: tuple[int, ...]  # Places in `FailureModel.aparts`.


class Apart(NamedTuple):
    """A strict apart rule, and the hosts on which its resources run."""

    domains: tuple[int, ...]
    residents: frozenset[int]
    widest: int  # The most hosts that the others in the rule can bar one member from.


class FailureModel:
    """Each host's free room, and the loads that must restart elsewhere if it fails.

    The room of preemptible resources of a lower tier counts as free. With `tenant`, only that
    tenant's resources must restart.
    """

    def __init__(self, situation: PlannerInput, tenant: str | None = None) -> None:
        self.layout = layout = Layout(situation)
        for name in layout.preemptible_by(_LEAST_OWED):
            layout.lift(name)
        self.open = layout.open
        self.counted = [h for h in bits(layout.up) if not layout.conditions[h].maintenance]
        self.owed = owed_a_restart(situation, tenant)
        self.split = self._split_groups()
        separations = {rule: place for place, rule in enumerate(layout.model.apart)}
        self.aparts = [self._apart(rule) for rule in separations]

        self.loads: list[list[Load]] = [[] for _ in layout.residents]
        self.kinds: dict[Load, list[int]] = {}  # Each load, and the host of each of its kind.
        lost = list(bits(layout.model.everywhere & ~layout.up))
        self._on_lost_hosts = [name for host in lost for name in layout.residents[host]]
        self._gather_loads(separations)
        for name in self._on_lost_hosts:
            layout.lift(name)

        zero = layout.model.zero
        sums = (tuple(each * len(at) for each in load.size) for load, at in self.kinds.items())
        demand = total(sums, zero)
        # Room beyond what could ever be asked for only tells look-alike hosts apart.
        self.free = [
            tuple(map(min, room, demand)) if self.open >> host & 1 else zero
            for host, room in enumerate(layout.room)
        ]
        supply = total(self.free, zero)
        self._weights = [need / (room or 1) ** 2 for need, room in zip(demand, supply, strict=True)]
        self.dimensions = len(zero)

    def bulk(self, size: Vector) -> float:
        """One figure for sorting, in which the scarce dimensions count for more."""
        return float(sum(map(mul, size, self._weights)))

    @contextmanager
    def failing(self, hosts: Collection[int]) -> Iterator[tuple[list[Unit], int]]:
        """The units that must start again, and the hosts that are left for them."""
        dead = [name for host in hosts for name in self.layout.residents[host]]
        with self.layout.without(dead):
            yield self._units(chain(self._on_lost_hosts, dead)), self.open & ~mask_of(hosts)

    def _gather_loads(self, separations: Mapping[Separation, int]) -> None:
        """Most resources are like many others, so the load of each sort is worked out once."""
        layout = self.layout
        sorts: dict[Hashable, tuple[Load, list[int]]] = {}
        for host in (*self.counted, LOST_HOST):
            names = self._on_lost_hosts if host == LOST_HOST else layout.residents[host]
            loads = [] if host == LOST_HOST else self.loads[host]
            for sort, members in layout.sorts(sorted(self.owed.intersection(names))):
                if (known := sorts.get(sort)) is None:
                    unit = layout.unit(members)
                    rules = tuple([separations[rule] for rule in unit.traits.apart])
                    load = Load(unit.need, unit.allowed & self.open, rules)
                    known = sorts[sort] = load, self.kinds.setdefault(load, [])
                loads.append(known[0])
                known[1].append(host)

    def _units(self, names: Iterable[str]) -> list[Unit]:
        return self.layout.units(sorted(self.owed.intersection(names)))

    def _split_groups(self) -> int:
        """The hosts of the together groups that are not together, which no shortcut covers."""
        at, split = self.layout.host, 0
        for group in set(self.layout.model.groups.members.values()):
            hosts = mask_of(at[name] for name in group if name in at)
            split |= hosts if hosts.bit_count() > 1 else 0
        return split

    def _apart(self, rule: Separation) -> Apart:
        at, group = self.layout.host, self.layout.model.groups.of
        parties = {(group(name)[0], at[name]) for name in rule.resources if name in at}
        breadth = max(map(int.bit_count, set(rule.domains)), default=0) if rule.by else 1
        residents = frozenset(host for _, host in parties)
        return Apart(rule.domains, residents, max(len(parties) - 1, 0) * breadth)


def owed_a_restart(situation: PlannerInput, tenant: str | None = None) -> set[str]:
    return {
        name
        for name, resource in situation.spec.resources.items()
        if resource.ha == "restart"
        and name not in situation.unprotected
        and (tenant is None or tenant in lineage(resource.tenant))
    }


def slots(size: Vector, room: Vector) -> int:
    return min(have // need for need, have in zip(size, room, strict=True) if need)
