"""Find minimal sets of strict rules that cannot all hold, capacity aside.

One pass over the rules finds suspects: small sets of rules that surely contain a conflict. Each
is then shrunk by dropping one rule at a time. A lease may help to explain a conflict, but is
never dropped.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_

from msgspec import Struct
from msgspec.structs import replace

from reberth.events.support.text import listing
from reberth.services.planner.clauses import (
    Clause,
    Colocation,
    Groups,
    HostIndex,
    Limit,
    Separation,
)
from reberth.services.planner.effort import Budget, Effort
from reberth.services.planner.masks import bits
from reberth.services.planner.packing import PackingProblem, Rivals, solve
from reberth.services.planner.packing.bounds import crowded, overcrowded_clique
from reberth.services.planner.packing.greedy import first_fit
from reberth.services.planner.tenancy import Tenancy

EFFORT = Effort(steps=1_500_000, solver=0.5)
_STEPS_EACH = 100_000
_OVERLAPPING = 100


class Conflict(Struct, frozen=True):
    rules: tuple[str, ...]
    reason: str


class _Suspect(Struct, frozen=True):
    """Rules that cannot all hold, though fewer of them may be enough to conflict."""

    rules: list[str]
    resources: Sequence[str]
    trouble: str  # The rest of a sentence about the resources.


def find_conflicts(
    host_index: HostIndex, tenancy: Tenancy, compiled: Mapping[str, list[Clause]]
) -> tuple[list[Conflict], bool]:
    """The conflicts, and whether that is proven. The rules in none of them can all hold."""
    finder = _ConflictFinder(host_index, tenancy, compiled)
    standing = list(compiled) if host_index.hosts else []
    conflicts: dict[tuple[str, ...], Conflict] = {}
    set_aside: set[str] = set()
    while suspects := list(_Pass(finder, standing).suspects()):
        for suspect in suspects:
            # Conflicts that share a rule are worth reading, but not by the thousand.
            if len(conflicts) < _OVERLAPPING or set_aside.isdisjoint(suspect.rules):
                conflict = finder.describe(finder.shrink(suspect))
                conflicts.setdefault(conflict.rules, conflict)
                set_aside.update(conflict.rules)
        standing = [rule for rule in standing if rule not in set_aside]
    return [conflicts[rules] for rules in sorted(conflicts)], finder.proven


class _ConflictFinder:
    """Shrinks suspects to minimal conflicts within one budget, and describes them."""

    def __init__(
        self, host_index: HostIndex, tenancy: Tenancy, compiled: Mapping[str, list[Clause]]
    ):
        self.host_index, self.tenancy, self.compiled = host_index, tenancy, compiled
        self.budget = Budget(EFFORT)
        self.proven = True

    def lease_allows(self, resource: str) -> int:
        """A resource that the leases alone leave no host is no fault of any rule."""
        allowed = self.tenancy.access(self.host_index.spec.resources[resource]).allowed
        return allowed or self.host_index.everywhere

    def shrink(self, suspect: _Suspect) -> _Suspect:
        """Drop more rules at a time while that works, and one at a time when it does not."""
        needed: set[str] = set()
        stride = 1
        while untried := [rule for rule in suspect.rules if rule not in needed]:
            dropped = set(untried[:stride])
            if not self.budget.spend(3 * len(suspect.rules)):
                self.proven = False  # It is a conflict, but may not be minimal.
                break
            rest = [rule for rule in suspect.rules if rule not in dropped]
            if smaller := next(_Pass(self, rest).suspects(), None):
                suspect, stride = smaller, stride * 2
            elif stride > 1:
                stride = 1
            else:
                needed |= dropped
        return suspect

    def describe(self, suspect: _Suspect) -> Conflict:
        rules = tuple(sorted(suspect.rules))
        clauses = [clause for rule in rules for clause in self.compiled[rule] if clause.strict]
        facts = [f"{clause.rule} {self.demand(clause)}" for clause in clauses[:6]]
        if len(clauses) > 6:
            facts.append(f"and {len(clauses) - 6:,} more")
        facts += self._lease_facts(sorted({n for clause in clauses for n in clause.resources}))
        names = listing(sorted(suspect.resources))
        return Conflict(rules, f"{names} {suspect.trouble}: {'; '.join(facts)}")

    def demand(self, clause: Clause) -> str:
        names = listing(clause.resources)
        if isinstance(clause, Limit):
            hosts = listing(self.host_index.names(clause.hosts)) or "hosts that are not in the pool"
            return f"allows {names} only on {hosts}"
        if isinstance(clause, Separation):
            return f"keeps {names} apart" + (f" by {clause.by}" if clause.by else "")
        return f"keeps {names} together"

    def _lease_facts(self, resources: list[str]) -> Iterator[str]:
        alike: dict[int, list[str]] = {}
        for name in resources:
            alike.setdefault(self.lease_allows(name), []).append(name)
        for hosts, names in alike.items():
            if hosts != self.host_index.everywhere:
                own = self.tenancy.access(self.host_index.spec.resources[names[0]]).leases
                others = (
                    self.tenancy.holder.get(h) for h in bits(self.host_index.everywhere & ~hosts)
                )
                leases = listing(own or sorted(set(filter(None, others))))
                where = listing(self.host_index.names(hosts))
                yield f"lease {leases} leaves {listing(names)} only {where}"


class _Pass:
    """One search of some rules for suspects. A group goes by the name of its first member."""

    def __init__(self, finder: _ConflictFinder, rules: Iterable[str]) -> None:
        self.finder = finder
        self.clauses = [c for rule in rules for c in finder.compiled[rule] if c.strict]
        self.groups = Groups(c for c in self.clauses if isinstance(c, Colocation))
        named = dict.fromkeys(name for clause in self.clauses for name in clause.resources)
        self.leader = {name: self.groups.of(name)[0] for name in named}
        self.options = dict.fromkeys(self.leader.values(), finder.host_index.everywhere)
        # What narrowed a group's options: the member, and the rule unless it was a lease.
        self.narrowers: dict[str, list[tuple[str, str | None]]] = {}
        self.separations = [c for c in self.clauses if isinstance(c, Separation)]

    def suspects(self) -> Iterator[_Suspect]:
        """The cheapest test comes first; each assumes that those before it found nothing."""
        for kind in (self._without_hosts, self._together_and_apart, self._too_crowded):
            found = False
            for suspect in kind():
                found = True
                yield suspect
            if found:
                return

    def _without_hosts(self) -> Iterator[_Suspect]:
        limits: list[tuple[str, str | None, int]] = []
        if self.finder.host_index.spec.leases:
            limits += [(name, None, self.finder.lease_allows(name)) for name in self.leader]
        for clause in self.clauses:
            if isinstance(clause, Limit):
                limits += [(name, clause.rule, clause.hosts) for name in clause.resources]
        for name, rule, hosts in limits:
            group = self.leader[name]
            left = self.options[group] & hosts
            if not left:
                rules = self._rules_behind([name], [rule] if rule else [])
                involved = {name, *(member for member, _ in self.narrowers.get(group, ()))}
                verb = "have no host in common" if len(involved) > 1 else "has no host"
                yield _Suspect(rules, sorted(involved), verb)
            elif left != self.options[group]:
                self.options[group] = left
                self.narrowers.setdefault(group, []).append((name, rule))

    def _together_and_apart(self) -> Iterator[_Suspect]:
        for separation in self.separations if self.groups.members else ():
            seen: dict[str, str] = {}
            for name in separation.resources:
                if (mate := seen.setdefault(self.leader[name], name)) != name:
                    rules = list(dict.fromkeys([separation.rule, *self.groups.ties([mate, name])]))
                    yield _Suspect(rules, [mate, name], "must be both together and apart")
                    break

    def _too_crowded(self) -> Iterator[_Suspect]:
        if first_fit(self._problem(self.separations)).fits:
            return
        alone = [s for each in self.separations if (s := self._short_of_domains(each))]
        yield from alone
        for cluster in () if alone else self._clusters(self._without_easy_groups()):
            if impossible := self._impossible_part(cluster):
                names = list(dict.fromkeys(name for each in impossible for name in each.resources))
                trouble = f"cannot all be kept apart on {self._hosts_of(names)}"
                yield _Suspect(
                    self._rules_behind(names, [s.rule for s in impossible]), names, trouble
                )

    def _impossible_part(self, cluster: list[Separation]) -> list[Separation]:
        """A part of the cluster that cannot hold, or none of it."""
        problem, budget = self._problem(cluster), self.finder.budget
        budget.spend(8 * len(cluster))
        if clique := set(overcrowded_clique(problem)):
            pairs = zip(cluster, problem.apart, strict=True)
            inside = (
                (
                    each,
                    [n for n, item in zip(each.resources, r.items, strict=True) if item in clique],
                )
                for each, r in pairs
            )
            return [replace(each, resources=tuple(names)) for each, names in inside if names[1:]]
        with budget.part(_STEPS_EACH + 200 * len(cluster), budget.solver) as part:
            fits = solve(problem, part).fits
        self.finder.proven &= fits is not None
        return cluster if fits is False else []

    def _short_of_domains(self, separation: Separation) -> _Suspect | None:
        options = [self.options[self.leader[name]] for name in separation.resources]
        names = [separation.resources[item] for item in crowded(options, separation.domains)]
        if not names:
            return None
        if separation.by:
            has = "has" if self._hosts(names).bit_count() == 1 else "have"
            wanted = f"need {len(names)} values of {separation.by}"
            trouble = f"{wanted}, but {self._hosts_of(names)} {has} only {len(names) - 1}"
        else:
            trouble = f"need {len(names)} hosts, but have only {self._hosts_of(names)}"
        return _Suspect(self._rules_behind(names, [separation.rule]), names, trouble)

    def _hosts(self, resources: Iterable[str]) -> int:
        return reduce(or_, (self.options[self.leader[name]] for name in resources))

    def _hosts_of(self, resources: Iterable[str]) -> str:
        return listing(self.finder.host_index.names(self._hosts(resources)))

    def _rules_behind(self, resources: list[str], rules: list[str]) -> list[str]:
        """These rules, and those that group the resources and narrow their hosts."""
        groups = dict.fromkeys(self.leader[name] for name in resources)
        narrowers = [each for group in groups for each in self.narrowers.get(group, ())]
        ties = self.groups.ties([*resources, *(name for name, _ in narrowers)])
        return list(dict.fromkeys([*rules, *(rule for _, rule in narrowers if rule), *ties]))

    def _without_easy_groups(self) -> list[Separation]:
        """Peel off each group that has a host left wherever its rivals go."""
        tables = {each.by: each.domains for each in self.separations}
        widest = {by: max(map(int.bit_count, domains)) for by, domains in tables.items()}
        members = {s: {self.leader[name] for name in s.resources} for s in self.separations}
        touching: dict[str, list[Separation]] = {}
        for separation in self.separations:
            for name in separation.resources:
                touching.setdefault(self.leader[name], []).append(separation)
        waiting = dict.fromkeys(touching)
        while waiting:
            group, _ = waiting.popitem()
            rivals = {(other, s.by) for s in touching[group] for other in members[s] - {group}}
            if sum(widest[by] for _, by in rivals) < self.options[group].bit_count():
                for separation in touching[group]:
                    members[separation].discard(group)
                waiting.update(dict.fromkeys(other for other, _ in rivals))
        return [
            replace(s, resources=names)
            for s, left in members.items()
            if len(names := tuple(n for n in s.resources if self.leader[n] in left)) > 1
        ]

    def _clusters(self, separations: list[Separation]) -> Iterable[list[Separation]]:
        """Separations that share no group can be judged one lot at a time."""
        leaders = {s: tuple(self.leader[name] for name in s.resources) for s in separations}
        linked = Groups(Colocation(s.rule, names, True) for s, names in leaders.items())
        clusters: dict[str, list[Separation]] = {}
        for separation, names in leaders.items():
            clusters.setdefault(linked.of(names[0])[0], []).append(separation)
        return clusters.values()

    def _problem(self, separations: list[Separation]) -> PackingProblem:
        item: dict[str, int] = {}
        apart = [
            Rivals([item.setdefault(self.leader[n], len(item)) for n in s.resources], s.domains)
            for s in separations
        ]
        nothing = [()] * len(self.finder.host_index.hosts)
        return PackingProblem(
            [()] * len(item), [self.options[group] for group in item], nothing, apart
        )
