"""Build a plan one move at a time, and choose the best host for each move."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator

from reberth.services.planner import preferences
from reberth.services.planner.clauses import SOFT_RULE_SCORE
from reberth.services.planner.idleness import Idleness
from reberth.services.planner.layout import Unit
from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.search.task import Task
from reberth.services.planner.vectors import Vector, plus


class _Ranking:
    """The open hosts, kept sorted so that the emptiest one that fits is found at once."""

    def __init__(self, hosts: int, key: Callable[[int], tuple[int, float, float, int]]) -> None:
        self.key = key
        self.keys = {host: key(host) for host in bits(hosts)}
        self.order = sorted(self.keys.values())

    def update(self, host: int) -> None:
        if host in self.keys:
            del self.order[bisect_left(self.order, self.keys[host])]
            self.keys[host] = self.key(host)
            insort(self.order, self.keys[host])

    def among(self, hosts: int) -> Iterator[int]:
        if hosts.bit_count() * 8 < len(self.order):
            return iter(sorted(bits(hosts), key=self.keys.__getitem__))
        return (host for _, _, _, host in self.order if hosts >> host & 1)


class Draft:
    """A list of moves, each valid after those before it, and the layout that they lead to."""

    def __init__(self, task: Task, moves: Iterable[tuple[str, int]] = ()) -> None:
        self.task = task
        self.layout = layout = task.layout.copy()
        self.moves: dict[str, int] = {}
        self._idleness = Idleness(layout)
        residents, band, load = layout.residents, self._idleness.band, layout.load
        self._by_load = _Ranking(layout.open, lambda h: (band(h), load(h), len(residents[h]), h))
        self._by_number = _Ranking(layout.open, lambda h: (band(h), len(residents[h]), load(h), h))
        self._too_full: dict[Vector, int] = {}
        self._largest = self._largest_protected() if layout.spec.settings.tolerate else None
        for resource, host in moves:
            self.send([resource], host)

    def send(self, resources: Iterable[str], host: int) -> None:
        for resource in resources:
            if self.layout.host.get(resource) != host:
                self._shift(resource, host)
                self.moves[resource] = host

    def recall(self, resources: Iterable[str]) -> None:
        for resource in resources:
            del self.moves[resource]
            self._shift(resource, self.task.layout.host.get(resource))

    def _shift(self, resource: str, to: int | None) -> None:
        source = self.layout.host.get(resource)
        self._idleness.shift(resource, source, to)
        self.layout.lift(resource)
        if to is not None:
            self.layout.put(resource, to)
        if source is not None and self.layout.open >> source & 1:
            self._too_full.clear()
        for host in (source, to):
            if host is not None:
                self._by_load.update(host)
                self._by_number.update(host)

    def left(self) -> list[str]:
        return [name for name in self.task.goals if not self.task.is_met(self.layout, name)]

    def migrations(self) -> int:
        return sum(name in self.task.layout.host for name in self.moves)

    def cost(self) -> tuple[int, ...]:
        """Goals left of each rank, then migrations. Lower is better."""
        left = dict.fromkeys(self.task.ranks, 0)
        for name in self.left():
            left[self.task.rank(name)] += 1
        return (*left.values(), self.migrations())

    def best_host(self, unit: Unit, hosts: int) -> int | None:
        """By the reserve, then soft rules, where it last ran, idleness and even sizes."""
        options = self.layout.options(unit) & hosts
        costly = self._last_fallbacks(unit.need)
        gains = [*preferences.gains(self.layout, unit), *self._room_for_soft_mates(unit)]
        usual = self.layout.model.mask(self.task.prefer.get(name, "") for name in unit.members)
        for part in (options & ~costly, options & costly):
            for tier in preferences.tiers(gains, part):
                for some in (tier & usual, tier & ~usual):
                    if some and (host := self._emptiest(unit.need, some)) is not None:
                        return host
        return None

    def _emptiest(self, need: Vector, hosts: int) -> int | None:
        ranking = self._by_load if need[0] or need[1] else self._by_number
        too_full = self._too_full.setdefault(need, 0)
        for host in ranking.among(hosts & ~too_full):
            if self.layout.fits(need, host):
                return host
            self._too_full[need] |= 1 << host
        return None

    def _room_for_soft_mates(self, unit: Unit) -> Iterator[preferences.Gain]:
        """Hosts that could also take those who would like to join the unit, and are yet to go."""
        layout, goals = self.layout, self.task.goals
        for colocation in unit.traits.near:
            need, hosts = unit.need, layout.open
            for name in colocation.resources:
                if name in goals and name not in unit.members and name not in self.moves:
                    mate = layout.unit([name])
                    need = plus(need, mate.need)
                    hosts &= layout.options(mate) & goals[name]
            yield mask_of(host for host in bits(hosts) if layout.fits(need, host)), SOFT_RULE_SCORE

    def _largest_protected(self) -> str | None:
        layout, goals = self.layout, self.task.goals
        for name in layout.model.largest_first:
            if (name in layout.host or name in goals) and name not in layout.situation.unprotected:
                return name
        return None

    def _last_fallbacks(self, need: Vector) -> int:
        """Hosts where this need would take the last of the room kept for the largest resource."""
        layout = self.layout
        fallbacks: list[int] = []
        if self._largest not in layout.host:
            return 0
        largest = layout.unit([self._largest])
        elsewhere = largest.allowed & layout.open & ~(1 << layout.host[self._largest])
        while (
            fallback := self._emptiest(largest.need, elsewhere & ~mask_of(fallbacks))
        ) is not None:
            fallbacks.append(fallback)
            if len(fallbacks) > layout.spec.settings.tolerate:
                return 0
        return mask_of(
            host for host in fallbacks if not layout.fits(plus(need, largest.need), host)
        )
