"""From a host falling silent to its resource running elsewhere, beside a live Pacemaker cluster.

Both have three hosts and `fence_dummy`. To the survivors, a dead host and one
that is cut off differ only in what its fence device reads, so that is what differs here.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks import Row
from reberth.events.commands import Apply
from reberth.events.facts import ClaimEnded, FenceClaimed, HostLost
from reberth.events.redis.server import Server
from reberth.events.spec import Device, FenceLevel, PoolSpec, Settings
from reberth.services.supervisor import redis_server
from tests.cluster import Cluster

RUNS = 5
PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
FENCE_DUMMY = shutil.which("fence_dummy", path=PATH)
# Corosync gives up on one of three hosts after its token (3.65 s) and its consensus (4.38 s).
AS_PACEMAKER = Settings(host_timeout=8.0)
CASES = (
    ("Host death to its resource running elsewhere", "off", Settings(), RUNS, 5.0),
    ("Only cut off, at Pacemaker's detection time", "on", AS_PACEMAKER, RUNS, 0.0),
    ("Only cut off, at our default of 30 s", "on", Settings(), 1, 0.0),
)


class Run(NamedTuple):
    seconds: float
    own_seconds: float  # From the verdict to the start, less the time under the fence claim.
    agent_bytes: int


def measure() -> Iterator[Row]:
    if not FENCE_DUMMY:
        yield Row("Failover", "fence_dummy is not installed", "", False)
        return
    every_run: list[Run] = []
    for work, reading, settings, count, target in CASES:
        runs = [_ours(reading, settings, (number + 0.5) / count) for number in range(count)]
        every_run += runs
        times = sorted(run.seconds for run in runs)
        ours = f"{median(times):.2f} s ({times[0]:.2f} to {times[-1]:.2f})"
        if theirs := _pacemaker(reading):
            ratio = theirs / median(times)
            yield Row(
                work,
                f"{ratio:.1f}x: {ours} against {theirs:.1f} s",
                f"{target:g}x" if target else "",
                ratio >= target,
            )
        else:
            yield Row(work, f"{ours}; Pacemaker needs root and its packages", f"{target:g}x", False)
    own = sorted(run.own_seconds * 1000 for run in every_run)
    measured = f"{median(own):.0f} ms, at worst {own[-1]:.0f} ms"
    yield Row("Verdict to first start, fencing aside", measured, "200 ms", own[-1] <= 200)
    megabytes = max(run.agent_bytes for run in every_run) / 1e6
    yield Row(
        "An idle agent with the process driver", f"{megabytes:.0f} MB", "60 MB", megabytes < 60
    )


@cache
def _pacemaker(reading: str) -> float | None:
    if os.geteuid() or not all(
        shutil.which(name, path=PATH) for name in ("pacemakerd", "corosync")
    ):
        return None
    command = ["bash", Path(__file__).with_name("_pacemaker.sh"), reading]
    return float(subprocess.check_output(command, env=os.environ | {"PATH": PATH}))


def _ours(reading: str, settings: Settings, phase: float) -> Run:
    """`phase` is how far into a heartbeat the host falls silent; the runs cover it evenly."""
    with (
        tempfile.TemporaryDirectory() as folder,
        redis_server.private(Path(folder)) as url,
        Cluster(Server(url), Path(folder, "cluster"), talkative=False) as cluster,
    ):
        _boot(cluster, settings)
        victim = cluster.hosts["h1"]
        agent_bytes = _resident(cluster.hosts["h2"].agent.pid)
        cluster.client.link.redis.xread({cluster.server.keys.inbox("h1"): "$"}, block=3000)
        time.sleep(phase * Settings().heartbeat)

        silent = time.time()
        victim.power_off()
        (victim.directory / "reading").write_text(reading)
        cluster.until(lambda: len(cluster.starts("vm")) == 2, "the resource to start elsewhere")
        started = next(cluster.directory.rglob("vm.starts")).stat().st_mtime

        verdict, claimed, ended = (
            cluster.events(k)[0].at for k in (HostLost, FenceClaimed, ClaimEnded)
        )
        return Run(started - silent, started - verdict - (ended - claimed), agent_bytes)


def _boot(cluster: Cluster, settings: Settings) -> None:
    cluster.add_controller()
    cluster.add_worker()
    hosts = {}
    for host in map(cluster.add_host, ("h1", "h2", "h3")):
        (reading := host.directory / "reading").write_text("on")
        device = Device(FENCE_DUMMY, {"status_file": str(reading)})
        hosts[host.name] = replace(host.spec, fence=(FenceLevel((device,)),))
    cluster.do(Apply(pool=PoolSpec(settings, hosts, {"vm": cluster.resource(host="h1")})))
    cluster.await_running("vm", on="h1")
    time.sleep(3)  # As for Pacemaker: let the work of starting up die down.


def _resident(pid: int) -> int:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")
