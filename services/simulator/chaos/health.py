"""Check that no guest is harmed for a loss of storage or uplinks that is brief or shared."""

import math
from collections import defaultdict
from collections.abc import Callable, Container

from reberth.events import facts
from reberth.services.simulator.world.hosts import Host
from reberth.services.simulator.world.recorder import Violation
from reberth.services.simulator.world.simulation import World

_SAMPLE_EVERY = 0.25
_MARGIN = 1.5  # A sample, and a heartbeat on its way.
_NOTICED_WITHIN = 10.0  # By an agent that runs and is heard.
_FORGIVEN_AFTER = 20.0  # A paused leader may still write a verdict that it reached before.
_MOST_RESETS, _WITHIN = 3, 3600.0


class _Outages:
    """Of one kind, as they really were."""

    def __init__(self, world: World, is_cut: Callable[[Host], bool]) -> None:
        self._world, self._is_cut = world, is_cut
        self._since: dict[str, float] = {}
        self._told_since: dict[str, float] = {}  # Its agent could say so, too.
        self.lasted_until = defaultdict[str, float](lambda: -math.inf)  # Past the host timeout.
        self.unshared_at = 0.0  # When it was last not so that every host had said so.

    def sample(self) -> None:
        world, now = self._world, self._world.clock.now
        state, agents, up = world.recorder.state, world.agents, world.server.up
        timeout = state.spec.settings.host_timeout - _MARGIN
        for name, host in world.site.hosts.items():
            cut = self._is_cut(host)
            heard = (cut or name in self._since) and up and name in agents and agents[name].heard
            if cut:
                self._since.setdefault(name, now)
            elif heard:  # Until then the pool cannot know that it is over.
                del self._since[name]
            if now - self._since.get(name, math.inf) > timeout:
                self.lasted_until[name] = now
            if not (heard and cut):
                self._told_since[name] = now
        if any(now - self._told_since.get(name, now) < _NOTICED_WITHIN for name in state.hosts):
            self.unshared_at = now


class HealthChecker:
    def __init__(self, world: World, troubled: Container[str] | None) -> None:
        self._world, self._troubled = world, troubled
        self._storage = _Outages(world, lambda host: not host.has_storage or host.path_cut)
        self._uplinks = _Outages(world, lambda host: not host.has_uplink)
        self._resets = defaultdict[str, list[float]](list)
        self._sample()

    def _sample(self) -> None:
        self._world.clock.after(_SAMPLE_EVERY, self._sample, routine=True)
        self._storage.sample()
        self._uplinks.sample()

    def saw(self, event: facts.Event) -> None:
        match event:
            case facts.PlanMade(kind="storage"):
                for step in event.steps:
                    if step.op == "stop":
                        self._check_cause(self._storage, [step.source or ""], step.resource)
            case facts.PlanMade(kind="uplink"):
                if any(step.op != "migrate" for step in event.steps):
                    raise Violation("needless-harm", f"{event.why}, and a resource is restarted")
                sources = [step.source or "" for step in event.steps]
                self._check_cause(self._uplinks, sources, event.steps[0].resource)
            case facts.OpFailed(storage_lost=True):
                self._check_cause(self._storage, [event.host], event.resource)
            case facts.GuestHung():
                self._check_hang(event)

    def _check_cause(self, outages: _Outages, hosts: list[str], resource: str) -> None:
        lately = self._world.clock.now - _FORGIVEN_AFTER
        if all(outages.lasted_until[host] < lately for host in hosts):
            raise Violation("needless-harm", f"{resource} is moved for a fault that was brief")
        if outages.unshared_at < lately:
            raise Violation("needless-harm", f"{resource} is moved for a fault that all hosts have")

    def _check_hang(self, event: facts.GuestHung) -> None:
        name, world = event.resource, self._world
        if self._troubled is not None and name not in self._troubled:
            raise Violation("needless-harm", f"{name} is well, yet it counts as hung")
        if event.reset and not world.recorder.rewinds:
            self._resets[name].append(event.at)
            if sum(0 <= event.at - at < _WITHIN for at in self._resets[name]) > _MOST_RESETS:
                raise Violation("needless-harm", f"{name} is reset too often")
