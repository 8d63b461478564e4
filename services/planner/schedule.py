"""Turn an ordered list of moves into steps that each say which others they wait for."""

from collections.abc import Iterable, Iterator, Mapping

from reberth.events.steps import Step
from reberth.services.planner.layout import Layout
from reberth.services.planner.vectors import minus, plus


def steps_of(
    layout: Layout, moves: Iterable[tuple[str, int]], stops: Mapping[str, str] = {}
) -> tuple[Step, ...]:
    """`layout` is the pool before the first step, and is left as it is.

    `stops` come first. Each names the resource that it makes room for.
    """
    schedule = _Schedule(layout)
    for resource, room_for in stops.items():
        schedule.stop(resource, room_for)
    for resource, to in moves:
        schedule.add(resource, to)
    return tuple(schedule.steps)


class _Schedule:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.model = layout, layout.model
        self.steps: list[Step] = []
        self.left: dict[str, int] = {}  # The step after which a resource is off its source.
        self.arrived: dict[str, int] = {}
        self.started: dict[str, int] = {}
        self.stopped: dict[str, int] = {}
        # A host's room counts only the departures that its arrivals are made to wait for.
        self.free = list(layout.free)
        self.awaited: dict[int, list[int]] = {}
        self.departed: dict[int, list[str]] = {}

    def stop(self, resource: str, room_for: str) -> None:
        source = self.layout.host[resource]
        self.left[resource] = self.stopped[resource] = len(self.steps)
        self.departed.setdefault(source, []).append(resource)
        self.steps.append(Step("stop", resource, self.model.hosts[source], room_for=room_for))

    def add(self, resource: str, to: int) -> None:
        spec, names = self.layout.spec.resources[resource], self.model.hosts
        source = self.layout.host.get(resource)
        live = self.layout.situation.mobility(resource) == "live"
        waits = {*self._for_room(resource, to), *self._for_partners(resource, to)}
        mates = self.model.traits[resource].group
        waits.update(self.stopped[mate] for mate in mates if mate in self.stopped)
        if source is not None:
            self.left[resource] = len(self.steps)
            self.departed.setdefault(source, []).append(resource)
            op = "migrate" if live else "stop"
            after = tuple(sorted(waits))
            if op == "migrate":
                self.steps.append(Step("migrate", resource, names[source], names[to], after))
            else:  # The stop does the waiting, so that the resource is down for no longer.
                self.steps.append(Step("stop", resource, names[source], None, after))
                waits = {self.left[resource]}
        else:
            moved = (mate for mate in mates if mate in self.left and mate in self.arrived)
            waits.update(self.arrived[mate] for mate in moved)
        if source is None or not live:
            waits.update(self.started[name] for name in spec.after if name in self.started)
            self.started[resource] = len(self.steps)
            self.steps.append(Step("start", resource, None, names[to], tuple(sorted(waits))))
        self.arrived[resource] = len(self.steps) - 1

    def _for_room(self, resource: str, to: int) -> list[int]:
        need = self.model.need[resource]
        free = minus(self.free[to], need)
        for other in list(self.departed.get(to, ())):
            frees = self.model.need[other]
            if any(n and f and left < 0 for n, f, left in zip(need, frees, free, strict=True)):
                free = plus(free, frees)
                self.departed[to].remove(other)
                self.awaited.setdefault(to, []).append(self.left[other])
        self.free[to] = free
        return self.awaited.get(to, [])

    def _for_partners(self, resource: str, to: int) -> Iterator[int]:
        traits = self.model.traits[resource]
        # A whole group waits for one member's partner, or a move that fails would split it.
        for separation in (*traits.apart, *traits.group_apart) if self.left else ():
            for name in separation.resources:
                gone = name in self.left and name not in traits.group
                if gone and separation.domains[to] >> self.layout.host[name] & 1:
                    yield self.left[name]
