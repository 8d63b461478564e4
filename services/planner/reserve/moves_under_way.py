"""Work out how the pool may stand once its planned and running moves have ended."""

from collections.abc import Collection

from msgspec.structs import replace

from reberth.events.steps import Step
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.situation import PlannerInput


def landed(situation: PlannerInput) -> PlannerInput:
    """Every start and every move has arrived."""
    if not situation.arrivals:
        return situation
    return replace(situation, homes=situation.staying() | situation.arrivals, arrivals={})


def settled(situation: PlannerInput, busy: Collection[str]) -> PlannerInput:
    """As `landed`, and the `busy` resources have stopped or are free to move again."""
    still = landed(situation)
    stopping = situation.unprotected.intersection(busy)
    return replace(
        still,
        homes={name: host for name, host in still.homes.items() if name not in stopping},
        pinned={name: why for name, why in still.pinned.items() if name not in busy},
    )


def turned_back(situation: PlannerInput) -> PlannerInput:
    """Every start has arrived, and every move has failed."""
    return replace(situation, homes=situation.arrivals | situation.staying(), arrivals={})


def has_moves(situation: PlannerInput) -> bool:
    return not situation.homes.keys().isdisjoint(situation.arrivals)


def moved_once(situation: PlannerInput, steps: tuple[Step, ...]) -> PlannerInput:
    """Where the second part of a plan begins. It may not move the same resources again."""
    moved = dict.fromkeys((step.resource for step in steps), "is already moving")
    return replace(situation_after(situation, steps), pinned=situation.pinned | moved)


def one_after_another(first: tuple[Step, ...], then: tuple[Step, ...]) -> tuple[Step, ...]:
    done = tuple(range(len(first)))
    later = (replace(s, after=tuple(len(first) + n for n in s.after) or done) for s in then)
    return (*first, *later)
