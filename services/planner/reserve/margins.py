"""Prove that whole families of failures are survived, without trying any of them.

Restart the displaced loads one by one in a fixed order, each on any host that has room. If one
finds none, then every host that it may use is nearly full of earlier loads. So when the
survivors would absorb more than the failed hosts can send, no load is ever left over. Each
failed host adds to one side of that inequality and takes from the other, whichever others fail
with it, so the worst failure is simply the hosts that cost the most.
"""

from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest
from itertools import accumulate, takewhile
from math import gcd
from typing import NamedTuple

from reberth.services.planner.effort import Budget
from reberth.services.planner.reserve.failure_model import FailureModel, Load
from reberth.services.planner.vectors import Vector

_STAGES = 16  # Sizes are rounded up to about this many, for each set of allowed hosts.


class Margin(NamedTuple):
    """One stage of the restart is safe while the failed hosts together cost less than `limit`."""

    costs: list[int]
    limit: int
    covers: int  # However they are chosen, this many hosts cost less.

    def holds(self, failed: Iterable[int], others: Iterable[int] = (), more: int = 0) -> bool:
        """Whether it is safe to lose `failed` and any `more` of the `others`."""
        cost = self.costs.__getitem__
        return sum(map(cost, failed)) + sum(nlargest(more, map(cost, others))) < self.limit


def margins(failures: FailureModel, enough: int, budget: Budget) -> list[Margin] | None:
    """The margins that do not cover `enough` failures. None when this proof does not apply."""
    if failures.split:
        return None
    orders: list[Callable[[Load], tuple[float, ...]]] = [
        lambda load: (load.allowed.bit_count(), not load.apart, -failures.bulk(load.size))
    ]
    if any(load.apart for load in failures.kinds):
        orders.append(lambda load: (load.allowed.bit_count(), -failures.bulk(load.size)))
    found = []
    for order in orders:
        short = _short_margins(failures, sorted(failures.kinds, key=order), enough, budget)
        if short is None:
            break
        if not short:
            return short
        found.append(short)
    return max(found, key=lambda short: min(each.covers for each in short), default=None)


def _short_margins(
    failures: FailureModel, loads: Sequence[Load], enough: int, budget: Budget
) -> list[Margin] | None:
    by_hosts: dict[int, list[int]] = {}
    for place, load in enumerate(loads):
        by_hosts.setdefault(load.allowed, []).append(place)
    short = []
    for allowed, own in by_hosts.items():
        rivals = [place for hosts, each in by_hosts.items() if hosts & allowed for place in each]
        queue = sorted({place for place in rivals if place < own[-1]}.union(own))
        ends = _stage_ends([loads[place] for place in own])
        if not budget.spend(len(by_hosts) // 8 + len(queue) + 3 * len(ends) * len(failures.free)):
            return None
        sent, stage, last = _Sent(failures), [], {own[end] for end in ends}
        for place in queue:
            sent.add(loads[place])
            if loads[place].allowed == allowed:
                stage.append(loads[place])
            if place in last:
                if (margin := _best_margin(failures, stage, sent, enough)).covers < enough:
                    short.append(margin)
                stage = []
    return short


def _stage_ends(loads: Sequence[Load]) -> list[int]:
    looks = [(load.size, not load.apart) for load in loads]
    ends = [place for place in range(len(loads) - 1) if looks[place] != looks[place + 1]]
    stride = len(ends) // _STAGES + 1
    return [*ends[stride - 1 :: stride], len(loads) - 1]


class _Sent:
    """The loads restarted so far, weighed by each dimension and, last, by their number."""

    def __init__(self, failures: FailureModel) -> None:
        self._kinds = failures.kinds
        scales = range(failures.dimensions + 1)
        self.by_host = [[0] * (len(failures.free) + 1) for _ in scales]  # The last: `LOST_HOST`.
        self.grain = [0 for _ in scales]  # Every sum of weights is a multiple of this.
        # For a scale and a dimension, the lowest ratio of weight to room taken.
        self.density: dict[tuple[int, int], tuple[int, int]] = {}
        self._sizes: set[Vector] = set()

    def add(self, load: Load) -> None:
        weights = (*load.size, 1)
        for sums, weight in zip(self.by_host, weights, strict=True):
            for host in self._kinds[load]:
                sums[host] += weight
        if load.size in self._sizes:
            return
        self._sizes.add(load.size)
        for scale, weight in enumerate(weights):
            self.grain[scale] = gcd(self.grain[scale], weight)
            for dimension, room in enumerate(load.size):
                lowest, per = self.density.get((scale, dimension), (1, 0))
                if weight * per < lowest * room:
                    self.density[scale, dimension] = (weight, room)

    def absorbed(self, free: Vector, size: Vector, scale: int, plenty: int) -> int:
        """The least weight that a host has taken by the time it has no room for `size`."""
        least = plenty
        for dimension, need in enumerate(size):
            if need:
                taken = _round_up(max(free[dimension] - need + 1, 0), self.grain[dimension])
                weight, room = self.density[scale, dimension]
                least = min(least, _round_up(-(-taken * weight // room), self.grain[scale] or 1))
        return least


def _round_up(number: int, grain: int) -> int:
    return -(-number // grain) * grain


def _best_margin(failures: FailureModel, stage: Sequence[Load], sent: _Sent, enough: int) -> Margin:
    sizes = {load.size for load in stage}
    largest = tuple(map(max, zip(*sizes, strict=True)))
    lightest = (*map(min, zip(*sizes, strict=True)), 1)
    barred = max(sum(failures.aparts[rule].widest for rule in load.apart) for load in stage)
    allowed = stage[0].allowed
    found = []
    for scale, sums in enumerate(sent.by_host):
        plenty = sum(sums)
        by_room = {free: sent.absorbed(free, largest, scale, plenty) for free in {*failures.free}}
        absorbed = [
            by_room[free] if allowed >> host & 1 else 0 for host, free in enumerate(failures.free)
        ]
        limit = sum(absorbed) - sum(nlargest(barred, absorbed)) - sums[-1] + lightest[scale]
        costs = [taken + weight for taken, weight in zip(absorbed, sums, strict=False)]
        worst = accumulate(sorted((costs[host] for host in failures.counted), reverse=True))
        found.append(Margin(costs, limit, len(list(takewhile(limit.__gt__, worst)))))
        if found[-1].covers >= enough:
            break
    return max(found, key=lambda margin: margin.covers)
