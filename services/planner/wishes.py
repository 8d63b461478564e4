"""Find the soft rules that are not met, where resources run or are going."""

from collections import defaultdict
from collections.abc import Mapping

from reberth.events.steps import BrokenWish
from reberth.events.support.text import listing
from reberth.services.planner.clauses import (
    SOFT_RULE_SCORE,
    Clause,
    Colocation,
    Preference,
    Separation,
)
from reberth.services.planner.model import Model, model_of
from reberth.services.planner.situation import PlannerInput


def broken(situation: PlannerInput) -> dict[str, BrokenWish]:
    model = model_of(situation.spec, situation.leases)
    ends, found = situation.homes | situation.arrivals, {}
    for clause in model.clauses:
        if not clause.strict and clause.rule not in found:
            places = {name: ends[name] for name in clause.resources if name in ends}
            if wish := _judged(model, clause, places):
                found[clause.rule] = wish
    return found


def _judged(model: Model, clause: Clause, places: Mapping[str, str]) -> BrokenWish | None:
    """A priority among hosts is a ranking, which no placement breaks."""
    match clause:
        case Separation():
            against = _sharing(model, clause, places)
        case Colocation() if len(set(places.values())) > 1:
            against = list(places)
        case Preference(score=score, hosts=hosts) if score == SOFT_RULE_SCORE:
            against = [name for name in places if not hosts & model.mask([places[name]])]
        case _:
            return None
    by_host = defaultdict[str, list[str]](list)
    for name in against:
        by_host[places[name]].append(name)
    how = [f"{listing(names)} on {host}" for host, names in by_host.items()]
    return BrokenWish(tuple(against), listing(how)) if against else None


def _sharing(model: Model, clause: Separation, places: Mapping[str, str]) -> list[str]:
    """The members of one `together` group have no choice, so they count as one."""
    by_domain = defaultdict[int, list[str]](list)
    for name, host in places.items():
        by_domain[clause.domains[model.index[host]]].append(name)
    shared = (n for n in by_domain.values() if len({model.groups.of(each)[0] for each in n}) > 1)
    return [name for names in shared for name in names]
