"""Work out a host's capacity, and whether it takes new work."""

from reberth.services.planner.situation import HostCondition, PlannerInput
from reberth.services.planner.vectors import UNLIMITED, Vector

_NOT_REPORTED = HostCondition(up=False)


def condition_of(situation: PlannerInput, host: str) -> HostCondition:
    return situation.hosts.get(host, _NOT_REPORTED)


def why_closed(condition: HostCondition) -> str | None:
    if not condition.up:
        return "is not up"
    return condition.closed or ("is in maintenance" if condition.maintenance else None)


def runs(condition: HostCondition, driver: str) -> bool:
    return condition.drivers is None or driver in condition.drivers


def capacity_of(situation: PlannerInput, host: str, dimensions: tuple[str, ...]) -> Vector:
    declared, reported = situation.spec.hosts[host], condition_of(situation, host)
    memory = reported.memory if declared.memory is None else declared.memory
    cpus = reported.cpus if declared.cpus is None else declared.cpus
    return (
        UNLIMITED if memory is None else memory,
        # Rounding first keeps 100 x 1.15 from becoming 114.
        UNLIMITED if cpus is None else int(round(cpus * situation.spec.settings.cpu_ratio, 6)),
        *[declared.capacity.get(name, 0) for name in dimensions[2:]],
    )


def unmanaged(condition: HostCondition, zero: Vector) -> Vector:
    return (condition.unmanaged_memory, condition.unmanaged_cpus, *zero[2:])
