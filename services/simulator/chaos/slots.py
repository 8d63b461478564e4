"""Check that a host whose slot works comes to no harm for want of Redis."""

import math

from reberth.services.simulator.world.hosts import Host
from reberth.services.simulator.world.recorder import Violation
from reberth.services.simulator.world.simulation import World

_SETTLED = 12.0  # More than a watchdog's timeout, and than a slot needs to show again.


class SlotChecker:
    def __init__(self, world: World) -> None:
        self._world = world
        self._writing_since: dict[str, float] = {}
        self._reading_since: dict[str, float] = {}  # It is heard as well.
        self._last_reader_at = -math.inf
        self._stranded_at: dict[str, float] = {}
        self._told: set[str] = set()  # To feed on their slots, as of the last sample.
        self._actions = 0

    def sample(self) -> None:
        world, now = self._world, self._world.clock.now
        actions = world.recorder.actions[self._actions :]
        self._actions += len(actions)
        for action in actions:
            if action.op in ("pause", "reset") and self._is_covered(action.host):
                harm = f"{action.host} has a clean slot, yet there is a {action.op}"
                raise Violation("needless-harm", harm)
        self._told = {
            name
            for name, known in world.recorder.state.hosts.items()
            if known.terms.slots and known.machine.terms == (known.terms,)
        }
        for name, host in world.site.hosts.items():
            writing = self._writes(host)
            reading = writing and host.connected and world.server.up
            for since, holds in ((self._writing_since, writing), (self._reading_since, reading)):
                since[name] = min(since.get(name, now), now) if holds else math.inf
            if not host.has_uplink:
                self._stranded_at[name] = now
            if reading:
                self._last_reader_at = now

    def _writes(self, host: Host) -> bool:
        known, agent = (
            self._world.recorder.state.hosts.get(host.name),
            self._world.agents.get(host.name),
        )
        runs = agent and agent.alive and not (agent.paused or agent.stopping or host.hung)
        sound = not (host.ledger.lapsed or host.ledger.quarantined or host.clones is not None)
        in_use = known and known.echoed and known.boot_id == host.boot_id
        return bool(runs and sound and in_use and host.has_storage and host.ledger.assignment.slot)

    def _is_covered(self, name: str) -> bool:
        return name in self._told and self._world.clock.now - self._writing_since[name] > _SETTLED

    def had_a_reader(self) -> bool:
        """Lately, some host could show that the leader is not the blind one."""
        return self._world.clock.now - self._last_reader_at < 2 * _SETTLED

    def check_fence(self, name: str) -> None:
        world = self._world
        long_ago = world.clock.now - world.recorder.state.spec.settings.host_timeout - _SETTLED
        others = [since for each, since in self._reading_since.items() if each != name]
        useful = self._stranded_at.get(name, -math.inf) < world.clock.now - _SETTLED
        if others and useful and max(self._writing_since[name], *others) < long_ago:
            raise Violation("needless-harm", f"{name} is to be fenced, yet its slot advances")
