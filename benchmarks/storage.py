"""The storage heartbeat at default timing.

Outages and the leader's cost are measured on the simulator, which runs the production logic on
virtual time. The agent's cost is that of a real process on a real file and a real Ceph.
"""

import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec.structs import replace

from benchmarks import Row, _domains
from reberth.events.commands import Apply
from reberth.events.facts import SlotEchoed
from reberth.events.redis.server import Server
from reberth.events.spec import Device, FenceLevel, HostSpec, PoolSpec, ResourceSpec, StorageSpec
from reberth.events.support import processes
from reberth.services.simulator.scenarios import fault_steps, script
from reberth.services.simulator.scenarios.play import play
from reberth.services.simulator.world.simulation import World, muted
from reberth.services.supervisor import redis_server
from tests.ceph import running_ceph
from tests.cluster import Cluster
from tests.servers import free_port

FENCE = (FenceLevel((Device("fence_ipmilan"),)), FenceLevel(watchdog="/dev/watchdog"))
SAN = {"san": StorageSpec("/srv/vms/.reberth")}
PHASES = [f"wait {60_000 + 400 * n}ms &" for n in range(5)]  # They cover one interval of beats.
EVERY_HOST = "h0 h1 h2 h3 h4"


def measure() -> Iterator[Row]:
    yield from recoveries()
    yield from outages()
    yield from leader_cost()
    yield from agent_cost()


def recoveries() -> Iterator[Row]:
    for work, faults, target in (
        ("A host dies with its BMC", ["break-fence h0 &", "power-off h0 &"], 60),
        ("One host loses its storage", ["cut-storage h0 &"], 90),
    ):
        times = sorted(_until_restarted(phase, faults) for phase in PHASES)
        measured = f"{times[0]:.1f} to {times[-1]:.1f} s"
        yield Row(f"Simulated: {work}", measured, f"{target} s", times[-1] <= target)


def outages() -> Iterator[Row]:
    cut, mend = f"cut-storage {EVERY_HOST} &", f"mend-storage {EVERY_HOST} &"
    for work, steps, allowed in (
        ("An hour without Redis", ["stop-redis &", "wait 1h &", "start-redis &"], set()),
        ("An hour without storage", [cut, "wait 1h &", mend], set()),
        (
            "Five minutes without either",
            [f"isolate {EVERY_HOST} &", cut, "wait 5m &", f"rejoin {EVERY_HOST} &", mend],
            {"pause", "resume"},
        ),
    ):
        world = _played(_pool(5), ["wait 1m", *steps, "wait 5m"])
        done = Counter(action.op for action in world.recorder.actions)
        states = {view.state for view in world.status().resources.values()}
        measured = ", ".join(f"{op} {count}" for op, count in done.items()) or "nothing is done"
        target = "no restart" if allowed else "no pause or reset"
        met = done.keys() <= allowed and states == {"running"}
        yield Row(f"Simulated: {work}", measured, target, met)


def leader_cost() -> Iterator[Row]:
    small, large = _leader_cores(100), _leader_cores(1000)
    for case in small:
        growth = large[case] / small[case]
        measured = f"{small[case]:.2%} and {large[case]:.2%} of a core: {growth:.1f}x"
        yield Row(f"The leader of 100 and 1,000 hosts, {case}", measured, "12x", growth <= 12)


def agent_cost() -> Iterator[Row]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        media = {"file": StorageSpec(str(folder / "slots"), hosts=("file1", "file2"))}
        if shutil.which("ceph-osd"):
            ceph = stack.enter_context(running_ceph(folder / "ceph", "127.0.0.1", free_port()))
            media["rbd"] = StorageSpec(rbd="rbd/slots", hosts=("rbd1", "rbd2"), ceph_conf=ceph.conf)
        else:
            yield Row("Slots in an RBD image", "Ceph is not installed", "under 1%", False)
        cores = _agent_cores(stack, folder, media)
    for name, spec in media.items():
        added = max(cores[host] for host in spec.hosts) - cores["none"]
        measured = f"{added:.2%} of a core, beside {cores['none']:.2%} without"
        yield Row(f"What slots add to a real agent: {name}", measured, "under 1%", added < 0.01)


