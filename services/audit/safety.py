"""Check from the events that no resource had two holders, without the fold or the engine.

A resource gets a new holder only when every earlier possible holder has released it or is proven
off. The two ends of a migration are the one exception.
"""

from collections import defaultdict

from reberth.events import facts
from reberth.events.support.text import listing
from reberth.services.projector.state import State


class Holders:
    def __init__(self) -> None:
        self._boots: dict[str, int] = {}
        self._proven_off: dict[str, int] = {}  # Host to the boot, until it joins again.
        self._holders: dict[str, dict[str, int]] = defaultdict(dict)  # Resource, host, boot.
        self._held: dict[str, set[str]] = defaultdict(set)

    def resume(self, state: State) -> None:
        """Go on from a snapshot, where the earlier events are not at hand."""
        for name, host in state.hosts.items():
            self._boots[name] = host.boot
            for resource in host.holds:
                self._take(resource, name)

    def breach(self, event: facts.Event) -> str | None:
        """Take in the next event, and say how it breaks the invariant if it does."""
        match event:
            case facts.Ordered(op="start"):
                return self._grant(event, event.host)
            case facts.Ordered(op="migrate", peer=str(peer)):
                return self._grant(event, peer)
            case facts.OrderEnded() | facts.ResourceSeen() if event.state != "stopped":
                self._take(event.resource, event.host)
            case facts.MigrationFound():
                self._take(event.resource, event.to)
            case facts.ResourceReleased():
                self._release(event.resource, event.host)
            case facts.ResourceRenamed():
                for host, boot in list(self._holders[event.was].items()):
                    self._release(event.was, host)
                    self._take(event.resource, host)
                    self._holders[event.resource][host] = boot
            case facts.HostJoined():
                self._boots[event.host] = event.boot
                self._proven_off.pop(event.host, None)
            case facts.HostFenced():
                self._prove_off(event.host, event.boot)
            case facts.PoolChanged():
                for resource in (name for name, spec in event.resources.items() if spec is None):
                    for host in list(self._holders[resource]):
                        self._release(resource, host)
        return None

    def _grant(self, order: facts.Ordered, new: str) -> str | None:
        others = sorted(self._holders[order.resource].keys() - {order.host, new})
        self._take(order.resource, order.host)
        self._take(order.resource, new)
        given = f"{order.resource} was given to {new}"
        if others:
            return f"{given} while {listing(others)} had neither released it nor been proven off"
        if new in self._proven_off:
            return f"{given}, whose boot {self._proven_off[new]} had been proven off"
        return None

    def _take(self, resource: str, host: str) -> None:
        self._holders[resource][host] = self._boots.get(host, 0)
        self._held[host].add(resource)

    def _release(self, resource: str, host: str) -> None:
        self._holders[resource].pop(host, None)
        self._held[host].discard(resource)

    def _prove_off(self, host: str, boot: int) -> None:
        """Proof about one boot says nothing about a later one."""
        current = boot == self._boots.get(host, 0)
        if current:
            self._proven_off[host] = boot
        for resource in list(self._held[host]):
            if current or self._holders[resource][host] <= boot:
                self._release(resource, host)
