"""When faults strike and when they end. Many come just after an order, verdict or claim."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from reberth.events import facts
from reberth.services.simulator.chaos.storm import Storm
from reberth.services.simulator.scenarios import fault_steps
from reberth.services.simulator.world.clock import Effect
from reberth.services.simulator.world.hosts import Host
from reberth.services.simulator.world.simulation import World

Fault = Callable[["Injector", Host], None]

_CRITICAL_EVENTS = (
    facts.Ordered,
    facts.HostLost,
    facts.FenceOrdered,
    facts.FenceClaimed,
    facts.HostFenced,
    facts.HistoryDoubted,
)


class Injector:
    def __init__(self, world: World, storm: Storm, dice: Random, kinds: Sequence[Fault]) -> None:
        self.count = 0
        self.troubled: set[str] = set()  # The resources that have been given cause to fail.
        self.world, self.storm, self.dice = world, storm, dice
        self._kinds = kinds
        self._gap = dice.choice((2.0, 4.0, 8.0))
        self._critical_rate = dice.choice((0.1, 0.25, 0.5))
        self.resources: list[str] = []
        self._cures: list[Effect] = []
        self.confirmed_off: list[Host] = []  # Confirmed off, so nobody switches them on.

    def begin(self, stretch: float = 1.0) -> None:
        """A longer storm has as many faults, further apart."""
        self._gap *= stretch
        self.storm.active = True
        self.resources = list(self.world.recorder.state.resources)
        self._strike_again()

    def end(self) -> None:
        """Everything is mended, except that a host which has no power may stay so."""
        self.storm.active = False
        self.world.recorder.saw("faults stop")
        world = self.world
        while self._cures:
            self._cure(self._cures[0])
        world.site.troubles.clear()
        world.site.demand.clear()
        self.keep_controllers(1)
        for host in world.site.hosts.values():
            if self.dice.random() < 0.6:
                self.power_on(host)

    def saw(self, event: facts.Event) -> None:
        if isinstance(event, facts.HostFenced) and self.dice.random() < 0.7:
            self.power_on_later(self.world.site.hosts[event.host])
        if (
            self.storm.active
            and isinstance(event, _CRITICAL_EVENTS)
            and self.dice.random() < self._critical_rate
        ):
            names = [getattr(event, end, None) for end in ("host", "peer")]
            hosts = [self.world.site.hosts[name] for name in names if name]
            delay = self.dice.choice((0.0, 0.02, 1.0, 8.0)) * self.dice.random()
            self.world.clock.after(delay, partial(self._strike, hosts))

    def _strike_again(self) -> None:
        if self.storm.active:
            self.keep_controllers(self.dice.choice((0, 1)))  # The last may have died in a write.
            self._strike([])
            self.world.clock.after(self.dice.expovariate(1 / self._gap), self._strike_again)

    def _strike(self, hosts: list[Host]) -> None:
        if self.storm.active:
            self.count += 1
            host = self.dice.choice(hosts or list(self.world.site.hosts.values()))
            self.dice.choice(self._kinds)(self, host)

    def duration(self) -> float:
        """Around each timeout that matters: the lease, the host timeout and the grace."""
        return self.dice.uniform(0.1, self.dice.choice((2.0, 8.0, 20.0, 50.0)))

    def until_cured(self, fault: str, cure: Effect, seconds: float | None = None) -> None:
        seconds = seconds or self.duration()
        self.world.recorder.saw(f"FAULT for {seconds:.1f} s: {fault}")

        self._cures.append(cure := partial(cure))  # An object of its own, to be found again.
        self.world.clock.after(seconds, partial(self._cure, cure), routine=True)

    def _cure(self, cure: Effect) -> None:
        if cure in self._cures:
            self._cures.remove(cure)
            cure()

    def power_on(self, host: Host) -> None:
        if host not in self.confirmed_off:
            fault_steps.power_on(self.world, host)

    def power_on_later(self, host: Host) -> None:
        def during_storm() -> None:
            if self.storm.active:
                self.power_on(host)

        self.world.clock.after(self.duration(), during_storm, routine=True)

    def keep_controllers(self, least: int) -> None:
        if sum(process.alive for process in self.world.controllers) < least:
            self.world.start_controller()

    def resource_on(self, host: Host) -> str:
        return self.dice.choice(list(host.guests) or self.resources)

    def again_and_again(self, fault: Effect, every: float, times: int = 4) -> None:
        if self.storm.active and times:
            fault()
            again = partial(self.again_and_again, fault, every, times - 1)
            self.world.clock.after(every, again, routine=True)
