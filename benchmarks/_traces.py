"""Made-up days of CPU demand: one row for each sample, and one column for each guest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reberth.events.load import SAMPLE_EVERY

CPUS, MEMORY = 32, 256 * 1024  # Of each host.
SAMPLES = round(86400 / SAMPLE_EVERY)
_VCPUS = (2, 2, 4, 4, 4, 8, 8, 8, 16, 16)  # Of each host's guests, which have 2 GiB for each.
_HOURS = np.arange(SAMPLES)[:, None] * SAMPLE_EVERY / 3600

Array = NDArray[np.float64]
Dice = np.random.Generator


class Day(NamedTuple):
    hosts: int
    homes: NDArray[np.int64]
    vcpus: NDArray[np.int64]
    memory: NDArray[np.int64]
    demand: Array


def _daily(dice: Dice, guests: int) -> Array:
    peak, height = dice.normal(14, 2, guests), dice.uniform(0.0, 0.65, guests)
    return 0.05 + height * (1 + np.cos((_HOURS - peak) * np.pi / 12)) / 2


def _bursts(dice: Dice, guests: int, a_day: int, seconds: tuple[int, int]) -> Array:
    shares = np.tile(dice.uniform(0.05, 0.4, guests), (SAMPLES, 1))
    for guest in range(guests):
        for start in dice.integers(0, SAMPLES, dice.poisson(a_day)):
            shares[start : start + round(dice.uniform(*seconds) / SAMPLE_EVERY), guest] = 0.95
    return shares


def _drift(dice: Dice, guests: int) -> Array:
    walk = dice.uniform(0, 1, guests) + dice.normal(0, 0.004, (SAMPLES, guests)).cumsum(axis=0)
    return 0.7 * np.abs((walk + 1) % 2 - 1)


def _steady(dice: Dice, guests: int, most: float) -> Array:
    return np.tile(dice.uniform(0.0, most, guests), (SAMPLES, 1))


KINDS: dict[str, Callable[[Dice, int], Array]] = {
    "daily cycles": _daily,
    "long bursts": lambda dice, guests: _bursts(dice, guests, 2, (1200, 7200)),
    "drift": _drift,
    "steady noise": lambda dice, guests: _steady(dice, guests, 0.7),
    "short bursts": lambda dice, guests: _bursts(dice, guests, 60, (20, 120)),
    "no contention": lambda dice, guests: _steady(dice, guests, 1.0) ** 3 * 0.33,
}


def day(kind: str, hosts: int, seed: int) -> Day:
    """Every host starts with the same declared sizes."""
    dice, vcpus = np.random.default_rng(seed), np.tile(_VCPUS, hosts)
    shares = KINDS[kind](dice, len(vcpus))
    noisy = np.clip(shares * dice.normal(1, 0.15, shares.shape), 0, 1)
    return Day(hosts, np.repeat(np.arange(hosts), len(_VCPUS)), vcpus, vcpus * 2048, noisy * vcpus)
