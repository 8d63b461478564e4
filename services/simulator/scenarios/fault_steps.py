"""The scenario steps that break or mend something, or let time pass."""

import math
from collections.abc import Callable

from reberth.events.commands import ReportFailure
from reberth.events.devices import Verdict, key_of
from reberth.events.reports import Cause
from reberth.events.spec import Op
from reberth.services.controller.fencing.device_checks import LAST_RETRY
from reberth.services.domains.identity import uuid_in
from reberth.services.projector.definitions import with_xml
from reberth.services.simulator.scenarios.grammar import Form, Grammar
from reberth.services.simulator.world.definitions import Domain, identified
from reberth.services.simulator.world.hosts import Guest, Host, Trouble
from reberth.services.simulator.world.migration import Migration
from reberth.services.simulator.world.simulation import LIVED_IN_FULL, PATIENCE, World

FAULT_STEPS = Grammar()
step = FAULT_STEPS.form

OnHost = Callable[[World, Host], None]


def for_hosts(verb: str, grammar: Grammar = FAULT_STEPS) -> Callable[[OnHost], OnHost]:
    def register(act: OnHost) -> OnHost:
        def for_each(world: World, hosts: list[str]) -> None:
            for name in hosts:
                if name in world.site.hosts:  # A later `apply` may be the first to declare it.
                    act(world, world.site.hosts[name])

        grammar.append(Form(f"{verb} HOST...", for_each))
        return act

    return register


@step("wait DURATION")
def wait(world: World, duration: float) -> None:
    world.wait(duration)


# Hosts


@for_hosts("power-off")
def power_off(world: World, host: Host) -> None:
    host.power_off()


@for_hosts("power-on")
def power_on(world: World, host: Host) -> None:
    world.devices[host.name].restore_power()


@for_hosts("shut-down")
def shut_down(world: World, host: Host) -> None:
    if host.agent:
        world.agents[host.name].shut_down()
    else:
        host.power_off()


@for_hosts("reboot")
def reboot(world: World, host: Host) -> None:
    host.power_off()
    power_on(world, host)


@for_hosts("isolate")
def isolate(world: World, host: Host) -> None:
    host.sends = host.receives = False


@for_hosts("rejoin")
def rejoin(world: World, host: Host) -> None:
    host.sends = host.receives = True


@for_hosts("break-libvirt")
def break_libvirt(world: World, host: Host) -> None:
    host.libvirt_up = False
    if host.agent:
        world.agents[host.name].look("libvirt")


@for_hosts("mend-libvirt")
def mend_libvirt(world: World, host: Host) -> None:
    host.libvirt_up = True


@for_hosts("fill-disk")
def fill_disk(world: World, host: Host) -> None:
    host.disk_full = True


@for_hosts("free-disk")
def free_disk(world: World, host: Host) -> None:
    host.disk_full = False


@for_hosts("stop-agent")
def stop_agent(world: World, host: Host) -> None:
    if host.agent:
        world.agents[host.name].stop()


@for_hosts("kill-agent")
def kill_agent(world: World, host: Host) -> None:
    if host.agent:
        host.agent.kill()


@for_hosts("start-agent")
def start_agent(world: World, host: Host) -> None:
    world.start_agent(host)


@for_hosts("restart-agent")
def restart_agent(world: World, host: Host) -> None:
    kill_agent(world, host)
    world.start_agent(host)


# Fence devices


@step("break-fence HOST level N")
def break_level(world: World, host: str, n: int) -> None:
    if host in world.devices:
        world.devices[host].broken.add(n)


@for_hosts("break-fence")
def break_fence(world: World, host: Host) -> None:
    devices = world.devices[host.name]
    devices.broken = {number for number, _ in devices.levels}


@for_hosts("miswire-fence")
def miswire_fence(world: World, host: Host) -> None:
    world.devices[host.name].lying = True


@step("misread-fence HOST...")
def misread_fence(world: World, hosts: list[str]) -> None:
    for wired in (world.devices[name] for name in hosts if name in world.devices):
        wired.misreading = [device for _, level in wired.levels for device in level.devices]


@step("slow-fence HOST DURATION")
def slow_fence(world: World, host: str, duration: float) -> None:
    if host in world.devices:
        world.devices[host].slowness = duration


@step("mend-fence HOST...")
def mend_fence(world: World, hosts: list[str]) -> None:
    for wired in (world.devices[name] for name in hosts if name in world.devices):
        wired.mend()


def await_checks(world: World, hosts: list[str]) -> None:
    """Time runs until the pool knows which devices misread, or has had its next check of them."""

    def misjudged(name: str) -> set[Verdict]:
        host = world.recorder.state.hosts.get(name)
        if host is None or name not in world.agents or not world.agents[name].heard:
            return set()
        wrong = set(map(key_of, world.devices[name].misreading))
        return {
            verdict
            for key, verdict in host.devices.items()
            if verdict == ("trusted" if key in wrong else "misreads")
        }

    routine = any("trusted" in misjudged(name) for name in hosts)
    period = world.recorder.state.spec.settings.fence_check if routine else 0
    if period > LIVED_IN_FULL:
        world.wait(period)
        period = 0
    world.run_until(lambda: not any(map(misjudged, hosts)), period + 2 * LAST_RETRY, tick=1)


# Resources


@step("crash RESOURCE [on HOST]")
def crash(world: World, resource: str, host: str | None = None) -> None:
    _end(world, resource, "crashed", host)


@step("guest-shutdown RESOURCE")
def guest_shutdown(world: World, resource: str) -> None:
    _end(world, resource, "guest-shutdown")


