"""Run one seed: boot the pool, inject faults, let it recover, and check the result."""

import traceback
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from reberth.events import watchdog_timing
from reberth.events.spec import PoolSpec
from reberth.events.steps import Refusal
from reberth.services.agent import handover
from reberth.services.controller.hosts.heartbeats import GRACE
from reberth.services.controller.runtime.store import LEASE
from reberth.services.simulator.chaos import faults, final_checks, load, operator, unaided
from reberth.services.simulator.chaos.checker import Checker
from reberth.services.simulator.chaos.injector import Fault, Injector
from reberth.services.simulator.chaos.pools import random_pool
from reberth.services.simulator.chaos.storm import Storm
from reberth.services.simulator.world.recorder import Line, Violation
from reberth.services.simulator.world.simulation import World, muted

STORM = 90.0
LONG_STORM = 420.0  # Longer than a failed stop is retried.
_ROUNDS_OF_REMEDIES = 4


class Trial(NamedTuple):
    seed: int
    pool: PoolSpec
    lines: list[Line]
    faults: int
    seconds: float
    head: str  # The log's last hash, which tells whether two runs were the same.
    violation: Refusal | None


def run(seed: int, kinds: Sequence[Fault] = ()) -> Trial:
    dice = Random(seed)
    pool = random_pool(dice)
    storm = Storm(dice)
    world = World(storm, workers=2)
    injector, violation = Injector(world, storm, dice, kinds or faults.draw(dice)), None
    try:
        with muted():
            _run_stages(world, pool, injector, dice)
    except Violation as error:
        violation = Refusal(error.code, error.message)
    except Exception:
        violation = Refusal("crash", traceback.format_exc())
    head = world.server.data.head.hash
    return Trial(seed, pool, world.recorder.lines, injector.count, world.clock.now, head, violation)


def _run_stages(world: World, pool: PoolSpec, injector: Injector, dice: Random) -> None:
    applied = world.boot(pool)
    checker = Checker(world, injector.troubled)
    world.recorder.followers += [checker.saw, injector.saw]
    if dice.random() < 0.6:
        world.start_controller()
    world.clock.run(dice.choice((0.1, 3.0, 3.0, 3.0)))
    if (outcome := world.outcome(applied)) is None or outcome.refused:
        raise Violation("not-applied", f"the pool was not accepted: {outcome}")
    if any(host.cpus for host in pool.hosts.values()):
        load.warm_up(world, dice)
    seconds = LONG_STORM if dice.random() < 0.08 else STORM
    injector.begin(seconds / STORM)
    world.clock.run(seconds)
    injector.end()
    if any(host.watchdog for host in pool.hosts.values()):  # One may be about to fire.
        world.clock.run(watchdog_timing.validity(pool.settings) + pool.settings.watchdog_timeout)
    unaided.check(world)
    _recover(world)
    checker.compare_with_replay()
    final_checks.check(world)


def _is_booting(world: World) -> bool:
    state = world.recorder.state
    return any(
        host.booting and state.spec.hosts[name].has_power_control
        for name, host in state.hosts.items()
    )


def _is_shutting_down(world: World) -> bool:
    known, hosts = world.recorder.state.hosts, world.site.hosts
    return any(each.shutting_down and hosts[name].powered for name, each in known.items())


def _lacks_an_agent(world: World) -> bool:
    return any(host.agent_left and host.alive for host in world.recorder.state.hosts.values())


def _recover(world: World) -> None:
    settings = world.recorder.state.spec.settings
    for _ in range(_ROUNDS_OF_REMEDIES):
        world.run_until(lambda: not _is_shutting_down(world), 2 * handover.LIMIT, tick=5.0)
        if _lacks_an_agent(world):
            world.clock.run(settings.agent_grace + LEASE)
        world.run_until(lambda: not _is_booting(world), settings.boot_grace + GRACE, tick=5.0)
        settled = world.settle()
        remedies = list(operator.remedies(world))
        # The pool may have begun one of these waits only as it settled.
        waits = _is_shutting_down(world) or _lacks_an_agent(world) or _is_booting(world)
        if settled and not (remedies or waits):
            return
        for command in remedies:
            world.post(command)
    if not world.settle():
        raise Violation("not-recovered", "the pool never comes to rest")
