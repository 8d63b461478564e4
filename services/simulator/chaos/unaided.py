"""Check that whatever can run does, with no operator, once faults have stopped."""

from collections.abc import Iterator

from reberth.events.facts import OpFailed
from reberth.services.projector.devices import watchdog_timeout
from reberth.services.projector.state import Resource
from reberth.services.simulator.chaos.constraints import Constraints
from reberth.services.simulator.chaos.final_checks import HELD_BACK
from reberth.services.simulator.chaos.guests import knows_newest_image
from reberth.services.simulator.world import storage
from reberth.services.simulator.world.recorder import Violation
from reberth.services.simulator.world.simulation import World

_LONGEST_WAIT = 1200.0  # More than any back-off, or `boot-grace`.


def check(world: World) -> None:
    if not world.run_until(lambda: not any(_given_up(world)), _LONGEST_WAIT, tick=5.0):
        raise Violation("given-up", next(_given_up(world)))
    if not world.run_until(lambda: not any(_untold(world)), 120.0, tick=5.0):
        raise Violation("silent-wait", next(_untold(world)))


def _down(world: World) -> list[str]:
    state = world.recorder.state
    if state.mode != "armed":
        return []
    wanted = (name for name, each in state.resources.items() if each.wanted == "started")
    return [name for name in wanted if not world.site.running(name)]


def _given_up(world: World) -> Iterator[str]:
    if _has_unprovable_host(world):
        return
    for name in _down(world):
        if not _is_excused(world, name) and (host := _room_for(world, name)):
            view = world.status().resources[name]
            yield f"{name} could run on {host}, and is {view.state}: {view.reason}"


def _untold(world: World) -> Iterator[str]:
    if not world.recorder.state.alerts:
        yield from (f"{name} is down, and there is no alert" for name in _down(world))


def _has_unprovable_host(world: World) -> bool:
    """It is off, its last proof does not settle that, and no device's "off" counts."""
    state = world.recorder.state
    return any(
        not world.site.hosts[name].powered
        and "trusted" not in host.devices.values()
        and (host.state != "fenced" or host.expects or state.doubt)
        and not _watchdog_must_prove(world, name)
        for name, host in state.hosts.items()
    )


def _watchdog_must_prove(world: World, name: str) -> bool:
    state = world.recorder.state
    host, hosts = state.hosts[name], world.site.hosts
    armed = host.alive and watchdog_timeout(host) and host.unsure is None and not host.expects
    # It alone could deny the others' return after a loss of log, so their word is not enough.
    witnessed = any(
        hosts[each].powered and not known.returned for each, known in state.hosts.items()
    )
    # One whose quarantine waits for the dead host's word cannot touch the storage.
    able = (
        hosts[each].powered and not (known.machine.quarantined and known.unsure is not None)
        for each, known in state.hosts.items()
    )
    return (
        bool(armed)
        and not storage.disclaims_its_watchdog(hosts[name])
        and witnessed
        and 2 * sum(able) > len(state.hosts)
    )


def _is_written(world: World, failure: OpFailed) -> bool:
    spec = world.recorder.state.spec.resources[failure.resource]
    none = spec.ha == "none" and failure.action == "stop"
    return spec.op(failure.op).is_written or none


def _is_excused(world: World, name: str) -> bool:
    state = world.recorder.state
    resource = state.resources[name]
    if halted := resource.halted:
        return not knows_newest_image(world, name) if halted.unsafe else _is_written(world, halted)
    if resource.pending and resource.pending.code in HELD_BACK:
        return True
    needs = state.spec.resources[name].after
    return _is_blocked(world, resource) or not all(map(world.site.running, needs))


def _is_blocked(world: World, resource: Resource) -> bool:
    blocking = (each for each in resource.all_failures() if each.action in ("block", "fence"))
    return any(each.host in resource.holds and _is_written(world, each) for each in blocking)


def _room_for(world: World, name: str) -> str | None:
    state = world.recorder.state
    constraints = Constraints(state)
    mates = [mate for mate in constraints.partners("together", name) if world.site.running(mate)]
    banned = {
        each.host
        for each in state.resources[name].all_failures()
        if each.action in ("ban", "standby", "fence") and _is_written(world, each)
    }
    for host in world.site.hosts.values():
        known = state.hosts[host.name]
        # What is blocked there keeps its room, though it does not run.
        usable = (
            host.powered
            and known.service == "open"
            and all(each in host.guests or each == name for each in known.holds)
        )
        fits = constraints.objection(name, host.name, host.guests.values()) is None
        if usable and fits and host.name not in banned and all(map(host.runs, mates)):
            return host.name
    return None
