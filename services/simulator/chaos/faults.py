"""Each kind of fault that a storm can draw."""

from functools import partial
from random import Random
from typing import get_args

from msgspec.structs import replace

from reberth.events.commands import Apply, ConfirmOff, Migrate, Remove
from reberth.events.spec import Device, FenceLevel, Op, PoolSpec
from reberth.services.projector.definitions import with_xml
from reberth.services.simulator.chaos import load, operator
from reberth.services.simulator.chaos.injector import Fault, Injector
from reberth.services.simulator.scenarios import (
    fault_steps,
    health_steps,
    storage_steps,
    virsh_steps,
)
from reberth.services.simulator.world import storage
from reberth.services.simulator.world.clock import Effect
from reberth.services.simulator.world.hosts import Host, Trouble

# Hosts


def power_cut(injector: Injector, host: Host) -> None:
    host.power_off()
    injector.power_on_later(host)


def fast_reboot(injector: Injector, host: Host) -> None:
    host.power_off()
    injector.power_on(host)


def clean_shutdown(injector: Injector, host: Host) -> None:
    injector.world.recorder.saw(f"FAULT: {host.name} is shut down")
    fault_steps.shut_down(injector.world, host)


def partition(injector: Injector, host: Host) -> None:
    host.sends, host.receives = injector.dice.choice(((False, False), (False, True), (True, False)))
    fault = f"{host.name} sends: {host.sends}, receives: {host.receives}"
    injector.until_cured(fault, partial(fault_steps.rejoin, injector.world, host))


def switch_failure(injector: Injector, host: Host) -> None:
    hosts, seconds = list(injector.world.site.hosts.values()), injector.duration()
    for each in injector.dice.sample(hosts, injector.dice.randint(2, len(hosts))):
        fault_steps.isolate(injector.world, each)
        cure = partial(fault_steps.rejoin, injector.world, each)
        injector.until_cured(f"{each.name} is behind a dead switch", cure, seconds)


def cut_off_wholly(injector: Injector, host: Host) -> None:
    """From Redis and from storage: one host, some, or all. Each comes back in its own time."""
    world, hosts = injector.world, list(injector.world.site.hosts.values())
    some = injector.dice.sample(hosts, injector.dice.randint(1, len(hosts)))
    seconds = injector.duration() + injector.dice.choice((0, 30, 60))
    for each in injector.dice.choice(([host], some, hosts)):
        fault_steps.isolate(world, each)
        cure = partial(fault_steps.rejoin, world, each)
        injector.until_cured(f"{each.name} is cut off", cure, seconds + injector.dice.uniform(0, 5))
        _cut_storage(injector, each, seconds + injector.dice.uniform(0, 5))


def storage_cut(injector: Injector, host: Host) -> None:
    seconds = injector.duration() + injector.dice.choice((0, 30))
    for each in injector.dice.choice(([host], list(injector.world.site.hosts.values()))):
        _cut_storage(injector, each, seconds)


def _cut_storage(injector: Injector, host: Host, seconds: float) -> None:
    storage_steps.cut_storage(injector.world, host)
    injector.until_cured(f"{host.name} has no storage", partial(storage.mend, host), seconds)


def uplinks_cut(injector: Injector, host: Host) -> None:
    """On one host, some or all. Each comes back in its own time."""
    world, hosts = injector.world, list(injector.world.site.hosts.values())
    some = injector.dice.sample(hosts, injector.dice.randint(1, len(hosts)))
    seconds = injector.duration() + injector.dice.choice((0, 30))
    for each in injector.dice.choice(([host], [host], some, hosts)):
        health_steps.cut_uplink(world, each)
        cure = partial(health_steps.mend_uplink, world, each)
        injector.until_cured(
            f"{each.name} has no uplink", cure, seconds + injector.dice.uniform(0, 5)
        )


def boots_on_a_clone(injector: Injector, host: Host) -> None:
    storage.clone(host)
    fast_reboot(injector, host)
    cure = partial(storage_steps.mend_storage, injector.world, host)
    injector.until_cured(f"{host.name} has a clone of the storage", cure, 3 * injector.duration())


