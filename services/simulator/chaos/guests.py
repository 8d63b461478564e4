"""Check that no guest boots an old image, loses an edit or stays defined on another host."""

from collections.abc import Iterator
from typing import NamedTuple

from reberth.services.domains.identity import uuid_in
from reberth.services.projector.definitions import current_spec
from reberth.services.simulator.world.hosts import Guest, Host
from reberth.services.simulator.world.recorder import Violation
from reberth.services.simulator.world.simulation import World


class _Edit(NamedTuple):
    title: str
    host: Host
    boot: int
    rewinds: int


class GuestChecker:
    def __init__(self, world: World) -> None:
        self._world = world
        self._edits: dict[str, _Edit] = {}  # The latest of each resource.
        world.site.on_edit = self._edited

    def forgive(self, resource: str) -> None:
        self._edits.pop(resource, None)

    def _edited(self, host: Host, resource: str, title: str) -> None:
        self._edits[resource] = _Edit(title, host, host.boot, self._world.recorder.rewinds)

    def check_arrival(self, host: Host, guest: Guest) -> None:
        if (domain := host.domains.get(guest.uuid)) is None:
            return
        if newer := self._world.site.newer_image(domain.live):
            raise Violation("old-image", f"{guest.name} runs on {host.name} without {newer}")
        edit = self._edits.get(guest.name)
        if guest.by_hand or edit is None or f">{edit.title}<" in domain.persistent:
            if guest.by_hand and not domain.persistent:  # Its edit waits on the source.
                self.forgive(guest.name)
            return
        # Only a host that died or counts as off, or a log that lost its end, may take an edit.
        alive = edit.host.powered and edit.host.boot == edit.boot
        state = self._world.recorder.state
        if state.hosts[edit.host.name].state == "fenced":
            alive &= f">{edit.title}<" in (current_spec(state, guest.name).xml or "")
        if alive and edit.rewinds == self._world.recorder.rewinds:
            raise Violation("lost-edit", f"{guest.name} is on {host.name} without {edit.title!r}")
        self.forgive(guest.name)


def definition_problems(world: World) -> Iterator[str]:
    """At rest, a running guest is defined on its host alone, as the pool has it."""
    state = world.recorder.state
    for name in state.resources:
        xml = current_spec(state, name).xml
        for holder in world.site.running(name) if (uuid := uuid_in(xml)) else ():
            if holder.domains[uuid].persistent != xml:
                yield f"the pool's copy of {name} is not its definition on {holder.name}"
            if (stored := state.resources[name].definition) is None or (
                set(stored.snapshots) != set(holder.domains[uuid].snapshots)
            ):
                yield f"the pool lacks the snapshots that {name} has on {holder.name}"
            for host in world.site.hosts.values():
                if host.powered and host is not holder and uuid in host.domains:
                    yield f"{name} runs on {holder.name}, and is still defined on {host.name}"
                if host.powered and host is not holder and not host.gate_refuses(uuid):
                    yield f"{name} runs on {holder.name}, and the gate of {host.name} is open to it"


def knows_newest_image(world: World, name: str) -> bool:
    """Whether the host that the pool last had it on is up, with a definition that is right."""
    state = world.recorder.state
    host = world.site.hosts.get(state.resources[name].last_host or "")
    domain = (
        host.domains.get(uuid_in(current_spec(state, name).xml)) if host and host.powered else None
    )
    return bool(domain and domain.persistent and not world.site.newer_image(domain.persistent))
