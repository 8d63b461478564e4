"""Sums up the latest samples of load."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from reberth.events.load import LONG_WINDOW, SAMPLE_EVERY, STALE_AFTER, WINDOW, GuestLoad, HostLoad

SAMPLES = round(WINDOW / SAMPLE_EVERY)
KEPT = round(LONG_WINDOW / SAMPLE_EVERY)
_LEAST_SHORTAGE = 0.1


class GuestSample(NamedTuple):
    cpu: float
    wait: float
    memory: int
    migrated: int | None = None


class Sample(NamedTuple):
    """Rates since the sample before."""

    cpus: int
    cpu: float
    memory: int
    memory_free: int
    guests: Mapping[str, GuestSample]  # By domain.
    cpu_pressure: float = 0.0
    memory_pressure: float = 0.0


class Window:
    """A guest takes its past along when it leaves, so the figures are right just after a move."""

    def __init__(self) -> None:
        self._at = 0.0
        self._guests: dict[str, deque[float]] = {}  # All three have the newest first.
        self._rest = deque[float](maxlen=KEPT)
        self._stalls = deque[float](maxlen=SAMPLES)

    def add(self, now: float, sample: Sample) -> None:
        if now - self._at > STALE_AFTER:
            self._guests.clear()
            self._rest.clear()
            self._stalls.clear()
        self._at, self._latest, before = now, sample, self._guests
        self._guests = {name: before.get(name) or deque(maxlen=KEPT) for name in sample.guests}
        for name, guest in sample.guests.items():
            self._guests[name].appendleft(guest.cpu + guest.wait)
        self._rest.appendleft(max(0.0, sample.cpu - sum(g.cpu for g in sample.guests.values())))
        self._stalls.appendleft(sample.memory_pressure)

    def report(self, resources: Mapping[str, str]) -> HostLoad:
        """`resources` are by domain. Any other domain counts for the host alone."""
        sample, series = self._latest, [self._rest, *self._guests.values()]
        totals = list(map(sum, zip_longest(*series, fillvalue=0.0)))
        demand = sum(map(_mean, series))
        guests = {
            resources[domain]: GuestLoad(
                round(guest.cpu, 2),
                round(guest.wait, 2),
                guest.memory,
                round(_mean(self._guests[domain]), 2),
                len(self._guests[domain]) < SAMPLES,
                guest.migrated,
            )
            for domain, guest in sample.guests.items()
            if domain in resources
        }
        return HostLoad(
            cpus=sample.cpus,
            memory=sample.memory,
            cpu=round(sample.cpu, 2),
            wait=round(sum(guest.wait for guest in sample.guests.values()), 2),
            memory_free=sample.memory_free,
            cpu_pressure=round(sample.cpu_pressure, 3),
            memory_pressure=round(sample.memory_pressure, 3),
            demand=round(demand, 2),
            peak=round(max(demand, *totals), 2),
            shortage=round(_shortage([max(0.0, each - sample.cpus) for each in totals]), 2),
            lasting_memory_pressure=round(_lasting(self._stalls), 3),
            full_window=len(totals) >= SAMPLES,
            guests=guests,
        )


def _mean(series: Sequence[float]) -> float:
    return sum(islice(series, SAMPLES)) / min(len(series), SAMPLES)


def _shortage(lacking: list[float]) -> float:
    windows = [_mean(lacking[first:]) for first in range(0, len(lacking), SAMPLES)]
    recurs = len(lacking) == KEPT and min(windows) >= _LEAST_SHORTAGE
    return max(_lasting(lacking[:SAMPLES]), min(windows) if recurs else 0.0)


def _lasting(series: Sequence[float]) -> float:
    """A dip or two does not end it."""
    return min(series[0], sorted(series)[len(series) // 6])
