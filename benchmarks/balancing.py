"""A day of load under our balancing, a model of Proxmox's, and none."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks import Row, _traces
from benchmarks._traces import CPUS, MEMORY, Array, Day
from reberth.events.load import SAMPLE_EVERY, HostLoad
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec
from reberth.services.agent.load.window import KEPT, SAMPLES, GuestSample, Sample, Window
from reberth.services.planner.balance.rebalance import advise
from reberth.services.planner.situation import HostCondition, PlannerInput

SIZES = (10, 30, 100)
SEED = 100  # The constants were tuned on seeds below 10.
_LASTING = ("daily cycles", "long bursts", "drift", "steady noise")
_COPIED = 500 * SAMPLE_EVERY  # MiB in one sample.
_HOURS = SAMPLE_EVERY / 3600


class Result(NamedTuple):
    unmet: float  # CPU hours.
    moves: int


class Unbalanced:
    """A migration takes a CPU at each end, and the guest stays at its source until it is over."""

    def __init__(self, day: Day) -> None:
        self.day, self.homes = day, day.homes.copy()
        self.arrived = np.full(len(day.homes), -math.inf)

    def choose(self, now: int, totals: Array) -> list[tuple[int, int]]:
        return []

    def live(self) -> Result:
        day, unmet, moves = self.day, 0.0, 0
        moving: dict[int, tuple[int, int]] = {}
        for now, demand in enumerate(day.demand):
            totals = np.bincount(self.homes, demand, day.hosts)
            for guest, (to, until) in list(moving.items()):
                totals[[self.homes[guest], to]] += 1
                if now >= until:
                    self.homes[guest], self.arrived[guest] = to, now
                    del moving[guest]
            unmet += np.maximum(totals - CPUS, 0).sum()
            for guest, to in () if moving else self.choose(now, totals):
                moving[guest] = to, now + 1 + math.ceil(day.memory[guest] / _COPIED)
                moves += 1
        return Result(unmet * _HOURS, moves)


class Ours(Unbalanced):
    """The agents' own window and the planner's own moves."""

    def __init__(self, day: Day) -> None:
        super().__init__(day)
        self._names = [f"vm{guest}" for guest in range(len(day.homes))]
        self._hosts = {f"h{host}": HostCondition() for host in range(day.hosts)}
        self._spec = PoolSpec(
            hosts=dict.fromkeys(self._hosts, HostSpec(MEMORY, CPUS)),
            resources={
                name: ResourceSpec(memory=int(memory), cpus=int(cpus))
                for name, memory, cpus in zip(self._names, day.memory, day.vcpus, strict=True)
            },
        )
        self._windows = [(Window(), -1) for _ in self._hosts]
        self._short_at = np.full(day.hosts, -math.inf)

    def choose(self, now: int, totals: Array) -> list[tuple[int, int]]:
        self._short_at[totals > CPUS] = now
        lately = np.flatnonzero(self._short_at > now - SAMPLES).tolist()
        if not any(self._report(host, now).contended for host in lately):
            return []
        homes = {name: f"h{host}" for name, host in zip(self._names, self.homes, strict=True)}
        load = {name: self._report(host, now) for host, name in enumerate(self._hosts)}
        found = advise(PlannerInput(self._spec, self._hosts, homes, load=load), (), ())
        return [(int(each.resources[0][2:]), int(each.to[1:])) for each in found.advice]

    def _report(self, host: int, now: int) -> HostLoad:
        """Samples are fed only when a report is needed, which gives the same and is quicker."""
        (window, fed), here = self._windows[host], np.flatnonzero(self.homes == host)
        for then in range(max(fed + 1, now + 1 - KEPT), now + 1):
            window.add(then * SAMPLE_EVERY, self._sample(here[self.arrived[here] <= then], then))
        self._windows[host] = window, now
        return window.report({self._names[guest]: self._names[guest] for guest in here})

    def _sample(self, here: np.ndarray, then: int) -> Sample:
        demand, memory = self.day.demand[then, here], self.day.memory[here]
        ages = (then - self.arrived[here]) * SAMPLE_EVERY
        served = min(1.0, CPUS / max(demand.sum(), 1))
        figures = zip(here.tolist(), demand.tolist(), memory.tolist(), ages.tolist(), strict=True)
        guests = {
            self._names[guest]: GuestSample(
                wants * served, wants * (1 - served), size, None if age == math.inf else age
            )
            for guest, wants, size, age in figures
        }
        return Sample(
            CPUS, float(demand.sum()) * served, MEMORY, MEMORY - int(memory.sum()), guests
        )


class Proxmox(Unbalanced):
    """Once the hosts' CPU use has varied by over 0.3 of its mean for three rounds, the one move
    that evens it most, if that is by a tenth."""

    _rounds = 0

    def choose(self, now: int, totals: Array) -> list[tuple[int, int]]:
        day, used = self.day, np.minimum(totals, CPUS)
        self._rounds = self._rounds + 1 if used.std() > 0.3 * used.mean() else 0
        if self._rounds < 3:
            return []
        use = (day.demand[now] * (used / np.maximum(totals, 1e-9))[self.homes])[:, None]
        squares = 2 * use * (use + used[None, :] - used[self.homes][:, None])
        full = np.bincount(self.homes, day.memory, day.hosts) + day.memory[:, None] > MEMORY
        squares[full] = math.inf
        guest, to = np.unravel_index(squares.argmin(), squares.shape)
        if used.var() + squares[guest, to] / day.hosts > 0.9**2 * used.var():
            return []
        self._rounds = 0
        return [(int(guest), int(to))]


def unavoidable(day: Day) -> float:
    """What is left if load flows freely between hosts. No planner can do better."""
    return float(np.maximum(day.demand.sum(axis=1) - day.hosts * CPUS, 0).sum()) * _HOURS


def compare(kind: str, hosts: int, seed: int) -> Row:
    day = _traces.day(kind, hosts, seed)
    none, ours, theirs = (rule(day).live() for rule in (Unbalanced, Ours, Proxmox))
    removable = none.unmet - unavoidable(day)
    removed = (none.unmet - ours.unmet) / removable if removable else 0.0
    measured = (
        f"{none.unmet:.1f} CPU h unmet; ours {ours.unmet:.1f} ({removed:.0%} removed) in "
        f"{ours.moves} moves; Proxmox's rule {theirs.unmet:.1f} in {theirs.moves}"
    )
    if not none.unmet:
        return Row(f"{kind}, {hosts} hosts", measured, "no move", not ours.moves)
    beaten = ours.unmet <= theirs.unmet and 2 * ours.moves <= theirs.moves
    target = "80%; " * (kind in _LASTING) + "no more unmet than Proxmox, in half the moves"
    return Row(
        f"{kind}, {hosts} hosts",
        measured,
        target,
        beaten and (removed >= 0.8 or kind not in _LASTING),
    )


def measure() -> Iterator[Row]:
    for kind in _traces.KINDS:
        for hosts in SIZES:
            yield compare(kind, hosts, SEED + hosts)
