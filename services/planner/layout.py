"""Track which host has each resource and how much room is left, while a plan is worked out."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import get_args

from msgspec import Struct

from reberth.events.drivers import Driver
from reberth.events.spec import Rank
from reberth.services.planner.clauses import Separation
from reberth.services.planner.effort import pause
from reberth.services.planner.hosts import capacity_of, condition_of, runs, unmanaged, why_closed
from reberth.services.planner.masks import mask_of
from reberth.services.planner.model import Traits, model_of
from reberth.services.planner.situation import HostCondition, PlannerInput
from reberth.services.planner.vectors import (
    Vector,
    clamped,
    minus,
    plus,
    total,
    within,
)


class Unit(Struct, frozen=True, eq=False, gc=False):
    """Resources that are placed as one: a single resource, or members of one together group."""

    members: tuple[str, ...]
    need: Vector
    allowed: int  # By rules, leases, drivers and bans.
    traits: Traits


class Layout:
    """A changeable copy of the placement. Hosts are numbers, and sets of hosts are bit masks."""

    def __init__(self, situation: PlannerInput) -> None:
        self.situation = situation
        self.spec = situation.spec
        self.model = model = model_of(situation.spec, situation.leases)
        self.conditions = [condition_of(situation, name) for name in model.hosts]
        self.up = self._hosts_that(lambda host: host.up)
        self.open = self._hosts_that(lambda host: not why_closed(host))
        self._runs = {d: self._hosts_that(partial(runs, driver=d)) for d in get_args(Driver)}

        index, need = model.index, model.need
        ends = situation.homes | situation.arrivals
        self.host = {name: index[at] for name, at in ends.items() if at in index and name in need}
        self.leaving = {
            name: index[source]
            for name, to in situation.arrivals.items()
            if (source := situation.homes.get(name, to)) != to and source in index and name in need
        }
        self.residents: list[list[str]] = [[] for _ in model.hosts]
        for name, host in self.host.items():
            self.residents[host].append(name)

        self.capacity = [capacity_of(situation, name, model.dimensions) for name in model.hosts]
        self.free = [
            minus(capacity, total(map(need.__getitem__, names), unmanaged(condition, model.zero)))
            for capacity, names, condition in zip(
                self.capacity, self.residents, self.conditions, strict=True
            )
        ]
        for name, host in self.leaving.items():
            self.free[host] = minus(self.free[host], need[name])
        self.room = list(map(clamped, self.free))

    def _hosts_that(self, test: Callable[[HostCondition], bool]) -> int:
        return mask_of(host for host, condition in enumerate(self.conditions) if test(condition))

    def copy(self) -> "Layout":
        twin = copy.copy(self)
        twin.host, twin.leaving = dict(self.host), dict(self.leaving)
        twin.free, twin.room = list(self.free), list(self.room)
        twin.residents = list(map(list, self.residents))
        return twin

    def unit(self, members: Iterable[str]) -> Unit:
        pause()
        names = tuple(members)
        model = self.model
        traits = model.traits_of(names)
        allowed = traits.allowed
        for name in names:
            allowed &= self._runs[self.spec.resources[name].driver]
            if name in self.situation.barred:
                allowed &= ~model.mask(self.situation.barred[name])
        if len(names) == 1:
            return Unit(names, model.need[names[0]], allowed, traits)
        return Unit(names, total((model.need[n] for n in names), model.zero), allowed, traits)

    def units(self, resources: Iterable[str]) -> list[Unit]:
        return [self.unit(members) for members in self._grouped(resources)]

    def sorts(self, resources: Iterable[str]) -> list[tuple[Hashable, list[str]]]:
        """The members of each unit, with a key. Units with one key differ only by name."""
        need, traits, specs = self.model.need, self.model.traits, self.spec.resources
        barred = self.situation.barred
        return [
            (name, members)
            if len(members) > 1 or name in barred or traits[name].group
            else ((need[name], traits[name], specs[name].driver), members)
            for members in self._grouped(resources)
            for name in members[:1]
        ]

    def _grouped(self, resources: Iterable[str]) -> Iterable[list[str]]:
        groups = self.model.groups.members
        grouped: dict[str, list[str]] = {}
        for name in resources:
            if name in groups:
                grouped.setdefault(groups[name][0], []).append(name)
            else:
                grouped[name] = [name]
        return grouped.values()

    def options(self, unit: Unit) -> int:
        """The hosts that may take the unit as things stand, capacity aside."""
        pause()
        hosts = unit.allowed & self.open
        if unit.traits.group:
            hosts &= self.anchor(unit) & self.allowed_to_mates(unit)
        for separation in unit.traits.apart:
            for _, host in self.partners(unit, separation):
                hosts &= ~separation.domains[host]
        return hosts

    def allowed_to_mates(self, unit: Unit) -> int:
        """The hosts that rules and leases allow to the members of its group that have a host."""
        mates = [name for name in unit.traits.group if name in self.host]
        return self.model.traits_of(mates).allowed if mates else self.model.everywhere

    def anchor(self, unit: Unit) -> int:
        """Where the rest of the unit's group is; where it is going, if it is on the move."""
        mates = [n for n in unit.traits.group if n in self.host and n not in unit.members]
        leading = [name for name in mates if name in self.leaving] or mates
        return mask_of(self.host[name] for name in leading) or self.model.everywhere

    def partners(self, unit: Unit, separation: Separation) -> Iterator[tuple[str, int]]:
        """Those that the unit must keep away from, each with its host, or with both of them."""
        own = set(unit.traits.group or unit.members)
        for name in separation.resources:
            if name in self.host and name not in own:
                yield name, self.host[name]
                if name in self.leaving:
                    yield name, self.leaving[name]

    def preemptible_by(self, rank: Rank) -> list[str]:
        """The resources that a recovery of this rank could stop now."""
        situation = self.situation
        return [
            name
            for name, to_beat in self.model.preemptible.items()
            if rank < to_beat and name in self.host and self.up >> self.host[name] & 1
            if name not in situation.pinned and name not in situation.arrivals
        ]

    def fits(self, need: Vector, host: int) -> bool:
        return within(need, self.room[host])

    def load(self, host: int) -> float:
        """The share in use of the host's memory or vCPUs, whichever is greater."""
        (memory, cpus, *_), free = self.capacity[host], self.free[host]
        return max((memory - free[0]) / (memory or 1), (cpus - free[1]) / (cpus or 1))

    def put(self, resource: str, host: int) -> None:
        self.host[resource] = host
        self.residents[host].append(resource)
        self._set_free(host, minus(self.free[host], self.model.need[resource]))

    def lift(self, resource: str) -> None:
        if resource in self.host:
            self.residents[self.host[resource]].remove(resource)
        for end in (self.host, self.leaving):
            if (host := end.pop(resource, None)) is not None:
                self._set_free(host, plus(self.free[host], self.model.need[resource]))

    @contextmanager
    def without(self, resources: Iterable[str]) -> Iterator[None]:
        was = {n: (self.host[n], self.leaving.get(n)) for n in resources if n in self.host}
        for name in was:
            self.lift(name)
        try:
            yield
        finally:
            for name, (host, source) in was.items():
                self.put(name, host)
                if source is not None:
                    self.leaving[name] = source
                    self._set_free(source, minus(self.free[source], self.model.need[name]))

    def _set_free(self, host: int, free: Vector) -> None:
        self.free[host] = free
        self.room[host] = clamped(free)
