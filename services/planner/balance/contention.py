"""Move guests off hosts that have long been short of CPU or memory, where that pays."""

from collections.abc import Iterator
from itertools import islice

from reberth.services.planner.balance.arrangement import Arrangement, Move
from reberth.services.planner.layout import Unit

PAYBACK = 600.0  # A move must win back its cost within this.
_LEAST_GAIN = 0.1  # CPUs.
_MOST_HARM = 0.25  # To the destination, as a share of the relief.
_COMFORTABLE = 0.7  # Of a host's CPUs. The more slack a move leaves, the later the next is due.
_HEADROOM = 0.1  # Of a host's memory.
_BANDWIDTH = 500  # MiB/s, where the pool sets no limit.
_SETTING_UP = 5.0
_COPYING_CPUS = 2  # One at each end.
_HOSTS_TRIED = 4  # For each guest.


def relieve(plan: Arrangement) -> None:
    usage = plan.usage
    for host in sorted(usage.current):
        if usage.loads[host].short_of_memory:
            plan.make_first_safe(_for_memory(plan, host), "memory")
    short = {host for host in usage.current if usage.loads[host].short_of_cpu}
    while short:
        worst = max(short, key=lambda host: (usage.shortage(host), -host))
        if not plan.make_first_safe(_for_cpu(plan, worst), "cpu"):
            short.remove(worst)


def _for_cpu(plan: Arrangement, source: int) -> Iterator[Move]:
    usage, ranked = plan.usage, []
    idlest = _by_idleness(plan)
    for unit in _candidates(plan, source):
        demand, memory = usage.demand_of(unit), usage.memory_of(unit)
        relief = min(usage.shortage(source), demand)
        cost = _cost(plan, memory) / PAYBACK
        spare = min(_MOST_HARM * relief, relief - max(_LEAST_GAIN, cost))
        targets = (
            host
            for host in (idlest if spare >= 0 else ())
            if usage.harm(host, demand) <= spare and usage.has_memory(host, memory)
            if plan.suits(unit, host)
        )
        for host in islice(targets, _HOSTS_TRIED):
            strain = _added_strain(plan, source, -demand) + _added_strain(plan, host, demand)
            ranked.append((strain + cost, unit, host))
    return ((unit, host) for _, unit, host in sorted(ranked, key=lambda each: each[0]))


def _for_memory(plan: Arrangement, source: int) -> Iterator[Move]:
    """How much it lacks cannot be measured, so one guest leaves: the smallest that may do."""
    usage, idlest = plan.usage, _by_idleness(plan)
    lacking = _HEADROOM * usage.loads[source].memory - usage.memory_free[source]
    sizes = {unit: usage.memory_of(unit) for unit in _candidates(plan, source)}
    for unit in sorted(sizes, key=lambda unit: (max(0, lacking - sizes[unit]), sizes[unit])):
        for host in idlest:
            roomy = usage.memory_free[host] - sizes[unit] >= _HEADROOM * usage.loads[host].memory
            if roomy and usage.can_take(host, unit) and plan.suits(unit, host):
                yield unit, host


def _candidates(plan: Arrangement, source: int) -> list[Unit]:
    return [u for u in plan.movable(source) if plan.usage.guests(u) and plan.is_rested(u)]


def _by_idleness(plan: Arrangement) -> list[int]:
    usage = plan.usage
    return sorted(
        usage.current, key=lambda host: (usage.demand[host] - usage.loads[host].cpus, host)
    )


def _cost(plan: Arrangement, memory: int) -> float:
    """In CPU seconds."""
    bandwidth = plan.layout.spec.settings.migration_bandwidth or _BANDWIDTH
    return _COPYING_CPUS * (_SETTING_UP + memory / bandwidth)


def _added_strain(plan: Arrangement, host: int, more: float) -> float:
    cpus = plan.usage.loads[host].cpus
    over = plan.usage.demand[host] - _COMFORTABLE * cpus
    return (max(0.0, over + more) ** 2 - max(0.0, over) ** 2) / cpus
