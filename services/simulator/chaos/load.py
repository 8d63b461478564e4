"""Give a storm's guests work to do, and check each balancing move against what they really want."""

from random import Random

from reberth.events import facts
from reberth.events.load import SAMPLE_EVERY, STALE_AFTER, WINDOW
from reberth.services.planner.balance.arrangement import COOL_DOWN
from reberth.services.simulator.world.recorder import Violation
from reberth.services.simulator.world.simulation import World

CPUS = 8  # Of each host, in a pool that has load.
_SAMPLE_EVERY = 1.0


def draw_demand(world: World, dice: Random, name: str) -> None:
    world.site.demand[name] = dice.choice((0.0, 0.5, 2.0, 5.0, 7.0))


def warm_up(world: World, dice: Random) -> None:
    """Until just before the first moves are due, so that the faults land on them."""
    for name in world.recorder.state.resources:
        draw_demand(world, dice, name)
    world.clock.run(WINDOW - dice.uniform(1, 3) * SAMPLE_EVERY)


class LoadChecker:
    def __init__(self, world: World) -> None:
        self._world = world
        self._short_at: dict[str, float] = {}
        self._sample()

    def _sample(self) -> None:
        site = self._world.site
        site.clock.after(_SAMPLE_EVERY, self._sample, routine=True)
        for name, host in site.hosts.items() if site.demand else ():
            if sum(site.demand.get(guest, 0.0) for guest in host.guests) > CPUS:
                self._short_at[name] = site.clock.now

    def saw(self, event: facts.Event) -> None:
        if not (isinstance(event, facts.PlanMade) and event.advice):
            return
        state, now = self._world.recorder.state, self._world.clock.now
        unasked = event.actor is None
        if any(step.op != "migrate" for step in event.steps):
            raise Violation("needless-move", "balancing restarts a resource")
        if unasked and (state.spec.settings.balance != "auto" or len(state.plans) > 1):
            raise Violation("needless-move", "balancing acts unasked, or beside another plan")
        for move in (move for move in event.advice if move.cause == "cpu"):
            if now - self._short_at.get(move.source, -COOL_DOWN) > WINDOW + 2 * STALE_AFTER:
                raise Violation("needless-move", f"{move.source} was not short of CPU")
            guest = self._world.site.hosts[move.source].guests.get(move.resources[0])
            if guest and guest.migrated_at and STALE_AFTER < now - guest.migrated_at < COOL_DOWN:
                raise Violation("needless-move", f"{guest.name} has only just moved")
