"""How busy each host really is, so that recoveries and drains can prefer the idle ones."""

from reberth.services.planner.layout import Layout
from reberth.services.planner.masks import bits

_BAND = 0.25  # Of a host's CPUs. Within one band, declared sizes decide.
_USUAL_SHARE = 0.25  # Of its vCPUs, for a guest that was never measured.


class Idleness:
    def __init__(self, layout: Layout) -> None:
        self._layout, loads = layout, layout.situation.load
        known = {
            host: loads.get(layout.model.hosts[host]) for host in bits(layout.open if loads else 0)
        }
        self._loads = {host: load for host, load in known.items() if load and load.full_window}
        self._demand = {host: load.demand for host, load in self._loads.items()}
        self._floor = max(_BAND, min(map(self._share, self._loads), default=0.0))
        # Those that lost their host, or are to leave it.
        self._last_seen = {
            name: guest.demand
            for host, load in loads.items()
            if layout.model.index.get(host) not in known
            for name, guest in load.guests.items()
        }

    def band(self, host: int) -> int:
        """0 for a host that is about as idle as any, or is not measured."""
        if host not in self._loads:
            return 0
        stalled = self._loads[host].short_of_memory
        return int(max(0.0, self._share(host) + stalled - self._floor) / _BAND)

    def shift(self, resource: str, source: int | None, to: int | None) -> None:
        for host, sign in ((source, -1), (to, 1)):
            if host in self._demand:
                self._demand[host] += sign * self._demand_of(resource)

    def _share(self, host: int) -> float:
        return self._demand[host] / self._loads[host].cpus

    def _demand_of(self, resource: str) -> float:
        situation = self._layout.situation
        load = situation.load.get(situation.homes.get(resource, ""))
        if load and resource in load.guests:
            return load.guests[resource].demand
        return self._last_seen.get(resource, _USUAL_SHARE * situation.spec.resources[resource].cpus)
