"""Find running resources that break a strict rule or a lease.

This runs often and nearly always finds none, so it builds no layout.
"""

from collections.abc import Iterator

from reberth.services.planner.clauses import Limit
from reberth.services.planner.hosts import condition_of
from reberth.services.planner.model import Model, model_of
from reberth.services.planner.situation import PlannerInput


def breaches(situation: PlannerInput) -> list[str]:
    """Resources that break a strict rule or a lease where they are, or are going."""
    model = model_of(situation.spec, situation.leases)
    up = {name: n for name, n in model.index.items() if condition_of(situation, name).up}
    ends = situation.homes | situation.arrivals if situation.arrivals else situation.homes
    limited = (n for c in model.clauses if isinstance(c, Limit) for n in c.resources)
    suspects = ends if situation.leases else limited
    found = {
        name
        for name in suspects
        if (host := up.get(ends.get(name, ""))) is not None
        and name in model.traits
        and not model.traits[name].allowed >> host & 1  # The quick test, which nearly all pass.
        and not model.traits_of([name]).allowed >> host & 1
    }
    found.update(_clashing(model, ends, up))
    for name, group in model.groups.members.items():
        if name == group[0] and len({ends[n] for n in group if ends.get(n) in up}) > 1:
            found.add(name)
    return sorted(
        {mate for name in found for mate in model.groups.of(name) if ends.get(mate) in up}
    )


def _clashing(model: Model, ends: dict[str, str], up: dict[str, int]) -> Iterator[str]:
    for separation in model.apart:
        seen: dict[int, str] = {}
        for name in separation.resources:
            if (host := up.get(ends.get(name, ""))) is not None:
                other = seen.setdefault(separation.domains[host], name)
                if other != name and other not in model.traits[name].group:
                    yield from (name, other)
