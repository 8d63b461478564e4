"""The planner alone and beside Pacemaker's scheduler. Times are CPU time, the best of some runs."""

import gc
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from msgspec.structs import replace

from benchmarks import Row, _pools
from reberth.events.spec import PoolSpec, RuleSpec
from reberth.events.steps import Proposal
from reberth.services.planner.check import check
from reberth.services.planner.effort import FULL
from reberth.services.planner.offline import situation_of
from reberth.services.planner.place import plan_failure

REBERTH = Path(sys.executable).with_name("reberth")
CRM_SIMULATE = shutil.which("crm_simulate") or shutil.which("crm_simulate", path="/usr/sbin")
TIGHT_POOLS = 100

ONE_PLAN = """
from benchmarks import _pools, planner
planner.lose_last_host(_pools.pool(1000, 50_000))
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def measure() -> Iterator[Row]:
    yield from _sizes()
    yield from _checks()
    yield _too_hard()
    with tempfile.TemporaryDirectory() as folder:
        yield from _beside_pacemaker(Path(folder))
        yield from _tight_pools(Path(folder))


def lose_last_host(spec: PoolSpec) -> Proposal:
    """From a copy of the spec, so that the rules are compiled afresh each time."""
    return plan_failure(situation_of(replace(spec), 0), [_pools.last_host(spec)], FULL)


def _recovery(spec: PoolSpec) -> Callable[[], None]:
    def work() -> None:
        proposal = lose_last_host(spec)
        if proposal.unplaced or not proposal.steps:
            raise RuntimeError("the benchmark's pool was not recovered")

    return work


def _best(*works: Callable[[], object], runs: int = 7) -> list[float]:
    """Takes turns, so that a busy moment does not fall on one side of a ratio."""
    return [
        min(times) for times in zip(*([_cpu(w) for w in works] for _ in range(runs)), strict=True)
    ]


def _cpu(work: Callable[[], object]) -> float:
    def used() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    gc.collect()
    before = used()
    work()
    return used() - before


def _memory(hosts: int, resources: int) -> tuple[int, int]:
    """The peak of what is allocated while planning: with the pool itself, and without it."""
    tracemalloc.start()
    spec = _pools.pool(hosts, resources)
    tracemalloc.reset_peak()
    pool = tracemalloc.get_traced_memory()[0]
    lose_last_host(spec)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, peak - pool


def _output(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, stderr=subprocess.DEVNULL)


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{int(seconds < 0.1)}f} ms"


def _sizes() -> Iterator[Row]:
    pool = _pools.pool(1000, 50_000)
    works = [_pools.pool(32, 1000), _pools.pool(100, 5000), pool, _pools.with_leases(pool, 200)]
    small, tenth, large, leased = _best(*map(_recovery, works))
    yield Row(
        "Plan a host's loss, 32 hosts and 1,000 resources", _ms(small), "25 ms", small <= 0.025
    )
    peak = int(_output(sys.executable, "-c", ONE_PLAN)) * 1024 / 1e6
    measured = f"{_ms(large)}, {peak:.0f} MB for the process"
    yield Row(
        "The same, 1,000 hosts and 50,000", measured, "1 s, 500 MB", large <= 1 and peak <= 500
    )
    yield Row(
        "The same with 200 leases", f"{leased / large - 1:+.0%}", "+20%", leased <= large * 1.2
    )
    whole, scratch = (a / b for a, b in zip(_memory(1000, 50_000), _memory(100, 5000), strict=True))
    measured = (
        f"{large / tenth:.1f}x the time, {whole:.1f}x the memory (scratch alone {scratch:.1f}x)"
    )
    yield Row(
        "Planning, from a tenth of that size", measured, "12x", max(large / tenth, whole) <= 12
    )


def _checks() -> Iterator[Row]:
    for resources, kinds in ((1000, ["apart"]), (15_000, ["apart", "together", "location"])):
        random, pool = Random(1), _pools.pool(32, resources)
        names, hosts, rules = list(pool.resources), list(pool.hosts), {}
        for number in range(5000):
            kind = random.choice(kinds)
            options = {"hosts": random.sample(hosts, 16)} if kind == "location" else {}
            rules[f"rule{number}"] = RuleSpec(kind, tuple(random.sample(names, 3)), options=options)
        (took,) = _best(lambda pool=pool, rules=rules: check(replace(pool, rules=rules), {}))
        verdict = check(replace(pool, rules=rules), {})
        work = f"Check 5,000 rules ({', '.join(kinds)}) over {resources:,} resources, 32 hosts"
        measured = f"{_ms(took)}, {len(verdict.conflicts)} conflicts"
        yield Row(work, measured, "300 ms", took <= 0.3 and verdict.proven)


def _too_hard() -> Row:
    pools = [_pools.pool(32, 1000, fill) for fill in (0.95, 0.96, 0.97, 0.98)]
    pools += [_pools.tight_pool(seed, hosts) for hosts in (40, 200) for seed in range(3)]
    pools += [replace(p, settings=replace(p.settings, make_room=True)) for p in pools[4:]]
    hard = [pool for pool in pools if not lose_last_host(pool).proven]
    took = max(_cpu(lambda pool=pool: lose_last_host(pool)) for pool in hard)
    return Row(f"Slowest of {len(hard)} pools too hard to prove", _ms(took), "2 s", took <= 2)


def _beside_pacemaker(folder: Path) -> Iterator[Row]:
    work = "Plan a host's loss, 32 hosts, beside crm_simulate --profile"
    if not CRM_SIMULATE:
        yield Row(work, "crm_simulate is not installed", "6x, 50x", False)
        return
    spec = _pools.pool(32, 1000)
    lost, cibs, file = _pools.last_host(spec), folder / "cibs", folder / "pool.toml"
    cibs.mkdir()
    (cibs / "pool.xml").write_text(_pools.cib(spec, lost))
    file.write_text(_pools.pool_file(spec))
    reports: list[str] = []
    plans: list[str] = []
    theirs, ours, in_process = _best(
        lambda: reports.append(_output(CRM_SIMULATE, "--profile", cibs)),
        lambda: plans.append(_output(REBERTH, "plan", "fail", lost, "--pool", file, "--json")),
        _recovery(spec),
        runs=5,
    )
    started = {step["resource"] for step in json.loads(plans[0])["steps"]}
    if not started or not started <= _restarted(cibs / "pool.xml"):
        raise RuntimeError("the two planners were not given the same work")
    their_own = min(float(re.search(r"([\d.]+) secs", report)[1]) for report in reports)
    for how, a, b, target in (
        ("whole process", theirs, ours, 6),
        ("in process", their_own, in_process, 50),
    ):
        measured = f"{a / b:.1f}x: {_ms(b)} against {_ms(a)}"
        yield Row(f"{work}, {how}", measured, f"{target}x", a / b >= target)


def _restarted(cib: Path) -> set[str]:
    """The resources that Pacemaker would run on another host."""
    summary = _output(CRM_SIMULATE, "--run", "--xml-file", cib)
    return set(re.findall(r"\* (?:Move|Recover|Start) +(vm\d+)", summary))


def _tight_pools(folder: Path) -> Iterator[Row]:
    for survivors, slack, count in ((3, 0.0, TIGHT_POOLS), (31, 0.05, TIGHT_POOLS // 5)):
        ours = theirs = 0
        for seed in range(count):
            spec = _pools.tight_pool(seed, survivors, slack)
            ours += len(lose_last_host(spec).steps) < len(spec.resources) - survivors
            if CRM_SIMULATE:
                (cib := folder / "tight.xml").write_text(_pools.cib(spec, _pools.last_host(spec)))
                theirs += len(_restarted(cib)) < len(spec.resources) - survivors
        work = f"Of {count} tight pools of {survivors + 1} hosts, those with a VM left stopped"
        peer = f"; Pacemaker {theirs}" if CRM_SIMULATE else ""
        yield Row(work, f"{ours}{peer}", "none", not ours)
