"""Count how many hosts may fail at once, and name what stays down when one more does."""

from collections.abc import Collection, Iterator

from reberth.events.steps import Tolerance, Unplaced
from reberth.events.support.text import unknown
from reberth.services.planner import explain
from reberth.services.planner.effort import Budget, Effort
from reberth.services.planner.fit import pack
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.reserve.bounds import bounds
from reberth.services.planner.reserve.failure_model import FailureModel
from reberth.services.planner.reserve.moves_under_way import landed
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.tenancy import lineage

_SMALL_POOL = (16, 400)  # Hosts and resources, up to which exactness is worth waiting for.
_EXACT = Effort(steps=10_000_000, solver=3.0)
_BOUNDED = Effort(steps=700_000, solver=0.0)
_FEW_UNITS = 40


def tolerance(
    situation: PlannerInput, tenant: str | None = None, effort: Effort | None = None
) -> Tolerance:
    """With `tenant`, only that tenant's resources need to start again."""
    if tenant is not None and tenant not in (known := _tenants(situation)):
        raise unknown("tenant", tenant, known)
    failures = FailureModel(landed(situation), tenant)
    at_least, at_most, witness = bounds(failures, Budget(effort or _effort_for(situation)))
    if witness is None:
        return Tolerance(at_least, at_most, None)
    names = tuple(failures.layout.model.names(mask_of(witness)))
    return Tolerance(at_least, at_most, names, stranded(failures, witness))


def _effort_for(situation: PlannerInput) -> Effort:
    hosts, resources = _SMALL_POOL
    small = len(situation.spec.hosts) <= hosts and len(situation.homes) <= resources
    return _EXACT if small else _BOUNDED


def _tenants(situation: PlannerInput) -> list[str]:
    spec = situation.spec
    named = {resource.tenant for resource in spec.resources.values()}
    named.update(tenant for lease in spec.leases.values() for tenant in lease.tenants)
    return sorted({each for tenant in named for each in lineage(tenant)})


def stranded(failures: FailureModel, failed: Collection[int]) -> tuple[Unplaced, ...]:
    """What stays down if these hosts fail. What could not run anywhere else comes first."""
    with failures.failing(failed) as (units, survivors):
        layout = failures.layout.copy()
    resources = layout.spec.resources

    def urgency(unit: Unit) -> tuple[int, float]:
        return -max(resources[name].priority for name in unit.members), -failures.bulk(unit.need)

    stuck = {unit: None for unit in units if not layout.options(unit) & survivors}
    rest = sorted((unit for unit in units if unit not in stuck), key=urgency)
    fill = _fill_well if len(rest) <= _FEW_UNITS else _fill_quickly
    left = [*stuck, *fill(layout, rest, survivors)]
    return tuple(each for unit in left for each in explain.unplaced(layout, unit, survivors))


def _fill_well(layout: Layout, units: list[Unit], hosts: int) -> Iterator[Unit]:
    """Yields the units that fit in no arrangement of the earlier ones, and puts the rest."""
    budget = Budget(Effort(steps=100_000, solver=0.0))
    taken: dict[Unit, int] = {}
    for unit in units:
        packing = pack(layout, [*taken, unit], hosts, budget)
        if packing.fits:
            taken = dict(zip([*taken, unit], packing.hosts, strict=True))
        else:
            yield unit
    for unit, host in taken.items():
        for name in unit.members:
            layout.put(name, host)


def _fill_quickly(layout: Layout, units: list[Unit], hosts: int) -> Iterator[Unit]:
    too_full: dict[tuple[int, ...], int] = {}
    for unit in units:
        for host in bits(layout.options(unit) & hosts & ~too_full.setdefault(unit.need, 0)):
            if layout.fits(unit.need, host):
                for name in unit.members:
                    layout.put(name, host)
                break
            too_full[unit.need] |= 1 << host
        else:
            yield unit
