"""Stop preemptible resources for a recovery that has no other way.

The ranks take turns, the most important first, so nothing is stopped for the sake of an equal.
A choice is better if it starts more, then if it stops fewer of each rank, then if it stops less.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.spec import Rank
from reberth.events.steps import Proposal, Step
from reberth.services.planner.effort import Budget, Effort
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits
from reberth.services.planner.schedule import steps_of
from reberth.services.planner.search import search
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.greedy import fill
from reberth.services.planner.search.polish import improve_preferences
from reberth.services.planner.search.report import proposal
from reberth.services.planner.search.task import Task
from reberth.services.planner.vectors import Vector, minus, total

_HOSTS_TRIED = 48
_FEW_CANDIDATES = 10  # Up to this many, other sets of them are tried as well.
_SETS_TRIED = 200


class _Choice(NamedTuple):
    stops: tuple[str, ...]
    draft: Draft  # In the pool without them.

    @property
    def left(self) -> tuple[int, ...]:
        return self.draft.cost()[:-1]


def recover(task: Task, recovering: Collection[str], effort: Effort) -> Proposal:
    """Only the `recovering` goals may have others stopped for them."""
    plain, proven = search(task, Budget(effort))
    best, stops = plain, dict[str, str]()
    for rank in sorted({task.rank(name) for name in task.goals if name in recovering}):
        stuck = [n for n in best.left() if n in recovering and task.rank(n) == rank]
        stoppable = task.layout.preemptible_by(rank) if stuck else ()
        if not (candidates := [name for name in stoppable if name not in stops]):
            continue
        if not effort.solver:  # Migrations have not been tried yet.
            return proposal(improve_preferences(plain), proven=False)
        its_turn = _up_to(rank, task, {*best.moves, *stuck})
        (more, draft), exact = _Search(_without(its_turn, stops), candidates, effort).best()
        proven &= exact
        if started := [name for name in stuck if name in draft.moves]:
            stops |= dict.fromkeys(more, started[0])
            best = fill(Draft(_without(task, stops), draft.moves.items()), task.goals)
    found = proposal(improve_preferences(best), proven)
    if not stops:
        return found
    return replace(found, steps=_with_stops(task, found.steps, stops, recovering))


def _up_to(rank: Rank, task: Task, among: Collection[str]) -> Task:
    """The task of the goals that are at least this important, and of what they wait for."""
    goals = {n: hosts for n, hosts in task.goals.items() if task.turn[n][0] <= rank}
    awaited = {other for name in goals if name in among for other in task.awaits(name)}
    return replace(
        task, goals={n: hosts for n, hosts in goals.items() if n in among or n in awaited}
    )


def _without(task: Task, stops: Iterable[str]) -> Task:
    layout = task.layout.copy()
    for name in stops:
        layout.lift(name)
    return replace(task, layout=layout, persistent=False)


def _with_stops(
    task: Task, steps: Sequence[Step], stops: Mapping[str, str], recovering: Collection[str]
) -> tuple[Step, ...]:
    """A stop that no step turns out to wait for is left out."""
    layout = task.layout
    moves = [(step.resource, layout.model.index[step.to]) for step in steps if step.to]
    planned = steps_of(layout, moves, stops)
    needed = {}
    for step in reversed(planned):
        for stop in (planned[earlier] for earlier in step.after):
            if stop.room_for:
                outranks = task.rank(step.resource) < layout.model.preemptible[stop.resource]
                own = step.op == "start" and outranks and step.resource in recovering
                needed[stop.resource] = step.resource if own else stop.room_for
    return steps_of(layout, moves, dict(sorted(needed.items())))


class _Search:
    def __init__(self, task: Task, candidates: Sequence[str], effort: Effort) -> None:
        self._task, self._effort = task, effort
        model = task.layout.model
        self._ranks = sorted({model.preemptible[name] for name in candidates})
        # In the order in which they are spared.
        self._candidates = sorted(
            candidates, key=lambda n: (model.preemptible[n], model.need[n], n)
        )
        self._by_host: dict[int, list[str]] = {}
        for name in self._candidates:
            self._by_host.setdefault(task.layout.host[name], []).append(name)

    def best(self) -> tuple[_Choice, bool]:
        """And whether there is provably none better."""
        none, proven = self._attempt((), Budget(self._effort))
        if not any(none.left):
            return none, proven
        choices = [none, self._one_by_one(none.draft)]
        if any(choices[-1].left):
            choices.append(self._all_at_once())
        best = min(choices, key=self._cost)
        return (
            self._tried_in_full(best) if len(self._candidates) <= _FEW_CANDIDATES else (best, False)
        )

    def _cost(self, choice: _Choice) -> tuple[object, ...]:
        return choice.left, self._harm(choice.stops), choice.draft.migrations()

    def _harm(self, stops: Collection[str]) -> tuple[int, ...]:
        model = self._task.layout.model
        counts = Counter(model.preemptible[name] for name in stops)
        size = total((model.need[name] for name in stops), model.zero)
        return *(counts[rank] for rank in self._ranks), *size

    def _attempt(self, stops: tuple[str, ...], budget: Budget) -> tuple[_Choice, bool]:
        draft, proven = search(_without(self._task, stops), budget)
        return _Choice(stops, draft), proven

    def _choice(self, stops: Iterable[str], moves: Mapping[str, int]) -> _Choice:
        stops = tuple(stops)
        return _Choice(stops, Draft(_without(self._task, stops), moves.items()))

    def _one_by_one(self, draft: Draft) -> _Choice:
        """Each goal that is left goes where it does the least harm."""
        task, moves, stops = self._task, dict(draft.moves), list[str]()
        layout, bare = draft.layout.copy(), draft.layout.copy()
        spared = {name for name in self._candidates if name not in moves}
        for name in spared:
            bare.lift(name)
        for name in sorted(draft.left(), key=lambda n: (task.turn[n], layout.model.need[n], n)):
            unit = layout.unit([name])
            if any(other not in layout.host for other in task.awaits(name)):
                continue
            hosts = bare.options(unit) & layout.anchor(unit) & layout.allowed_to_mates(unit)
            roomy = (host for host in bits(hosts) if bare.fits(unit.need, host))
            ways = {
                host: self._in_the_way(layout, [unit], host, spared)
                for host in sorted(roomy, key=layout.load)[:_HOSTS_TRIED]
            }
            if ways:
                host = moves[name] = min(ways, key=lambda host: self._harm(ways[host]))
                for other in ways[host]:
                    layout.lift(other)
                stops += ways[host]
                spared.difference_update(ways[host])
                layout.put(name, host)
                bare.put(name, host)
        return self._choice(stops, moves)

    def _all_at_once(self) -> _Choice:
        """Pack the goals as if all candidates were gone, as the proof of the reserve does."""
        layout, groups = self._task.layout, self._task.layout.model.groups
        loose = [n for n in self._candidates if self._task.goals.keys().isdisjoint(groups.of(n))]
        task = replace(_without(self._task, loose), make_room=False)
        moves = search(task, Budget(self._effort))[0].moves
        arrivals: dict[int, list[Unit]] = {}
        for name, host in moves.items():
            arrivals.setdefault(host, []).append(layout.unit([name]))
        spared = set(loose)
        ways = (self._in_the_way(layout, units, host, spared) for host, units in arrivals.items())
        return self._choice(sorted({name for names in ways for name in names}), moves)

    def _in_the_way(
        self, layout: Layout, units: Sequence[Unit], host: int, among: Collection[str]
    ) -> list[str]:
        """The least that must stop for these to start on the host."""
        model = layout.model
        rivals = {
            name: None
            for unit in units
            for separation in unit.traits.apart
            for name, at in layout.partners(unit, separation)
            if separation.domains[host] >> at & 1
        }
        here = [name for name in self._by_host.get(host, ()) if name in among]
        need = total((unit.need for unit in units), model.zero)
        free = minus(total((model.need[name] for name in here), layout.free[host]), need)
        stops = list(rivals)
        for name in (name for name in here if name not in rivals):
            if _leaves_room(free, model.need[name], need):
                free = minus(free, model.need[name])
            else:
                stops.append(name)
        return stops

    def _tried_in_full(self, best: _Choice) -> tuple[_Choice, bool]:
        """Stops and migrations together: the mildest set that does as well as stopping all."""
        budget, exact, left = Budget(self._effort), True, best.left
        if any(left):
            everything, exact = self._attempt(tuple(self._candidates), Budget(self._effort))
            best = min(best, everything, key=self._cost)
        harm = self._harm(best.stops)
        milder = sorted((each for each in self._sets() if self._harm(each) < harm), key=self._harm)
        for stops in islice(milder, _SETS_TRIED):
            choice, proven = self._attempt(stops, budget)
            if choice.left <= best.left:
                return choice, exact and proven
            exact &= proven
        return best, exact and len(milder) <= _SETS_TRIED

    def _sets(self) -> Iterator[tuple[str, ...]]:
        for count in range(1, len(self._candidates) + 1):
            yield from combinations(self._candidates, count)


def _leaves_room(free: Vector, taken: Vector, needed: Vector) -> bool:
    """A host that is short of one thing still takes a resource that needs none of it."""
    return all(
        has >= takes or not (takes and needs)
        for has, takes, needs in zip(free, taken, needed, strict=True)
    )
