"""Choose the hosts that a lease gets."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from reberth.events.spec import LeaseSpec
from reberth.events.steps import Refusal
from reberth.events.support.text import counted, listing
from reberth.services.planner.effort import QUICK
from reberth.services.planner.hosts import capacity_of, condition_of, why_closed
from reberth.services.planner.model import model_of
from reberth.services.planner.moves import repair
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.tenancy import lineage

_TRIALS = 16
_TRIAL_WORK = 60_000  # Each trial compiles the pool again, so a large pool gets fewer.


def covers(tenants: Iterable[str], tenant: str | None) -> bool:
    """`acme` covers `acme/prod`, but not `acme2`."""
    return not set(lineage(tenant)).isdisjoint(tenants)


def overlap(a: LeaseSpec, b: LeaseSpec) -> bool:
    """Whether they share a moment. One may start just as the other ends."""
    starts = [each.start for each in (a, b) if each.start is not None]
    ends = [each.end for each in (a, b) if each.end is not None]
    return max(starts, default=-math.inf) < min(ends, default=math.inf)


def choose_hosts(
    situation: PlannerInput, name: str, lease: LeaseSpec, keep: tuple[str | None, ...] = ()
) -> tuple[str, ...] | Refusal:
    """The hosts of its reservations. Those in `keep` stay; None there asks for another host."""
    taken = {
        host: other
        for other, spec in sorted(situation.spec.leases.items())
        if other != name and overlap(lease, spec)
        for host in situation.leases.get(other, spec.hosts)
    }
    if lease.count is None:
        if shared := next((host for host in lease.hosts if host in taken), None):
            return Refusal(
                "lease-overlap", f"{shared} belongs to lease {taken[shared]} at that time"
            )
        return lease.hosts
    slots = (*keep, *[None] * lease.count)[: lease.count]
    matching = [
        host
        for host, spec in sorted(situation.spec.hosts.items())
        if lease.match.items() <= spec.labels.items() and host not in slots
    ]
    free = [h for h in matching if h not in taken and not why_closed(condition_of(situation, h))]
    if len(free) < slots.count(None):
        return _too_few(situation, name, slots.count(None), matching, free, taken)
    choices = (
        _with_slots_filled(slots, hosts)
        for hosts in _choices(situation, lease, free, slots.count(None))
    )
    return _first_that_works(situation, name, lease, list(dict.fromkeys(choices)))


def _too_few(
    situation: PlannerInput,
    name: str,
    wanted: int,
    matching: list[str],
    free: list[str],
    taken: dict[str, str],
) -> Refusal:
    why = [
        f"{host} belongs to lease {taken[host]}"
        if host in taken
        else f"{host} {why_closed(condition_of(situation, host))}"
        for host in matching
        if host not in free
    ]
    has = f"lease {name} needs {counted(wanted, 'matching host')} and can have {len(free)}"
    return Refusal("lease", f"{has}: {listing(why)}" if why else has)


def _with_slots_filled(slots: tuple[str | None, ...], hosts: Iterable[str]) -> tuple[str, ...]:
    newcomers = iter(sorted(hosts))
    return tuple(host or next(newcomers) for host in slots)


def _choices(
    situation: PlannerInput, lease: LeaseSpec, hosts: list[str], count: int
) -> Iterator[list[str]]:
    """The cheapest sets of hosts in turn and, as a last resort, the largest hosts."""
    resources = situation.spec.resources
    ours = {each: covers(lease.tenants, each) for each in {r.tenant for r in resources.values()}}
    cost = dict.fromkeys(hosts, 0)
    for name, host in (situation.homes | situation.arrivals).items():
        if host in cost and name in resources:
            stuck = name in situation.pinned or situation.mobility(name) == "never"
            price = len(resources) + 1 if stuck else 1
            cost[host] += -price if ours[resources[name].tenant] else price
    ranked = sorted(hosts, key=cost.__getitem__)
    for places in islice(_cheapest_first([cost[host] for host in ranked], count), _TRIALS):
        yield [ranked[place] for place in places]
    yield sorted(ranked, key=lambda h: [-n for n in capacity_of(situation, h, ())])[:count]


def _cheapest_first(costs: list[int], count: int) -> Iterator[tuple[int, ...]]:
    """Choices of `count` places in a sorted list of costs, by their sum."""
    start = tuple(range(count))
    heap, seen = [(0, start)], {start}
    while heap:
        extra, places = heapq.heappop(heap)
        yield places
        for n, place in enumerate(places):
            moved = (*places[:n], place + 1, *places[n + 1 :])
            if place + 1 < len(costs) and place + 1 not in places and moved not in seen:
                seen.add(moved)
                heapq.heappush(heap, (extra + costs[place + 1] - costs[place], moved))


def _first_that_works(
    situation: PlannerInput, name: str, lease: LeaseSpec, choices: list[tuple[str, ...]]
) -> tuple[str, ...]:
    """If none does, the cheapest, so that the caller's refusal can speak of real hosts."""
    spec = situation.spec
    trials = _TRIAL_WORK // ((len(spec.resources) + 1) * (len(spec.leases) + 1))
    if len(choices) == 1 or trials < 2:
        return choices[0]
    others = {
        other: hosts
        for other, hosts in situation.leases.items()
        if other != name and other in spec.leases and overlap(lease, spec.leases[other])
    }
    aside = model_of(spec, others).set_aside.keys()
    misplaced = {
        each.resource for each in repair(replace(situation, leases=others), QUICK).unplaced
    }
    spec = replace(spec, leases=spec.leases | {name: lease})
    for hosts in [*choices[:-1][: trials - 1], choices[-1]]:
        trial = replace(situation, spec=spec, leases=others | {name: hosts})
        left = {each.resource for each in repair(trial, QUICK).unplaced}
        if left <= misplaced and model_of(spec, trial.leases).set_aside.keys() <= aside:
            return hosts
    return choices[0]
