"""Inject random faults and end them later. Many come just after an order, verdict or claim."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import get_args

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.commands import Apply, ConfirmOff, Migrate, Remove
from reberth.events.spec import Device, FenceLevel, Op, PoolSpec
from reberth.services.projector.definitions import with_xml
from reberth.services.simulator.chaos import load, operator
from reberth.services.simulator.chaos.storm import Storm
from reberth.services.simulator.scenarios import (
    fault_steps,
    health_steps,
    storage_steps,
    virsh_steps,
)
from reberth.services.simulator.world import storage
from reberth.services.simulator.world.clock import Effect
from reberth.services.simulator.world.hosts import Host, Trouble
from reberth.services.simulator.world.simulation import World

_CRITICAL_EVENTS = (
    facts.Ordered,
    facts.HostLost,
    facts.FenceOrdered,
    facts.FenceClaimed,
    facts.HostFenced,
    facts.HistoryDoubted,
)


class Faults:
    def __init__(
        self, world: World, storm: Storm, dice: Random, kinds: Sequence["Fault"] = ()
    ) -> None:
        """Unless `kinds` is given, each seed draws its own."""
        self.count = 0
        self.troubled: set[str] = set()  # The resources that have been given cause to fail.
        self._world, self._storm, self._dice = world, storm, dice
        share = dice.choice((0.2, 0.5, 0.8))
        drawn = [fault for fault in _FAULTS if dice.random() < share]
        self._kinds = kinds or drawn + [Faults.command] * (1 + len(drawn) // dice.choice((2, 6)))
        self._gap = dice.choice((2.0, 4.0, 8.0))
        self._critical_rate = dice.choice((0.1, 0.25, 0.5))
        self._resources: list[str] = []
        self._cures: list[Effect] = []
        self._confirmed_off: list[Host] = []  # Confirmed off, so nobody switches them on.

    def begin(self, stretch: float = 1.0) -> None:
        """A longer storm has as many faults, further apart."""
        self._gap *= stretch
        self._storm.active = True
        self._resources = list(self._world.recorder.state.resources)
        self._strike_again()

    def end(self) -> None:
        """Everything is mended, except that a host which has no power may stay so."""
        self._storm.active = False
        self._world.recorder.saw("faults stop")
        world = self._world
        while self._cures:
            self._cure(self._cures[0])
        world.site.troubles.clear()
        world.site.demand.clear()
        self._keep_controllers(1)
        for host in world.site.hosts.values():
            if self._dice.random() < 0.6:
                self._power_on(host)

    def saw(self, event: facts.Event) -> None:
        if isinstance(event, facts.HostFenced) and self._dice.random() < 0.7:
            self._power_on_later(self._world.site.hosts[event.host])
        if (
            self._storm.active
            and isinstance(event, _CRITICAL_EVENTS)
            and self._dice.random() < self._critical_rate
        ):
            names = [getattr(event, end, None) for end in ("host", "peer")]
            hosts = [self._world.site.hosts[name] for name in names if name]
            delay = self._dice.choice((0.0, 0.02, 1.0, 8.0)) * self._dice.random()
            self._world.clock.after(delay, partial(self._strike, hosts))

    def _strike_again(self) -> None:
        if self._storm.active:
            self._keep_controllers(self._dice.choice((0, 1)))  # The last may have died in a write.
            self._strike([])
            self._world.clock.after(self._dice.expovariate(1 / self._gap), self._strike_again)

    def _strike(self, hosts: list[Host]) -> None:
        if self._storm.active:
            self.count += 1
            host = self._dice.choice(hosts or list(self._world.site.hosts.values()))
            self._dice.choice(self._kinds)(self, host)

    def _duration(self) -> float:
        """Around each timeout that matters: the lease, the host timeout and the grace."""
        return self._dice.uniform(0.1, self._dice.choice((2.0, 8.0, 20.0, 50.0)))

    def _until_cured(self, fault: str, cure: Effect, seconds: float | None = None) -> None:
        seconds = seconds or self._duration()
        self._world.recorder.saw(f"FAULT for {seconds:.1f} s: {fault}")

        self._cures.append(cure := partial(cure))  # An object of its own, to be found again.
        self._world.clock.after(seconds, partial(self._cure, cure), routine=True)

    def _cure(self, cure: Effect) -> None:
        if cure in self._cures:
            self._cures.remove(cure)
            cure()

    def _power_on(self, host: Host) -> None:
        if host not in self._confirmed_off:
            fault_steps.power_on(self._world, host)

    def _power_on_later(self, host: Host) -> None:
        def during_storm() -> None:
            if self._storm.active:
                self._power_on(host)

        self._world.clock.after(self._duration(), during_storm, routine=True)

    def _keep_controllers(self, least: int) -> None:
        if sum(process.alive for process in self._world.controllers) < least:
            self._world.start_controller()

    def _resource_on(self, host: Host) -> str:
        return self._dice.choice(list(host.guests) or self._resources)

    # Hosts

    def power_cut(self, host: Host) -> None:
        host.power_off()
        self._power_on_later(host)

    def fast_reboot(self, host: Host) -> None:
        host.power_off()
        self._power_on(host)

    def clean_shutdown(self, host: Host) -> None:
        self._world.recorder.saw(f"FAULT: {host.name} is shut down")
        fault_steps.shut_down(self._world, host)

    def partition(self, host: Host) -> None:
        host.sends, host.receives = self._dice.choice(
            ((False, False), (False, True), (True, False))
        )
        fault = f"{host.name} sends: {host.sends}, receives: {host.receives}"
        self._until_cured(fault, partial(fault_steps.rejoin, self._world, host))

    def switch_failure(self, host: Host) -> None:
        hosts, seconds = list(self._world.site.hosts.values()), self._duration()
        for each in self._dice.sample(hosts, self._dice.randint(2, len(hosts))):
            fault_steps.isolate(self._world, each)
            cure = partial(fault_steps.rejoin, self._world, each)
            self._until_cured(f"{each.name} is behind a dead switch", cure, seconds)

    def cut_off_wholly(self, host: Host) -> None:
        """From Redis and from storage: one host, some, or all. Each comes back in its own time."""
        world, hosts = self._world, list(self._world.site.hosts.values())
        some = self._dice.sample(hosts, self._dice.randint(1, len(hosts)))
        seconds = self._duration() + self._dice.choice((0, 30, 60))
        for each in self._dice.choice(([host], some, hosts)):
            fault_steps.isolate(world, each)
            cure = partial(fault_steps.rejoin, world, each)
            self._until_cured(f"{each.name} is cut off", cure, seconds + self._dice.uniform(0, 5))
            self._cut_storage(each, seconds + self._dice.uniform(0, 5))

    def storage_cut(self, host: Host) -> None:
        seconds = self._duration() + self._dice.choice((0, 30))
        for each in self._dice.choice(([host], list(self._world.site.hosts.values()))):
            self._cut_storage(each, seconds)

    def _cut_storage(self, host: Host, seconds: float) -> None:
        storage_steps.cut_storage(self._world, host)
        self._until_cured(f"{host.name} has no storage", partial(storage.mend, host), seconds)

    def uplinks_cut(self, host: Host) -> None:
        """On one host, some or all. Each comes back in its own time."""
        world, hosts = self._world, list(self._world.site.hosts.values())
        some = self._dice.sample(hosts, self._dice.randint(1, len(hosts)))
        seconds = self._duration() + self._dice.choice((0, 30))
        for each in self._dice.choice(([host], [host], some, hosts)):
            health_steps.cut_uplink(world, each)
            cure = partial(health_steps.mend_uplink, world, each)
            self._until_cured(
                f"{each.name} has no uplink", cure, seconds + self._dice.uniform(0, 5)
            )

    def boots_on_a_clone(self, host: Host) -> None:
        storage.clone(host)
        self.fast_reboot(host)
        cure = partial(storage_steps.mend_storage, self._world, host)
        self._until_cured(f"{host.name} has a clone of the storage", cure, 3 * self._duration())

    def path_cannot_be_cut(self, host: Host) -> None:
        host.can_cut_path &= host.path_cut

    def kernel_hangs(self, host: Host) -> None:
        def reset_by_hand() -> None:
            if host.hung:
                self.fast_reboot(host)

        storage_steps.hang(self._world, host)
        self._until_cured(f"{host.name} hangs", reset_by_hand, 3 * self._duration())

    def blips(self, host: Host) -> None:
        """Its network drops again and again, each time for less than the host timeout."""
        timeout = self._world.recorder.state.spec.settings.host_timeout
        seconds = self._dice.uniform(0.2, 0.7) * timeout

        def blip() -> None:
            fault_steps.isolate(self._world, host)
            cure = partial(fault_steps.rejoin, self._world, host)
            self._until_cured(f"the network of {host.name} drops", cure, seconds)

        self._again_and_again(blip, seconds + self._dice.uniform(2, 10))

    def _again_and_again(self, fault: Effect, every: float, times: int = 4) -> None:
        if self._storm.active and times:
            fault()
            again = partial(self._again_and_again, fault, every, times - 1)
            self._world.clock.after(every, again, routine=True)

    def fence_trouble(self, host: Host) -> None:
        devices = self._world.devices[host.name]
        devices.broken = self._dice.choice(({1}, {1, 2}, set(), set()))
        devices.lying = not devices.broken and self._dice.random() < 0.5
        devices.slowness = self._dice.choice((None, self._duration()))
        ways = f"broken {sorted(devices.broken)}, lying {devices.lying}, slow {devices.slowness}"
        self._until_cured(f"the devices of {host.name}: {ways}", devices.mend, 3 * self._duration())

    def misread_fence(self, host: Host) -> None:
        """A level is declared anew, wrongly. No pool can see through a trusted device at once."""
        world, pool = self._world, self._world.recorder.state.spec
        spec, devices = pool.hosts.get(host.name), world.devices[host.name]
        if spec is None or not spec.has_power_control:
            return
        chosen = self._dice.choice([level for level in spec.fence if level.devices])
        typo = {"ip": f"{host.name}-typo-{self.count}"}
        wrong = FenceLevel(tuple(Device(d.agent, d.params | typo) for d in chosen.devices))
        devices.misreading += wrong.devices
        spec = replace(spec, fence=tuple(wrong if each is chosen else each for each in spec.fence))
        world.post(Apply(pool=PoolSpec(pool.settings, hosts={host.name: spec}), force=True))
        self._until_cured(f"misread-fence {host.name}", devices.mend, 3 * self._duration())

    def libvirt_down(self, host: Host) -> None:
        fault_steps.break_libvirt(self._world, host)
        cure = partial(fault_steps.mend_libvirt, self._world, host)
        self._until_cured(f"libvirt is down on {host.name}", cure)

    def disk_full(self, host: Host) -> None:
        host.disk_full = True
        cure = partial(fault_steps.free_disk, self._world, host)
        self._until_cured(f"the disk of {host.name} is full", cure)

    def agent_down(self, host: Host) -> None:
        end = self._dice.choice((fault_steps.kill_agent, fault_steps.stop_agent))
        end(self._world, host)
        self._until_cured(f"{end.__name__} {host.name}", partial(self._world.start_agent, host))

    def agent_restart(self, host: Host) -> None:
        if host.agent:
            self._world.recorder.saw(f"FAULT: the agent of {host.name} restarts")
            fault_steps.restart_agent(self._world, host)

    def agent_pause(self, host: Host) -> None:
        if host.agent:
            agent = self._world.agents[host.name]
            agent.paused = True
            self._until_cured(f"the agent of {host.name} is paused", agent.resume)

    # Resources

    def guest_ends(self, host: Host) -> None:
        ends = (fault_steps.crash, fault_steps.guest_shutdown, fault_steps.destroy_by_hand)
        self.troubled.add(name := self._resource_on(host))
        self._dice.choices(ends, (3, 1, 1))[0](self._world, name)

    def load_changes(self, host: Host) -> None:
        if self._world.site.demand:
            load.draw_demand(self._world, self._dice, self._resource_on(host))

    def guest_hangs(self, host: Host) -> None:
        self.troubled.add(name := self._resource_on(host))
        health_steps.hang_guest(self._world, name)

    def op_fails(self, host: Host) -> None:
        op, where = self._dice.choice(get_args(Op)), self._dice.choice((host.name, None))
        trouble = Trouble(self._resource_on(host), op, where, self._dice.randint(1, 3))
        self._world.recorder.saw(f"FAULT: {trouble}")
        self._world.site.troubles.append(trouble)
        self.troubled.add(trouble.resource)

    def storage_outage(self, host: Host) -> None:
        """On every host, monitors fail and nothing stops or starts."""
        troubles = self._world.site.troubles
        ops: tuple[Op, ...] = ("monitor", "stop", "start")
        outage = [Trouble(name, op, None) for name in self._resources for op in ops]
        troubles += outage
        self.troubled.update(self._resources)

        def cure() -> None:
            troubles[:] = [each for each in troubles if not any(each is own for own in outage)]

        self._until_cured("the storage is away", cure, self._dice.choice((10.0, 60.0, 400.0)))

    def moved_by_hand(self, host: Host) -> None:
        """By somebody who looks first, and leaves alone what the pool is busy with."""
        world, name = self._world, self._resource_on(host)
        to = self._dice.choice(list(world.site.hosts.values()))
        if operator.may_move_by_hand(world, name, host, to):
            world.recorder.saw(f"FAULT: {name} is moved by hand to {to.name}")
            fault_steps.move_by_hand(world, name, to.name)

    def changed_by_hand(self, host: Host) -> None:
        world, name, serial = self._world, self._resource_on(host), self.count
        changes: list[Effect] = [
            partial(virsh_steps.snapshot, world, name),
            partial(virsh_steps.edit, world, name, f"edit {serial}"),
            partial(virsh_steps.attach_disk, world, name, f"vd{serial}"),
            partial(virsh_steps.rename_domain, world, name, f"renamed{serial}"),
        ]
        if operator.may_change_by_hand(world, name):
            self._dice.choice(changes)()

    def started_by_hand(self, host: Host) -> None:
        """By somebody who does not look first, where the gate has to stop them."""
        name = self._dice.choice(self._resources)
        if operator.may_start_by_hand(self._world, name, host):
            self._world.recorder.saw(f"FAULT: {name} is started by hand on {host.name}")
            fault_steps.start_by_hand(self._world, name, host.name)

    def datastore_full(self, host: Host) -> None:
        world, name = self._world, self._resource_on(host)
        if any(
            each.guests[name].uuid and not each.jobs.get(name) for each in world.site.running(name)
        ):
            virsh_steps.fill_datastore(world, name)
            self._until_cured(
                f"the datastore of {name} is full", partial(virsh_steps.free_datastore, world, name)
            )

    # Reberth itself

    def controller_killed(self, host: Host) -> None:
        process = self._dice.choice(self._world.controllers)
        if process.alive:
            process.kill()
            self._until_cured(f"{process.name} is killed", self._world.start_controller)

    def controller_paused(self, host: Host) -> None:
        process = self._dice.choice(self._world.controllers)
        process.paused = True
        self._until_cured(f"{process.name} is paused", process.resume)

    def controller_cut_off(self, host: Host) -> None:
        process = self._dice.choice(self._world.controllers)
        process.store.connected = False
        cure = partial(setattr, process.store, "connected", True)
        self._until_cured(f"{process.name} is cut off", cure)

    def write_fails(self, host: Host) -> None:
        """The controller's next write is lost, late or unconfirmed, or it stalls or dies there."""
        self._storm.fail_next_write()
        self._until_cured(
            "a controller's next write goes wrong", partial(self._keep_controllers, 2)
        )

    def clock_jump(self, host: Host) -> None:
        process = self._dice.choice(self._world.controllers)
        process.skew = self._dice.choice((-86400, -60, 60, 3600, 365 * 86400))
        cure = partial(setattr, process, "skew", 0.0)
        self._until_cured(f"{process.name}'s clock is off by {process.skew} s", cure)

    def worker_trouble(self, host: Host) -> None:
        way = self._dice.choice(("killed", "paused", "paused", "cut off"))
        workers = self._world.workers
        for worker in self._dice.sample(workers, self._dice.randint(1, len(workers))):
            if way == "killed":
                worker.kill()
            worker.paused |= way == "paused"
            worker.connected &= way != "cut off"
            self._until_cured(f"{worker.name} is {way}", worker.revive)

    def redis_down(self, host: Host) -> None:
        server, restarted = self._world.server, self._dice.random() < 0.7
        server.stop()
        fault = "Redis restarts" if restarted else "Redis is frozen"
        self._until_cured(fault, partial(server.start, restarted))

    def redis_stalls(self, host: Host) -> None:
        server, seconds = self._world.server, self._dice.uniform(1, 5)

        def stall() -> None:
            if server.up:
                server.stop()
                self._until_cured("Redis stalls", partial(server.start, False), seconds)

        self._again_and_again(stall, self._dice.uniform(8, 25))

    def redis_fails_over(self, host: Host) -> None:
        server = self._world.server
        server.stall_replica()

        def promote() -> None:
            server.stop()
            self._until_cured("Redis fails over", server.fail_over, self._dice.uniform(0.1, 4))

        self._until_cured("the replica lags", promote)

    # Operators

    def migrate(self, host: Host) -> None:
        self._world.post(Migrate(resource=self._resource_on(host), force=True, allow_restart=True))

    def remove_and_apply(self, host: Host) -> None:
        """The resource runs on unmanaged, and must be found again rather than started."""
        world, name = self._world, self._resource_on(host)
        state = world.recorder.state
        if name in state.resources:
            spec = with_xml(state.definitions, state.spec.resources[name])
            world.post(Remove(resources=(name,), force=True))
            again = Apply(pool=PoolSpec(state.spec.settings, resources={name: spec}))
            self._until_cured(f"{name} is removed", lambda: world.post(again))

    def command(self, host: Host) -> None:
        world = self._world
        if not host.powered and self._dice.random() < 0.3:
            self._confirmed_off.append(host)
            world.post(ConfirmOff(host=host.name))
        else:
            world.post(operator.random_command(world, self._dice, host.name, self._resources))


