"""The compiled form of rules: clauses that hold hosts as bit masks and name their rule."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from reberth.events.spec import PoolSpec
from reberth.services.planner.masks import bits
from reberth.services.planner.rules import Allow, Apart, Prefer, Primitive, Together

SOFT_RULE_SCORE = 1 << 40  # One soft rule kept outweighs any sum of priorities.


class Clause(Struct, frozen=True, eq=False, gc=False):
    """One demand that a rule makes of some resources."""

    rule: str
    resources: tuple[str, ...]
    strict: bool


class Limit(Clause, frozen=True):
    """The resources may run only on these hosts."""

    hosts: int


class Preference(Clause, frozen=True):
    """For these resources, each of these hosts gains `score`."""

    hosts: int
    score: int

    @property
    def phrase(self) -> str:
        if self.score == SOFT_RULE_SCORE:
            return f"is preferred by rule {self.rule}"
        return f"has priority {self.score} in rule {self.rule}"


class Colocation(Clause, frozen=True):
    """Those of the resources that run share a host."""


class Separation(Clause, frozen=True):
    """No two of the resources share a host or, with `by`, a value of that label."""

    by: str | None
    domains: tuple[int, ...]  # For each host, the hosts that count as the same place.


class HostIndex:
    """The hosts of a pool, numbered in the order of their names."""

    def __init__(self, spec: PoolSpec) -> None:
        self.spec = spec
        self.hosts = tuple(sorted(spec.hosts))
        self.index = {name: number for number, name in enumerate(self.hosts)}
        self.everywhere = (1 << len(self.hosts)) - 1
        self._domains: dict[str | None, tuple[int, ...]] = {
            None: tuple(1 << host for host in range(len(self.hosts)))
        }

    def mask(self, names: Iterable[str]) -> int:
        mask = 0
        for name in names:
            if name in self.index:
                mask |= 1 << self.index[name]
        return mask

    def names(self, mask: int) -> list[str]:
        return [self.hosts[host] for host in bits(mask)]

    def domains(self, by: str | None) -> tuple[int, ...]:
        """A host without the label is a domain of its own."""
        if by is not None and by not in self._domains:
            values = [self.spec.hosts[name].labels.get(by, n) for n, name in enumerate(self.hosts)]
            masks = dict.fromkeys(values, 0)
            for host, value in enumerate(values):
                masks[value] |= 1 << host
            self._domains[by] = tuple(masks[value] for value in values)
        return self._domains[by]

    def bind(self, rule: str, strict: bool, primitive: Primitive) -> Iterator[Clause]:
        resources = primitive.resources
        match primitive:
            case Apart(by=by):
                yield Separation(rule, resources, strict, by, self.domains(by))
            case Together():
                yield Colocation(rule, resources, strict)
            case Allow(hosts=hosts) if strict:
                yield Limit(rule, resources, True, self.mask(hosts))
            case Allow(hosts=hosts):
                yield Preference(rule, resources, False, self.mask(hosts), SOFT_RULE_SCORE)
            case Prefer(priorities=priorities):
                for score in sorted(set(priorities.values()) - {0}):
                    alike = self.mask(host for host in priorities if priorities[host] == score)
                    yield Preference(rule, resources, False, alike, score)


class Groups:
    """Resources merged by together rules, and the rules that merged them."""

    def __init__(self, colocations: Iterable[Colocation]) -> None:
        touching: dict[str, list[Colocation]] = {}
        for colocation in colocations:
            for resource in colocation.resources:
                touching.setdefault(resource, []).append(colocation)
        self.members: dict[str, tuple[str, ...]] = {}
        self._reached_by: dict[str, tuple[str, str]] = {}
        for root in touching:
            if root not in self.members:
                group = tuple(sorted(self._reach(root, touching)))
                self.members.update(dict.fromkeys(group, group))

    def _reach(self, root: str, touching: dict[str, list[Colocation]]) -> list[str]:
        found, crossed = [root], set()
        for resource in found:
            for colocation in touching[resource]:
                if colocation not in crossed:
                    crossed.add(colocation)
                    for other in colocation.resources:
                        if other != root and other not in self._reached_by:
                            self._reached_by[other] = (colocation.rule, resource)
                            found.append(other)
        return found

    def of(self, resource: str) -> tuple[str, ...]:
        return self.members.get(resource) or (resource,)

    def ties(self, resources: Iterable[str]) -> list[str]:
        """Enough rules to keep those of the resources together that are in one group."""
        rules = []
        for resource in resources:
            while resource in self._reached_by:
                rule, resource = self._reached_by[resource]
                rules.append(rule)
        return list(dict.fromkeys(rules))

    def between(self, one: str, other: str) -> list[str]:
        """The rules on the way from one member of a group to another."""
        ours, theirs = self.ties([one]), self.ties([other])
        shared = [rule for rule in ours if rule in theirs]
        return sorted({*ours, *theirs} - set(shared[1:]))
