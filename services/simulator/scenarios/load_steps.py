"""The scenario steps that give guests work to do."""

from reberth.services.simulator.scenarios.grammar import Grammar
from reberth.services.simulator.scenarios.traces import Row
from reberth.services.simulator.world.simulation import World

LOAD_STEPS = Grammar()


@LOAD_STEPS.form("load RESOURCE CPUS")
def load(world: World, resource: str, cpus: float) -> None:
    world.site.demand[resource] = cpus


@LOAD_STEPS.form("load-trace FILE")
def load_trace(world: World, file: list[Row]) -> None:
    began = world.clock.now
    for row in file:
        world.wait(began + row.time - world.clock.now)
        load(world, row.resource, row.cpus)
