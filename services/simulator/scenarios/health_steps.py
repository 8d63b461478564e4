"""The scenario steps that cut an uplink, or hang a guest."""

from reberth.events.health import HUNG_AFTER
from reberth.services.simulator.scenarios.fault_steps import for_hosts
from reberth.services.simulator.scenarios.grammar import Grammar
from reberth.services.simulator.world.hosts import Host
from reberth.services.simulator.world.simulation import World

HEALTH_STEPS = Grammar()


@for_hosts("cut-uplink", HEALTH_STEPS)
def cut_uplink(world: World, host: Host) -> None:
    _set_uplink(world, host, False)


@for_hosts("mend-uplink", HEALTH_STEPS)
def mend_uplink(world: World, host: Host) -> None:
    _set_uplink(world, host, True)


def _set_uplink(world: World, host: Host, up: bool) -> None:
    host.has_uplink = up
    if host.agent:
        world.agents[host.name].read_links()


@HEALTH_STEPS.form("hang-guest RESOURCE")
def hang_guest(world: World, resource: str) -> None:
    spec = world.recorder.state.spec.resources.get(resource)
    for host in world.site.running(resource) if spec else ():
        host.guests[resource].hung = True
        world.recorder.saw(f"{resource} hangs on {host.name}")
        if spec and (spec.guest_agent or spec.health):  # The pool is not at rest until it knows.
            _await_notice(world, resource, HUNG_AFTER + 4 * spec.monitor_interval)


def _await_notice(world: World, resource: str, seconds: float) -> None:
    if seconds > 0 and any(host.guests[resource].hung for host in world.site.running(resource)):
        world.clock.after(1.0, lambda: _await_notice(world, resource, seconds - 1.0))