def path_cannot_be_cut(injector: Injector, host: Host) -> None:
    host.can_cut_path &= host.path_cut


def kernel_hangs(injector: Injector, host: Host) -> None:
    def reset_by_hand() -> None:
        if host.hung:
            fast_reboot(injector, host)

    storage_steps.hang(injector.world, host)
    injector.until_cured(f"{host.name} hangs", reset_by_hand, 3 * injector.duration())


def blips(injector: Injector, host: Host) -> None:
    """Its network drops again and again, each time for less than the host timeout."""
    timeout = injector.world.recorder.state.spec.settings.host_timeout
    seconds = injector.dice.uniform(0.2, 0.7) * timeout

    def blip() -> None:
        fault_steps.isolate(injector.world, host)
        cure = partial(fault_steps.rejoin, injector.world, host)
        injector.until_cured(f"the network of {host.name} drops", cure, seconds)

    injector.again_and_again(blip, seconds + injector.dice.uniform(2, 10))


def fence_trouble(injector: Injector, host: Host) -> None:
    devices = injector.world.devices[host.name]
    devices.broken = injector.dice.choice(({1}, {1, 2}, set(), set()))
    devices.lying = not devices.broken and injector.dice.random() < 0.5
    devices.slowness = injector.dice.choice((None, injector.duration()))
    ways = f"broken {sorted(devices.broken)}, lying {devices.lying}, slow {devices.slowness}"
    injector.until_cured(
        f"the devices of {host.name}: {ways}", devices.mend, 3 * injector.duration()
    )


def misread_fence(injector: Injector, host: Host) -> None:
    """A level is declared anew, wrongly. No pool can see through a trusted device at once."""
    world, pool = injector.world, injector.world.recorder.state.spec
    spec, devices = pool.hosts.get(host.name), world.devices[host.name]
    if spec is None or not spec.has_power_control:
        return
    chosen = injector.dice.choice([level for level in spec.fence if level.devices])
    typo = {"ip": f"{host.name}-typo-{injector.count}"}
    wrong = FenceLevel(tuple(Device(d.agent, d.params | typo) for d in chosen.devices))
    devices.misreading += wrong.devices
    spec = replace(spec, fence=tuple(wrong if each is chosen else each for each in spec.fence))
    world.post(Apply(pool=PoolSpec(pool.settings, hosts={host.name: spec}), force=True))
    injector.until_cured(f"misread-fence {host.name}", devices.mend, 3 * injector.duration())


def libvirt_down(injector: Injector, host: Host) -> None:
    fault_steps.break_libvirt(injector.world, host)
    cure = partial(fault_steps.mend_libvirt, injector.world, host)
    injector.until_cured(f"libvirt is down on {host.name}", cure)


def disk_full(injector: Injector, host: Host) -> None:
    host.disk_full = True
    cure = partial(fault_steps.free_disk, injector.world, host)
    injector.until_cured(f"the disk of {host.name} is full", cure)


def agent_down(injector: Injector, host: Host) -> None:
    end = injector.dice.choice((fault_steps.kill_agent, fault_steps.stop_agent))
    end(injector.world, host)
    injector.until_cured(f"{end.__name__} {host.name}", partial(injector.world.start_agent, host))


def agent_restart(injector: Injector, host: Host) -> None:
    if host.agent:
        injector.world.recorder.saw(f"FAULT: the agent of {host.name} restarts")
        fault_steps.restart_agent(injector.world, host)


def agent_pause(injector: Injector, host: Host) -> None:
    if host.agent:
        agent = injector.world.agents[host.name]
        agent.paused = True
        injector.until_cured(f"the agent of {host.name} is paused", agent.resume)


# Resources


def guest_ends(injector: Injector, host: Host) -> None:
    ends = (fault_steps.crash, fault_steps.guest_shutdown, fault_steps.destroy_by_hand)
    injector.troubled.add(name := injector.resource_on(host))
    injector.dice.choices(ends, (3, 1, 1))[0](injector.world, name)


