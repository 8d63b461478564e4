"""Compile a pool's rules and leases into the form that the rest of the planner works on."""

import threading
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from reberth.events.spec import PoolSpec
from reberth.services.planner.clauses import (
    SOFT_RULE_SCORE,
    Clause,
    Colocation,
    Groups,
    HostIndex,
    Limit,
    Preference,
    Separation,
)
from reberth.services.planner.conflicts import find_conflicts
from reberth.services.planner.preemptible import ranks_to_beat
from reberth.services.planner.rules import registry
from reberth.services.planner.tenancy import Tenancy
from reberth.services.planner.vectors import Vector

Leases = Mapping[str, tuple[str, ...]]


class Traits(Struct, frozen=True, eq=False, gc=False):
    """What rules and leases ask of a resource, or of some members of one together group."""

    allowed: int
    host_scores: tuple[tuple[int, int], ...] = ()  # Hosts, and the score that each of them gains.
    group: tuple[str, ...] = ()
    limits: tuple[Limit, ...] = ()
    apart: tuple[Separation, ...] = ()
    spread: tuple[Separation, ...] = ()  # Soft `apart`.
    near: tuple[Colocation, ...] = ()  # Soft `together`.
    # Preferences that leave a group's stopped members able to join it later: the hosts that all
    # members may use, if those are fewer, and strict `apart` rules widened to whole groups.
    group_allowed: int = 0
    group_apart: tuple[Separation, ...] = ()

    @property
    def has_preferences(self) -> bool:
        return bool(
            self.host_scores or self.spread or self.near or self.group_allowed or self.group_apart
        )


class Model(HostIndex):
    """The rules in force and each resource's size. It knows nothing of what runs where.

    `traits` gives each member of a together group the traits of the whole group. A member that
    does not run binds nobody, so ask `traits_of` for what must hold for some of them.
    """

    def __init__(self, spec: PoolSpec, leases: Leases) -> None:
        super().__init__(spec)
        self.tenancy = Tenancy(self, leases)
        self.ineffective: list[str] = []
        self.unusable: dict[str, str] = {}
        compiled = self._compile_rules()
        self.conflicts, self.proven = find_conflicts(self, self.tenancy, compiled)
        self.set_aside = {r: c.reason for c in self.conflicts for r in c.rules} | self.unusable
        # Nobody knows what an unusable rule would say, so its resources move only if they must.
        self.unsure = {name: rule for rule in self.unusable for name in spec.rules[rule].resources}

        clauses = [c for rule in compiled if rule not in self.set_aside for c in compiled[rule]]
        self.groups = Groups(c for c in clauses if c.strict and isinstance(c, Colocation))
        self.clauses = [
            self._widened(c) if isinstance(c, Separation) and not c.strict else c for c in clauses
        ]
        self.apart = [c for c in self.clauses if c.strict and isinstance(c, Separation)]
        self.traits = self._gather_traits()
        self._partial_traits: dict[frozenset[str], Traits] = {}
        self.failback = sorted(name for name, each in spec.resources.items() if each.failback)
        self.preemptible = ranks_to_beat(spec.resources)

        extras = sorted({name for each in spec.resources.values() for name in each.needs})
        self.dimensions = ("memory", "cpus", *extras)
        self.zero: Vector = (0,) * len(self.dimensions)
        self.need = self._measure(extras)

    @cached_property
    def largest_first(self) -> list[str]:
        """The resources of the `restart` tier."""
        owed = [name for name, each in self.spec.resources.items() if each.ha == "restart"]
        return sorted(sorted(owed, reverse=True), key=self.need.__getitem__, reverse=True)

    def traits_of(self, members: Sequence[str]) -> Traits:
        """The strict rules and leases of just these members of a group, and all its preferences."""
        whole = self.traits[members[0]]
        if len(members) >= len(whole.group):
            return whole
        names = frozenset(members)
        if names not in self._partial_traits:
            limits = tuple(each for each in whole.limits if not names.isdisjoint(each.resources))
            allowed = self.everywhere
            for name in names:
                allowed &= self.tenancy.access(self.spec.resources[name]).allowed
            for limit in limits:
                allowed &= limit.hosts
            self._partial_traits[names] = replace(
                whole,
                allowed=allowed,
                limits=limits,
                apart=tuple(each for each in whole.apart if not names.isdisjoint(each.resources)),
                group_allowed=whole.allowed if whole.allowed != allowed else 0,
            )
        return self._partial_traits[names]

    def present(self, resource: str, placed: Container[str]) -> list[str]:
        """The resource, and the members of its group that are among `placed`."""
        return [name for name in self.groups.of(resource) if name == resource or name in placed]

    def _compile_rules(self) -> dict[str, list[Clause]]:
        compiled = {}
        for name in sorted(self.spec.rules):
            rule = self.spec.rules[name]
            if not rule.enabled:
                continue
            try:
                primitives = registry.primitives(rule, self.spec)
            except registry.Unusable as error:
                self.unusable[name] = str(error)
                continue
            if primitives is None:
                self.ineffective.append(name)
            else:
                compiled[name] = [c for p in primitives for c in self.bind(name, rule.strict, p)]
        return compiled

    def _widened(self, clause: Separation) -> Separation:
        """The same clause over its resources and the rest of their groups."""
        if self.groups.members.keys().isdisjoint(clause.resources):
            return clause
        mates = (mate for resource in clause.resources for mate in self.groups.of(resource))
        return replace(clause, resources=tuple(dict.fromkeys(mates)))

    def _gather_traits(self) -> dict[str, Traits]:
        plain: dict[tuple[str | None, str | None], Traits] = {}
        traits = {}
        for name, resource in self.spec.resources.items():
            key = (resource.tenant, resource.reservation)
            if key not in plain:
                access = self.tenancy.access(resource)
                may_spill = access.own and access.allowed & ~access.own
                plain[key] = Traits(
                    access.allowed, ((access.own, SOFT_RULE_SCORE),) if may_spill else ()
                )
            traits[name] = plain[key]

        ruled: dict[str, list[Clause]] = {}
        leader = {name: group[0] for name, group in self.groups.members.items()}
        for clause in self.clauses:
            for name in clause.resources:
                its = ruled.setdefault(leader.get(name, name), [])
                if not its or its[-1] is not clause:
                    its.append(clause)
        widened = {c: wide for c in self.apart if (wide := self._widened(c)) is not c}
        for name, clauses in ruled.items():
            group = self.groups.of(name)
            merged = _merged(group, [traits[member] for member in group], clauses, widened)
            for member in group:
                traits[member] = merged
        return traits

    def _measure(self, extras: list[str]) -> dict[str, Vector]:
        """Resources of one size share a vector, since a pool has few sizes."""
        sizes: dict[Vector, Vector] = {}
        need = {}
        for name, each in self.spec.resources.items():
            size: Vector = (each.memory, each.cpus)
            if extras:
                size += tuple(each.needs.get(extra, 0) for extra in extras)
            need[name] = sizes.setdefault(size, size)
        return need


