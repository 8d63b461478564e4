"""The guard and the tolerance proof, in process, compiling the pool's rules included."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from benchmarks import Row, _pools
from reberth.events.support.text import duration
from reberth.services.planner.offline import situation_of
from reberth.services.planner.reserve.guard import guard
from reberth.services.planner.reserve.tolerance import tolerance


def measure() -> Iterator[Row]:
    yield _guard(32, 1_000, target=0.1)
    yield _guard(1_000, 50_000, target=5.0)
    yield _tolerance(64, 2_000, target=2.0)


def _guard(hosts: int, resources: int, target: float) -> Row:
    after = situation_of(_pools.pool(hosts, resources, tolerate=1), 0.0)
    before = replace(after, homes=dict(list(after.homes.items())[:-1]))
    began = time.process_time()
    refusal = guard(before, after)
    took = time.process_time() - began
    return Row(
        f"guard a start at tolerate = 1: {hosts:,} hosts, {resources:,} resources",
        duration(took) + (f", {refusal.code}" if refusal else ""),
        duration(target),
        took <= target and refusal is None,
    )


def _tolerance(hosts: int, resources: int, target: float) -> Row:
    situation = situation_of(_pools.pool(hosts, resources), 0.0)
    began = time.process_time()
    found = tolerance(situation)
    took = time.process_time() - began
    return Row(
        f"tolerance: {hosts:,} hosts, {resources:,} resources",
        f"{found.at_least} to {found.at_most} in {duration(took)}",
        f"at most 1 apart in {duration(target)}",
        took <= target and found.at_most - found.at_least <= 1,
    )
