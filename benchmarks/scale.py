"""1,000 hosts beating with 50,000 VMs of 8 KB: at rest, losing 50 hosts, and against a tenth.

Redis (syncing every write), the controller and the workers are real, and share the machine with
the pretend agents. REBERTH_BENCH_QUIET sets the seconds at rest.
"""

import multiprocessing
import os
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from msgspec.structs import replace

from benchmarks import Row, _crowd, _domains, _pools
from reberth.events import chain
from reberth.events.commands import Apply
from reberth.events.facts import HostFenced, HostLost, Ordered
from reberth.events.redis.log import Log
from reberth.events.redis.server import Server
from reberth.events.spec import Device, FenceLevel, PoolSpec
from reberth.services.audit import sources
from reberth.services.domains.identity import uuid_in
from reberth.services.supervisor import redis_server
from reberth.workers.queues import backlog
from tests.cluster import SCRIPT, Cluster
from tests.waiting import until

QUIET = float(os.environ.get("REBERTH_BENCH_QUIET", "600"))


TARGETS = {  # For the whole size: the work, its unit, and the most that it may take.
    "first_apply": ("The first `apply`, until it is answered", "s", 20),
    "taken_in": ("From then until every VM is watched and known to its host", "s", None),
    "all_gated": ("And until every start gate has its list, at the latest", "s", None),
    "cores": ("The controller at rest", "cores", 0.2),
    "growth": ("Events logged at rest", "", 0),
    "false_verdicts": ("False verdicts", "", 0),
    "status": ("`status --json`", "s", 1),
    "one_change": ("A change to one VM's XML, until it is answered", "s", 0.5),
    "resize": ("A change to its size, which the guard must judge", "s", 0.5),
    "recovery": ("A twentieth of the hosts lost: first proof to last start ordered", "s", 2),
    "restart": ("Controller start, until it has published", "s", 2),
    "takeover": ("The leader is killed, until a standby has published", "s", 5),
    "megabytes": ("The controller's peak memory", "MB", 600),
    "archiver_megabytes": ("That of its child that archives the log", "MB", None),
    "redis_megabytes": ("Redis's peak memory", "MB", 500),
    "longest_call": ("The longest call in Redis", "ms", 50),
}


def measure():
    small, large = run(100, 5_000, 5, min(QUIET, 30)), run(1000, 50_000, 50, QUIET)
    for key, (work, unit, most) in TARGETS.items():
        whole, tenth = getattr(large, key), getattr(small, key)
        measured = f"{whole:.3g} {unit}, and {tenth:.3g} at a tenth of the size"
        target = "" if most is None else f"{most} {unit}"
        yield Row(work, measured, target, most is None or whole <= most)
    names = {"cores": "CPU", "megabytes": "memory", "status": "status", "recovery": "recovery"}
    ratios = {name: getattr(large, key) / getattr(small, key) for key, name in names.items()}
    shown = ", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items())
    yield Row("Growth from a tenth of that pool", shown, "12x", max(ratios.values()) <= 12)


def run(hosts, resources, lost, quiet):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Server(stack.enter_context(redis_server.private(folder / "redis")))
        cluster = stack.enter_context(Cluster(server, folder, talkative=False))
        controller, log = (
            cluster.add_controller("--archive", str(folder / "archive")),
            Log(cluster.client.link),
        )
        cluster.add_worker()
        cluster.client.link.call("CONFIG", "SET", "slowlog-max-len", 100_000)
        spec = _equipped(_pools.pool(hosts, resources, fence_check=0, tolerate=1), folder)
        deaths, gated = _start_agents(stack, server, spec)
        children = stack.enter_context(_peaks_of_children(controller.pid))
        first_apply = _timed(lambda: cluster.do(Apply(pool=spec)))
        answered = time.time()
        _await_rest(cluster)
        taken_in = chain.decode(log.newest(1)[0]).at - answered
        assert gated.wait(3600), "some start gates have no list"
        all_gated = time.time() - answered
        # The tolerance is worked out once more, up to a minute after the last change.
        time.sleep(max(0, answered + taken_in + 70 - time.time()))

        before, worked, began = log.head(), _cpu_seconds(controller.pid), time.monotonic()
        time.sleep(quiet)
        cores = (_cpu_seconds(controller.pid) - worked) / (time.monotonic() - began)
        growth = log.head().position - before.position
        false_verdicts = _hosts_lost(cluster, log)
        status = sorted(
            _timed(lambda: cluster.cli("status", "--json").check_returncode()) for _ in range(3)
        )[1]
        recovery = _lose(cluster, spec, list(spec.hosts)[-lost:], deaths)
        _await_rest(cluster)
        name, guest = next(iter(spec.resources.items()))
        edited = replace(guest, xml=guest.xml.replace("offset='utc'", "offset='localtime'"))
        one_change, resize = (
            _timed(partial(cluster.do, Apply(pool=PoolSpec(resources={name: each}))))
            for each in (edited, replace(edited, memory=guest.memory + 1))
        )
        megabytes = peak_megabytes(controller.pid)

        controller.stop()
        restart = until_led(cluster, controller.start)
        standby = cluster.add_controller()
        cluster.until(lambda: standby.said("standing by"), "the standby")
        takeover = until_led(cluster, controller.kill)
        redis_megabytes, longest_call = _redis_peaks(cluster.client.link)
    return SimpleNamespace(
        first_apply=first_apply,
        taken_in=taken_in,
        all_gated=all_gated,
        cores=cores,
        growth=growth,
        false_verdicts=false_verdicts,
        status=status,
        one_change=one_change,
        resize=resize,
        recovery=recovery,
        restart=restart,
        takeover=takeover,
        megabytes=megabytes,
        archiver_megabytes=max(children, default=0),
        redis_megabytes=redis_megabytes,
        longest_call=longest_call,
    )


def _hosts_lost(cluster, log):
    archived = sorted(cluster.directory.glob("archive/*.jsonl"))
    histories = (sources.Files(archived), sources.Stored(log))
    return sum(isinstance(each, HostLost) for part in histories for each in sources.events(part))


@contextmanager
def _peaks_of_children(pid):
    """In MB, as seen ten times a second."""
    peaks, done = [], threading.Event()

    def watch():
        while not done.wait(0.1):
            with suppress(OSError, IndexError):
                for listed in Path(f"/proc/{pid}/task").glob("*/children"):
                    peaks.extend(map(peak_megabytes, listed.read_text().split()))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def _redis_peaks(link):
    """Its memory in MB, and its longest call in ms, of those that took over 10 ms."""
    longest = max((entry[2] for entry in link.call("SLOWLOG", "GET", -1)), default=0)
    return int(link.info("memory")["used_memory_peak"]) / 1e6, longest / 1e3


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
    return PoolSpec(spec.settings, hosts, _domains.written(spec.resources), spec.rules)


def _start_agents(stack, server, spec):
    holdings = defaultdict(dict)
    for name, resource in spec.resources.items():
        holdings[resource.host][uuid_in(resource.xml)] = _crowd.summary_of(name, resource)
    theirs, ours = multiprocessing.Pipe(duplex=False)
    spawn = multiprocessing.get_context("spawn")
    gated = spawn.Event()
    crowd = spawn.Process(target=_crowd.run, args=(server, holdings, theirs, gated), daemon=True)
    crowd.start()
    stack.callback(crowd.kill)
    return ours, gated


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
    return time.time() - proofs[0]


def _timed(work):
    began = time.monotonic()
    work()
    return time.monotonic() - began


def _cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