def _merged(
    group: tuple[str, ...],
    leased: list[Traits],
    clauses: Iterable[Clause],
    widened: Mapping[Separation, Separation],
) -> Traits:
    allowed = -1
    host_scores: list[tuple[int, int]] = []
    for each in leased:
        allowed &= each.allowed
        host_scores += [score for score in each.host_scores if score not in host_scores]
    limits: list[Limit] = []
    apart: list[Separation] = []
    spread: list[Separation] = []
    near: list[Colocation] = []
    for clause in clauses:
        if isinstance(clause, Separation):
            (apart if clause.strict else spread).append(clause)
        elif isinstance(clause, Limit):
            allowed &= clause.hosts
            limits.append(clause)
        elif isinstance(clause, Preference):
            host_scores.append((clause.hosts, clause.score))
        elif isinstance(clause, Colocation) and not clause.strict:
            near.append(clause)
    mates = group if len(group) > 1 else ()
    group_apart = tuple([widened[each] for each in apart if each in widened]) if widened else ()
    return Traits(
        allowed,
        tuple(host_scores),
        mates,
        tuple(limits),
        tuple(apart),
        tuple(spread),
        tuple(near),
        0,
        group_apart,
    )


_KEPT = 8
_lock = threading.Lock()
_recent: dict[tuple[int, frozenset[tuple[str, tuple[str, ...]]]], Model] = {}


def model_of(spec: PoolSpec, leases: Leases) -> Model:
    """Cached on the spec's identity, which cannot be reused while its model holds the spec."""
    key = (id(spec), frozenset(leases.items()))
    with _lock:
        if model := _recent.pop(key, None):
            _recent[key] = model
            return model
    model = Model(spec, leases)  # Outside the lock: a slow compile must not hold up the loop.
    with _lock:
        model = _recent.setdefault(key, model)
        if len(_recent) > _KEPT:
            del _recent[next(iter(_recent))]
    return model