@step("destroy-by-hand RESOURCE [on HOST]")
def destroy_by_hand(world: World, resource: str, host: str | None = None) -> None:
    _end(world, resource, "vanished", host)


def _end(world: World, resource: str, cause: Cause, only: str | None = None) -> None:
    for host in world.site.running(resource):
        if only in (None, host.name):
            host.lose(host.guests[resource], cause)


@step("start-by-hand RESOURCE on HOST")
def start_by_hand(world: World, resource: str, host: str) -> None:
    """From the host's own definition, or else from the XML that was applied."""
    machine, spec = world.site.hosts.get(host), world.recorder.state.spec.resources.get(resource)
    if not (spec and machine and machine.powered) or resource in machine.guests:
        return
    spec = with_xml(world.recorder.state.definitions, spec)
    xml = identified(spec)
    if machine.gate_refuses(uuid := uuid_in(xml)):
        world.recorder.saw(f"the start gate of {host} refuses {resource}")
        return
    gated = uuid in machine.ledger.protection.uuids and not machine.gate_open
    if uuid:
        xml = machine.domains.get(uuid, Domain()).persistent or xml
        if gated and (newer := world.site.newer_image(xml)):
            world.recorder.saw(f"the start gate of {host} refuses {resource} without {newer}")
            return
        machine.domains.setdefault(uuid, Domain()).live = xml
    stray = bool(world.site.running(resource)) and not gated
    guest = Guest(resource, spec, by_hand=True, stray=stray, uuid=uuid)
    machine.admit(guest)
    machine.tell_agent(guest)


@step("move-by-hand RESOURCE to HOST")
def move_by_hand(world: World, resource: str, host: str) -> None:
    to = world.site.hosts.get(host)
    for source in world.site.running(resource)[:1]:
        if to and to is not source and not source.jobs.get(resource):
            move = Migration(source.guests[resource], source, to, lambda _: None, by_hand=True)
            move.begin(world.timing.takes("copy"))


@step("fail RESOURCE OP [TIMES] [on HOST]")
def fail(world: World, resource: str, op: Op, times: float = 1, host: str | None = None) -> None:
    world.site.troubles.append(Trouble(resource, op, host, times))


def await_monitors(world: World, resource: str, op: Op, times: float = 1, **_: object) -> None:
    """Time runs until the monitors have failed, or until no more of them is going to run."""
    spec = world.recorder.state.spec.resources.get(resource)
    if op != "monitor" or spec is None:
        return

    def over() -> bool:
        hosts = world.site.running(resource)
        doomed = any(world.monitor_will_fail(resource, host) for host in hosts)
        watched = world.clock.now - world.recorder.changed_at <= spec.monitor_interval + 1
        return not (doomed and watched) and world.is_settled()

    if math.isinf(times):
        world.clock.run(spec.monitor_interval if spec.monitor_interval > PATIENCE else 0)
    else:
        world.run_until(over, min(times * (spec.monitor_interval + PATIENCE), 7 * 86400))


@step("slow RESOURCE OP DURATION [on HOST]")
def slow(world: World, resource: str, op: Op, duration: float, host: str | None = None) -> None:
    world.site.troubles.append(Trouble(resource, op, host, seconds=duration))


@step("mend RESOURCE")
def mend(world: World, resource: str) -> None:
    world.site.troubles[:] = [each for each in world.site.troubles if each.resource != resource]


@step("post-failure RESOURCE on HOST")
def post_failure(world: World, resource: str, host: str) -> None:
    world.post(ReportFailure(host=host, resource=resource, message="posted by a monitor"))


# Reberth itself


@step("kill-controller")
def kill_controller(world: World) -> None:
    for controller in world.controllers:
        controller.kill()


@step("stop-controller")
def stop_controller(world: World) -> None:
    for controller in world.controllers:
        if controller.alive:
            controller.stop()


@step("start-controller")
def start_controller(world: World) -> None:
    world.start_controller()


@step("restart-controller")
def restart_controller(world: World) -> None:
    stop_controller(world)
    world.start_controller()


@step("pause-controller DURATION")
def pause_controller(world: World, duration: float) -> None:
    for controller in world.controllers:
        if controller.engine:
            controller.paused = True
            world.clock.after(duration, controller.resume)
    world.clock.after(duration, lambda: world.recorder.saw("the controller runs again"))


@step("set-clock DURATION ahead")
def set_clock(world: World, duration: float) -> None:
    for process in world.controllers:
        process.skew = duration


@step("kill-workers")
def kill_workers(world: World) -> None:
    for worker in world.workers:
        worker.kill()


@step("pause-workers")
def pause_workers(world: World) -> None:
    for worker in world.workers:
        worker.paused = True


@step("start-workers")
def start_workers(world: World) -> None:
    for worker in world.workers:
        worker.revive()


@step("stop-redis")
def stop_redis(world: World) -> None:
    world.server.stop()


@step("start-redis")
def start_redis(world: World) -> None:
    if not world.server.up:
        world.server.start()


@step("restart-redis")
def restart_redis(world: World) -> None:
    world.server.start()


@step("freeze-redis DURATION")
def freeze_redis(world: World, duration: float) -> None:
    world.server.stop()
    world.clock.after(duration, lambda: world.server.start(restarted=False))
    world.clock.after(duration, lambda: world.recorder.saw("Redis answers again"))


@step("stall-replica")
def stall_replica(world: World) -> None:
    world.server.stall_replica()


@step("fail-over-redis")
def fail_over_redis(world: World) -> None:
    world.server.fail_over()