def load_changes(injector: Injector, host: Host) -> None:
    if injector.world.site.demand:
        load.draw_demand(injector.world, injector.dice, injector.resource_on(host))


def guest_hangs(injector: Injector, host: Host) -> None:
    injector.troubled.add(name := injector.resource_on(host))
    health_steps.hang_guest(injector.world, name)


def op_fails(injector: Injector, host: Host) -> None:
    op, where = injector.dice.choice(get_args(Op)), injector.dice.choice((host.name, None))
    trouble = Trouble(injector.resource_on(host), op, where, injector.dice.randint(1, 3))
    injector.world.recorder.saw(f"FAULT: {trouble}")
    injector.world.site.troubles.append(trouble)
    injector.troubled.add(trouble.resource)


def storage_outage(injector: Injector, host: Host) -> None:
    """On every host, monitors fail and nothing stops or starts."""
    troubles = injector.world.site.troubles
    ops: tuple[Op, ...] = ("monitor", "stop", "start")
    outage = [Trouble(name, op, None) for name in injector.resources for op in ops]
    troubles += outage
    injector.troubled.update(injector.resources)

    def cure() -> None:
        troubles[:] = [each for each in troubles if not any(each is own for own in outage)]

    injector.until_cured("the storage is away", cure, injector.dice.choice((10.0, 60.0, 400.0)))


def moved_by_hand(injector: Injector, host: Host) -> None:
    """By somebody who looks first, and leaves alone what the pool is busy with."""
    world, name = injector.world, injector.resource_on(host)
    to = injector.dice.choice(list(world.site.hosts.values()))
    if operator.may_move_by_hand(world, name, host, to):
        world.recorder.saw(f"FAULT: {name} is moved by hand to {to.name}")
        fault_steps.move_by_hand(world, name, to.name)


def changed_by_hand(injector: Injector, host: Host) -> None:
    world, name, serial = injector.world, injector.resource_on(host), injector.count
    changes: list[Effect] = [
        partial(virsh_steps.snapshot, world, name),
        partial(virsh_steps.edit, world, name, f"edit {serial}"),
        partial(virsh_steps.attach_disk, world, name, f"vd{serial}"),
        partial(virsh_steps.rename_domain, world, name, f"renamed{serial}"),
    ]
    if operator.may_change_by_hand(world, name):
        injector.dice.choice(changes)()


def started_by_hand(injector: Injector, host: Host) -> None:
    """By somebody who does not look first, where the gate has to stop them."""
    name = injector.dice.choice(injector.resources)
    if operator.may_start_by_hand(injector.world, name, host):
        injector.world.recorder.saw(f"FAULT: {name} is started by hand on {host.name}")
        fault_steps.start_by_hand(injector.world, name, host.name)


def datastore_full(injector: Injector, host: Host) -> None:
    world, name = injector.world, injector.resource_on(host)
    if any(each.guests[name].uuid and not each.jobs.get(name) for each in world.site.running(name)):
        virsh_steps.fill_datastore(world, name)
        injector.until_cured(
            f"the datastore of {name} is full", partial(virsh_steps.free_datastore, world, name)
        )


# Reberth itself


def controller_killed(injector: Injector, host: Host) -> None:
    process = injector.dice.choice(injector.world.controllers)
    if process.alive:
        process.kill()
        injector.until_cured(f"{process.name} is killed", injector.world.start_controller)


def controller_paused(injector: Injector, host: Host) -> None:
    process = injector.dice.choice(injector.world.controllers)
    process.paused = True
    injector.until_cured(f"{process.name} is paused", process.resume)


def controller_cut_off(injector: Injector, host: Host) -> None:
    process = injector.dice.choice(injector.world.controllers)
    process.store.connected = False
    cure = partial(setattr, process.store, "connected", True)
    injector.until_cured(f"{process.name} is cut off", cure)


def write_fails(injector: Injector, host: Host) -> None:
    """The controller's next write is lost, late or unconfirmed, or it stalls or dies there."""
    injector.storm.fail_next_write()
    injector.until_cured(
        "a controller's next write goes wrong", partial(injector.keep_controllers, 2)
    )