def _pool(hosts: int) -> PoolSpec:
    return PoolSpec(
        hosts={f"h{n}": HostSpec(memory=65536, fence=FENCE) for n in range(hosts)},
        resources=_domains.written(
            {f"vm{n}": ResourceSpec(memory=4096, host=f"h{n}") for n in range(hosts)}
        ),
        storage=SAN,
    )


def _played(pool: PoolSpec, lines: list[str]) -> World:
    no_commands = script.Commands(lambda argv, *, base, now: None, ())
    world, steps = World(), script.read_steps(lines, pool, no_commands, Path())
    for played in play(script.Script(pool, steps), world):
        if played.failure:
            raise RuntimeError(f"{played.step}: {played.failure.message}")
    return world


def _until_restarted(phase: str, faults: list[str]) -> float:
    """From the fault until another host is asked to start the guest."""
    world = _played(_pool(5), [phase, *faults])
    began, actions = world.clock.now, world.recorder.actions

    def restarts() -> list[float]:
        return [each.at for each in actions if each.op == "start" and each.ok and each.host != "h0"]

    with muted():
        world.run_until(restarts, 600)
    return min(restarts(), default=float("inf")) - began


def _leader_cores(hosts: int) -> dict[str, float]:
    """Only the CPU time inside the controller's steps counts, and not that of the hosts."""
    world, spent = _played(_pool(hosts), ["wait 10s &"]), [0.0]
    controller = world.controllers[0]._controller
    step = controller.step

    def timed_step() -> float:
        began = time.process_time()
        due = step()
        spent[0] += time.process_time() - began
        return due

    def cores(expected: str, seconds: float) -> float:
        spent[0] = 0.0
        with muted():
            world.wait(seconds)
        views = world.status().hosts
        if any(views[host.name].state != expected for host in tenth):
            raise RuntimeError(f"a tenth of the hosts should be {expected}")
        return spent[0] / seconds

    controller.step = timed_step
    tenth = list(world.site.hosts.values())[::10]
    if not all(host.terms.slots for host in world.recorder.state.hosts.values()):
        raise RuntimeError("not every slot is in use")
    found = {"at rest": cores("up", 20)}
    for host in tenth:
        host.sends = host.receives = False
    found["a tenth isolated"] = cores("isolated", 40)
    for host in tenth:
        fault_steps.break_fence(world, host)
        host.power_off()
    found["a tenth dead with their BMCs"] = cores("fenced", 70)
    return found


def _agent_cores(stack: ExitStack, folder: Path, media: dict[str, StorageSpec]) -> dict[str, float]:
    """All run side by side, with one that has no storage."""
    server = Server(stack.enter_context(redis_server.private(folder / "redis")))
    cluster = stack.enter_context(Cluster(server, folder / "cluster", talkative=False))
    cluster.add_controller()
    writers = {host for spec in media.values() for host in spec.hosts}
    hosts = {name: replace(cluster.add_host(name).spec, fence=()) for name in ("none", *writers)}
    cluster.do(Apply(pool=PoolSpec(hosts=hosts, storage=media)))
    cluster.until(lambda: {e.host for e in cluster.events(SlotEchoed)} == writers, "the echoes")
    time.sleep(100)  # Until the process that read the echo from Ceph has ended.
    began = time.monotonic()
    before = {name: _cpu_seconds(host.agent.pid) for name, host in cluster.hosts.items()}
    time.sleep(120)
    after = {name: _cpu_seconds(host.agent.pid) for name, host in cluster.hosts.items()}
    seconds = time.monotonic() - began
    if alerts := [each for each in cluster.status().alerts if each.code == "slot-unusable"]:
        raise RuntimeError(alerts[0].message)
    return {name: (after[name] - before[name]) / seconds for name in hosts}


def _cpu_seconds(pid: int) -> float:
    """With that of its children, alive or not."""
    ticks = 0
    for each in processes.pids():
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
            if pid in (each, int(fields[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")
