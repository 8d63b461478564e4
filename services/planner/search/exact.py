"""The best plan by CP-SAT: most goals by rank, then fewest migrations, in an order that fits.

The model first ignores order, which is quick and usually enough. If its answer cannot be put in
order (two resources would have to swap), it is solved again in waves: a move must fit beside
everything that has not left in an earlier wave.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import reduce
from operator import or_
from typing import Any

from reberth.services.planner import cpsat
from reberth.services.planner.clauses import Separation
from reberth.services.planner.effort import Budget
from reberth.services.planner.masks import bits
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.scope import in_order, scope
from reberth.services.planner.search.task import Task

_MAX_WEIGHT = 1 << 50


def improve(best: Draft, viable: Collection[str], budget: Budget) -> tuple[Draft, bool]:
    """A draft that is at least as good, and whether there is provably none better."""
    task = best.task
    choices, complete = scope(best, viable)
    weights = _weights(task, viable, len(choices))
    if not choices or weights is None:
        return best, complete and not choices
    moves, proven = _Model(task, choices, weights, waves=0).solve(best, budget, share=0.6)
    if moves is None:
        return best, False
    bound = Draft(task, moves).cost()
    if bound < best.cost() and (ordered := in_order(task, moves)):
        best = ordered
    movers = sum(name in task.layout.host for name in choices)
    most = min(movers, cpsat.MAX_CHOICES // sum(map(int.bit_count, choices.values())))
    for waves in sorted({min(2, most), most}):
        if best.cost() <= bound or budget.solver <= 0:
            break
        moves, optimal = _Model(task, choices, weights, max(waves, 1)).solve(best, budget, 0.7)
        if moves is not None:
            best = min(best, Draft(task, moves), key=Draft.cost)
        if optimal and waves == movers:
            return best, complete
    return best, complete and proven and best.cost() <= bound


def _weights(task: Task, viable: Collection[str], moves: int) -> dict[str, int] | None:
    """One goal outweighs all those of lower ranks, and every migration."""
    weights: dict[str, int] = {}
    below = moves
    rank, weight = None, 0
    for name in sorted(viable, key=task.rank, reverse=True):
        if task.rank(name) != rank:
            rank, weight = task.rank(name), below + 1
        weights[name] = weight
        below += weight
    return weights if below < _MAX_WEIGHT else None


class _Model:
    """A task as CP-SAT variables and constraints: one Boolean for each possible move."""

    def __init__(
        self, task: Task, choices: dict[str, int], weights: dict[str, int], waves: int
    ) -> None:
        self.task, self.layout, self.choices = task, task.layout, choices
        self.model = cpsat.new_model()
        self.last = waves  # Starts come last, when all that moves has gone.
        self.go = {
            name: {
                (host, wave): self.model.new_bool_var("")
                for host in bits(hosts)
                for wave in (range(waves or 1) if name in self.layout.host else [waves])
            }
            for name, hosts in choices.items()
        }
        self.goes = {name: self._any_one(list(ways.values())) for name, ways in self.go.items()}
        for wave in range(waves + 1):
            self._respect_capacity(wave)
            for separation in self._separations():
                self._keep_apart(separation, wave)
        self._keep_together()
        for name in choices:
            for other in task.awaits(name):
                self.model.add(self.goes[name] <= self.goes.get(other, 0))
        gained = sum(weight * self._met(name) for name, weight in weights.items())
        self.model.maximize(gained - sum(self.goes[n] for n in choices if n in self.layout.host))

    def solve(
        self, hint: Draft, budget: Budget, share: float
    ) -> tuple[list[tuple[str, int]] | None, bool]:
        for name, ways in self.go.items() if not self.last else ():
            for (host, _), way in ways.items():
                self.model.add_hint(way, hint.moves.get(name) == host)
        answer = cpsat.run(self.model, budget, share)
        if answer.value is None:
            return None, False
        taken = (
            (wave, name, host)
            for name, ways in self.go.items()
            for (host, wave), way in ways.items()
            if answer.value(way)
        )
        return [(name, host) for _, name, host in sorted(taken)], answer.proven

    def _any_one(self, ways: list[Any]) -> Any:
        taken = self.model.new_bool_var("")
        self.model.add_exactly_one([*ways, ~taken])
        return taken

    def _arrivals(self, name: str, hosts: int, wave: int) -> list[Any]:
        ways = self.go.get(name, {}).items()
        return [way for (host, when), way in ways if hosts >> host & 1 and when <= wave]

    def _gone(self, name: str, wave: int) -> Any:
        """1 if the resource has left its host before this wave."""
        if wave == self.last:
            return self.goes.get(name, 0)
        return sum(self._arrivals(name, -1, wave - 1))

    def _respect_capacity(self, wave: int) -> None:
        layout, need = self.layout, self.layout.model.need
        coming: dict[int, list[tuple[str, Any]]] = defaultdict(list)
        for name, ways in self.go.items():
            for (host, when), way in ways.items():
                if when <= wave:
                    coming[host].append((name, way))
        for host, arrivals in coming.items():
            gone = [
                (n, self._gone(n, wave)) for n in sorted(layout.residents[host]) if n in self.go
            ]
            for dimension, free in enumerate(layout.free[host]):
                wanting = [(need[n][dimension], way) for n, way in arrivals if need[n][dimension]]
                if not wanting or sum(amount for amount, _ in wanting) <= free:
                    continue
                used = sum(amount * way for amount, way in wanting)
                fits = self.model.add(used - sum(need[n][dimension] * g for n, g in gone) <= free)
                if free < 0:  # A host that is overfull already may stay so, if nothing is added.
                    added = self.model.new_bool_var("")
                    self.model.add_max_equality(added, [way for _, way in wanting])
                    fits.only_enforce_if(added)

    def _separations(self) -> Collection[Separation]:
        traits = self.layout.model.traits
        return dict.fromkeys(each for name in self.choices for each in traits[name].apart)

    def _keep_apart(self, separation: Separation, wave: int) -> None:
        layout, groups = self.layout, self.layout.model.groups
        entering: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for name in separation.resources:
            for (host, when), way in self.go.get(name, {}).items():
                if when <= wave:
                    entering[separation.domains[host]][groups.of(name)[0]].append(way)
        for domain, by_group in entering.items():
            enters = {group: self.model.new_bool_var("") for group in by_group}
            self.model.add_at_most_one(enters.values())
            for group, ways in by_group.items():
                self.model.add_max_equality(enters[group], ways)
            for name in separation.resources:
                if name in layout.host and domain >> layout.host[name] & 1:
                    others = [there for g, there in enters.items() if g != groups.of(name)[0]]
                    self.model.add(sum(others) <= self._gone(name, wave))

    def _ends_in(self, name: str, hosts: int) -> Any:
        there = name in self.layout.host and hosts >> self.layout.host[name] & 1
        stays = 1 - self.goes.get(name, 0) if there else 0
        return stays + sum(self._arrivals(name, hosts, self.last))

    def _keep_together(self) -> None:
        """Wherever one member goes, the others end there or do not run."""
        traits = self.layout.model.traits
        for group in dict.fromkeys(filter(None, (traits[name].group for name in self.choices))):
            hosts = reduce(or_, (self.choices.get(name, 0) for name in group))
            gathers = {host: self.model.new_bool_var("") for host in bits(hosts)}
            self.model.add_at_most_one(gathers.values())
            for name in group:
                for (host, _), way in self.go.get(name, {}).items():
                    self.model.add_implication(way, gathers[host])
                if name in self.layout.host:
                    away = (
                        there for host, there in gathers.items() if host != self.layout.host[name]
                    )
                    self.model.add(sum(away) <= self.goes.get(name, 0))

    def _met(self, name: str) -> Any:
        host = self.layout.host.get(name)
        if host is None or not self.task.goals[name] >> host & 1:
            return self.goes.get(name, 0)
        met = self.model.new_bool_var("")
        for trouble in self._troubles(name, host) if self.task.repairing else ():
            self.model.add(met + trouble <= 1 + self.goes.get(name, 0))
        return met

    def _troubles(self, name: str, host: int) -> Iterator[Any]:
        """Each is 1 if it leaves a resource that stays on its host in breach of a rule."""
        unit = self.layout.unit([name])
        for mate in unit.traits.group:
            yield self._ends_in(mate, ~(1 << host))
        for separation in unit.traits.apart:
            for partner, _ in self.layout.partners(unit, separation):
                yield self._ends_in(partner, separation.domains[host])
