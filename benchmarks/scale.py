"""1,000 hosts beating with 50,000 resources: at rest, losing 50 hosts, and against a tenth.

Redis (syncing every write), the controller and the workers are real, and share the machine with
the pretend agents. REBERTH_BENCH_QUIET sets the seconds at rest.
"""

import multiprocessing
import os
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks import Row, _crowd, _domains, _pools
from reberth.events import chain
from reberth.events.commands import Apply
from reberth.events.facts import HostFenced, HostLost, Ordered
from reberth.events.redis.log import Log
from reberth.events.redis.server import Server
from reberth.events.spec import Device, FenceLevel, PoolSpec
from reberth.events.support.text import duration
from reberth.services.domains.identity import uuid_in
from reberth.services.supervisor import redis_server
from reberth.workers.queues import backlog
from tests.cluster import SCRIPT, Cluster
from tests.waiting import until

QUIET = float(os.environ.get("REBERTH_BENCH_QUIET", "600"))


class Figures(NamedTuple):
    cores: float
    megabytes: float
    growth: int
    false_verdicts: int
    status: float
    starts: int
    recovery: float
    restart: float
    takeover: float
    first_apply: float
    one_change: float
    redis_megabytes: float
    longest_call: float


def measure():
    small, large = run(100, 5_000, 5, min(QUIET, 30)), run(1000, 50_000, 50, QUIET)
    rest = f"1,000 hosts, 50,000 resources, {duration(QUIET)} at rest"
    yield Row(f"{rest}: controller", f"{large.cores:.2f} cores", "under 0.5", large.cores < 0.5)
    yield Row("its peak memory", f"{large.megabytes:.0f} MB", "under 1 GB", large.megabytes < 1000)
    yield Row("false verdicts", str(large.false_verdicts), "none", not large.false_verdicts)
    yield Row("events logged at rest", str(large.growth), "none", not large.growth)
    yield Row("`status --json` on that pool", f"{large.status:.2f} s", "1 s", large.status <= 1)
    work = f"Lose 50 hosts: first proof to the last of {large.starts:,} starts ordered"
    yield Row(work, f"{large.recovery:.2f} s", "5 s", large.recovery <= 5)
    work = "Controller start on that pool, until it has published"
    yield Row(work, f"{large.restart:.2f} s", "2 s", large.restart <= 2)
    work = "Leader killed on that pool, until the standby has published"
    yield Row(work, f"{large.takeover:.2f} s", "5 s", large.takeover <= 5)
    names = {"cores": "CPU", "megabytes": "memory", "status": "status", "recovery": "recovery"}
    ratios = {name: getattr(large, key) / getattr(small, key) for key, name in names.items()}
    shown = ", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items())
    yield Row("Growth from a tenth of that pool", shown, "12x", max(ratios.values()) <= 12)


def run(hosts, resources, lost, quiet):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Server(stack.enter_context(redis_server.private(folder / "redis")))
        cluster = stack.enter_context(Cluster(server, folder, talkative=False))
        controller, log = cluster.add_controller(), Log(cluster.client.link)
        cluster.add_worker()
        cluster.client.link.call("CONFIG", "SET", "slowlog-max-len", 100_000)
        spec = _equipped(_pools.pool(hosts, resources, fence_check=0, tolerate=1), folder)
        deaths = _start_agents(stack, server, spec)
        first_apply = _timed(lambda: cluster.do(Apply(pool=spec)))
        _await_rest(cluster)

        before, worked, began = log.head(), _cpu_seconds(controller.pid), time.monotonic()
        time.sleep(quiet)
        cores = (_cpu_seconds(controller.pid) - worked) / (time.monotonic() - began)
        growth = log.head().position - before.position
        false_verdicts = len(cluster.events(HostLost))
        status = sorted(
            _timed(lambda: cluster.cli("status", "--json").check_returncode()) for _ in range(3)
        )[1]
        one_change = _timed(lambda: cluster.do(_one_change(spec)))
        starts, recovery = _lose(cluster, spec, list(spec.hosts)[-lost:], deaths)
        _await_rest(cluster)
        megabytes = peak_megabytes(controller.pid)

        controller.stop()
        restart = until_led(cluster, controller.start)
        standby = cluster.add_controller()
        cluster.until(lambda: standby.said("standing by"), "the standby")
        takeover = until_led(cluster, controller.kill)
        redis = _redis_peaks(cluster.client.link)
    rest, times = (cores, megabytes, growth, false_verdicts), (recovery, restart, takeover)
    return Figures(*rest, status, starts, *times, first_apply, one_change, *redis)


def _one_change(spec):
    name, resource = next(iter(spec.resources.items()))
    return Apply(pool=PoolSpec(resources={name: replace(resource, priority=1)}))


def _redis_peaks(link):
    """Its memory in MB, and its longest call in seconds, of those that took over 10 ms."""
    longest = max((entry[2] for entry in link.call("SLOWLOG", "GET", -1)), default=0)
    return int(link.info("memory")["used_memory_peak"]) / 1e6, longest / 1e6


def until_led(cluster, cause):
    board = cluster.client.board
    before = board.position()
    return _timed(lambda: (cause(), cluster.until(lambda: board.position() > before, "a leader")))


def _equipped(spec, folder):
    hosts = {}
    for name, host in spec.hosts.items():
        (folder / name).mkdir()
        (folder / name / "powered").touch()
        device = Device(SCRIPT, {"directory": str(folder / name)})
        hosts[name] = replace(host, fence=(FenceLevel((device,)),))
    resources = {
        name: replace(each, xml=_domains.xml(name, each.memory, each.cpus))
        for name, each in spec.resources.items()
    }
    return PoolSpec(spec.settings, hosts, resources, spec.rules)


def _start_agents(stack, server, spec):
    holdings = defaultdict(dict)
    for name, resource in spec.resources.items():
        holdings[resource.host][uuid_in(resource.xml)] = _crowd.summary_of(name, resource)
    theirs, ours = multiprocessing.Pipe(duplex=False)
    spawn = multiprocessing.get_context("spawn")
    crowd = spawn.Process(target=_crowd.run, args=(server, holdings, theirs), daemon=True)
    crowd.start()
    stack.callback(crowd.kill)
    return ours


def _await_rest(cluster):
    def at_rest():
        board = cluster.client.board
        position = board.position()
        time.sleep(3)
        if board.position() != position or board.orders(0):
            return False
        if any(backlog(cluster.client.link.redis, cluster.server.prefix).values()):
            return False  # The fence devices are still being read for the first time.
        status = cluster.status()
        running = all(each.state == "running" for each in status.resources.values())
        return running and not status.plans and status.vitals and status.vitals.tolerance

    until(at_rest, "every resource to run", timeout=600)


def _lose(cluster, spec, hosts, deaths):
    """Until the last start is seen in the log, from the clock reading of the first proof's turn."""
    log = Log(cluster.client.link)
    position, proofs = log.head().position, []
    waiting = {name for name, each in spec.resources.items() if each.host in hosts}
    starts = len(waiting)
    for host in hosts:
        (cluster.directory / host / "powered").unlink()
    deaths.send(hosts)
    while waiting:
        page = log.wait(position, 120)
        assert page, f"{len(waiting)} resources were not recovered"
        position += len(page)
        for event in chain.decode_all(page):
            if isinstance(event, HostFenced):
                proofs.append(event.at)
            elif isinstance(event, Ordered) and event.op == "start":
                waiting.discard(event.resource)
    return starts, time.time() - proofs[0]


def _timed(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def _cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
