"""The hosts' measured load, kept up to date as moves are planned."""

from reberth.events.load import GuestLoad, HostFigures, HostLoad
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits


class Usage:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.loads = {
            host: load
            for host in bits(layout.up)
            if (load := layout.situation.load.get(layout.model.hosts[host]))
        }
        self.current = {host for host, load in self.loads.items() if self._is_current(host, load)}
        self.demand = {host: load.demand for host, load in self.loads.items()}
        self.memory_free = {host: load.memory_free for host, load in self.loads.items()}

    def _is_current(self, host: int, load: HostLoad) -> bool:
        """It was taken with the guests that are there now."""
        layout, pinned = self._layout, self._layout.situation.pinned
        here = {name for name in layout.residents[host] if layout.spec.resources[name].is_guest}
        differences = here.symmetric_difference(load.guests)
        return load.full_window and all(name in pinned for name in differences)

    def guests(self, unit: Unit) -> list[GuestLoad]:
        """Those of its members that are measured. It must not have been moved yet."""
        load = self.loads.get(self._layout.host[unit.members[0]])
        return [load.guests[name] for name in unit.members if name in load.guests] if load else []

    def demand_of(self, unit: Unit) -> float:
        return sum(guest.demand for guest in self.guests(unit))

    def memory_of(self, unit: Unit) -> int:
        return sum(guest.memory for guest in self.guests(unit))

    def shortage(self, host: int) -> float:
        """A host may be short at its peaks though its mean demand fits."""
        load = self.loads[host]
        level = max(load.demand, load.cpus + load.shortage)
        return max(0.0, level + self.demand[host] - load.demand - load.cpus)

    def harm(self, host: int, demand: float) -> float:
        """The shortage that this would add at the host's recent peak."""
        load = self.loads[host]
        spare = load.cpus - (self.demand[host] + load.peak - load.demand)
        return max(0.0, demand - max(0.0, spare))

    def has_memory(self, host: int, memory: int) -> bool:
        return memory <= self.memory_free[host] and not self.loads[host].short_of_memory

    def can_take(self, host: int, unit: Unit) -> bool:
        """With no shortage, as far as anything is known of the host."""
        if host not in self.loads:
            return True
        return self.has_memory(host, self.memory_of(unit)) and not self.harm(
            host, self.demand_of(unit)
        )

    def figures(self, host: int) -> HostFigures | None:
        if not (load := self.loads.get(host)):
            return None
        demand = round(self.demand[host], 2)
        return HostFigures(demand, load.cpus, self.memory_free[host], load.lasting_memory_pressure)

    def shift(self, unit: Unit, to: int) -> None:
        demand, memory = self.demand_of(unit), self.memory_of(unit)
        for host, sign in ((self._layout.host[unit.members[0]], -1), (to, 1)):
            if host in self.loads:
                self.demand[host] += sign * demand
                self.memory_free[host] -= sign * memory
