"""Work out where resources will be once a plan is done."""

from collections.abc import Iterable

from msgspec.structs import replace

from reberth.events.steps import Step
from reberth.services.planner.situation import PlannerInput


def situation_after(situation: PlannerInput, steps: Iterable[Step]) -> PlannerInput:
    homes, arrivals = dict(situation.homes), dict(situation.arrivals)
    for step in steps:
        arrivals.pop(step.resource, None)
        if step.to is None:
            homes.pop(step.resource, None)
        else:
            homes[step.resource] = step.to
    return replace(situation, homes=homes, arrivals=arrivals)
