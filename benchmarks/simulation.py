"""The simulator's own speed: a quiet hour, and a seeded storm."""

import time
from collections.abc import Iterator

from benchmarks import Row, _domains
from reberth.events.spec import Device, FenceLevel, HostSpec, PoolSpec, ResourceSpec
from reberth.services.simulator.chaos import trial
from reberth.services.simulator.world.simulation import World, muted

SEEDS = 50


def measure() -> Iterator[Row]:
    seconds = quiet_hour()
    work = "Simulate a quiet hour of 10 hosts and 100 resources"
    yield Row(work, f"{seconds:.2f} s of CPU", "under 2 s", seconds < 2)

    began = time.process_time()
    broken = [seed for seed in range(SEEDS) if trial.run(seed).violation]
    each = (time.process_time() - began) / SEEDS
    measured = f"{each:.2f} s of CPU each, {len(broken)} broke a promise"
    yield Row(f"Simulate {SEEDS} seeded storms", measured, "none breaks one", not broken)


def quiet_hour() -> float:
    """Every heartbeat and every monitor of the hour is played, from the boot on."""
    host = HostSpec(memory=256 * 1024, fence=(FenceLevel((Device("fence_ipmilan"),)),))
    pool = PoolSpec(
        hosts={f"h{n}": host for n in range(10)},
        resources=_domains.written(
            {f"vm{n}": ResourceSpec(memory=4096, host=f"h{n % 10}") for n in range(100)}
        ),
    )
    began, world = time.process_time(), World()
    with muted():
        world.boot(pool)
        world.wait(3600)
    seconds = time.process_time() - began
    states = {view.state for view in world.status().resources.values()}
    if states != {"running"} or world.recorder.actions:
        raise RuntimeError("the hour was not quiet")
    return seconds