def clock_jump(injector: Injector, host: Host) -> None:
    process = injector.dice.choice(injector.world.controllers)
    process.skew = injector.dice.choice((-86400, -60, 60, 3600, 365 * 86400))
    cure = partial(setattr, process, "skew", 0.0)
    injector.until_cured(f"{process.name}'s clock is off by {process.skew} s", cure)


def worker_trouble(injector: Injector, host: Host) -> None:
    way = injector.dice.choice(("killed", "paused", "paused", "cut off"))
    workers = injector.world.workers
    for worker in injector.dice.sample(workers, injector.dice.randint(1, len(workers))):
        if way == "killed":
            worker.kill()
        worker.paused |= way == "paused"
        worker.connected &= way != "cut off"
        injector.until_cured(f"{worker.name} is {way}", worker.revive)


def redis_down(injector: Injector, host: Host) -> None:
    server, restarted = injector.world.server, injector.dice.random() < 0.7
    server.stop()
    fault = "Redis restarts" if restarted else "Redis is frozen"
    injector.until_cured(fault, partial(server.start, restarted))


def redis_stalls(injector: Injector, host: Host) -> None:
    server, seconds = injector.world.server, injector.dice.uniform(1, 5)

    def stall() -> None:
        if server.up:
            server.stop()
            injector.until_cured("Redis stalls", partial(server.start, False), seconds)

    injector.again_and_again(stall, injector.dice.uniform(8, 25))


def redis_fails_over(injector: Injector, host: Host) -> None:
    server = injector.world.server
    server.stall_replica()

    def promote() -> None:
        server.stop()
        injector.until_cured("Redis fails over", server.fail_over, injector.dice.uniform(0.1, 4))

    injector.until_cured("the replica lags", promote)


# Operators


def migrate(injector: Injector, host: Host) -> None:
    injector.world.post(
        Migrate(resource=injector.resource_on(host), force=True, allow_restart=True)
    )


def remove_and_apply(injector: Injector, host: Host) -> None:
    """The resource runs on unmanaged, and must be found again rather than started."""
    world, name = injector.world, injector.resource_on(host)
    state = world.recorder.state
    if name in state.resources:
        spec = with_xml(state.definitions, state.spec.resources[name])
        world.post(Remove(resources=(name,), force=True))
        again = Apply(pool=PoolSpec(state.spec.settings, resources={name: spec}))
        injector.until_cured(f"{name} is removed", lambda: world.post(again))


def command(injector: Injector, host: Host) -> None:
    world = injector.world
    if not host.powered and injector.dice.random() < 0.3:
        injector.confirmed_off.append(host)
        world.post(ConfirmOff(host=host.name))
    else:
        world.post(operator.random_command(world, injector.dice, host.name, injector.resources))


_FAULTS: list[Fault] = [
    *[power_cut, partition, migrate] * 2,
    remove_and_apply,
    fast_reboot,
    clean_shutdown,
    switch_failure,
    fence_trouble,
    misread_fence,
    libvirt_down,
    disk_full,
    agent_down,
    agent_restart,
    agent_pause,
    guest_ends,
    op_fails,
    moved_by_hand,
    *[changed_by_hand, started_by_hand] * 2,
    datastore_full,
    controller_killed,
    controller_paused,
    controller_cut_off,
    write_fails,
    clock_jump,
    worker_trouble,
    redis_down,
    redis_stalls,
    blips,
    *[cut_off_wholly] * 2,
    storage_cut,
    uplinks_cut,
    guest_hangs,
    load_changes,
    boots_on_a_clone,
    path_cannot_be_cut,
    kernel_hangs,
    storage_outage,
    redis_fails_over,
]


def draw(dice: Random) -> list[Fault]:
    """The kinds of fault in one seed's storm."""
    share = dice.choice((0.2, 0.5, 0.8))
    drawn = [fault for fault in _FAULTS if dice.random() < share]
    return drawn + [command] * (1 + len(drawn) // dice.choice((2, 6)))