Fault = Callable[[Faults, Host], None]

_FAULTS: list[Fault] = [
    *[Faults.power_cut, Faults.partition, Faults.migrate] * 2,
    Faults.remove_and_apply,
    Faults.fast_reboot,
    Faults.clean_shutdown,
    Faults.switch_failure,
    Faults.fence_trouble,
    Faults.misread_fence,
    Faults.libvirt_down,
    Faults.disk_full,
    Faults.agent_down,
    Faults.agent_restart,
    Faults.agent_pause,
    Faults.guest_ends,
    Faults.op_fails,
    Faults.moved_by_hand,
    *[Faults.changed_by_hand, Faults.started_by_hand] * 2,
    Faults.datastore_full,
    Faults.controller_killed,
    Faults.controller_paused,
    Faults.controller_cut_off,
    Faults.write_fails,
    Faults.clock_jump,
    Faults.worker_trouble,
    Faults.redis_down,
    Faults.redis_stalls,
    Faults.blips,
    *[Faults.cut_off_wholly] * 2,
    Faults.storage_cut,
    Faults.uplinks_cut,
    Faults.guest_hangs,
    Faults.load_changes,
    Faults.boots_on_a_clone,
    Faults.path_cannot_be_cut,
    Faults.kernel_hangs,
    Faults.storage_outage,
    Faults.redis_fails_over,
]
