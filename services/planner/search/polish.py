"""Keep more soft rules and even the load, without changing what is placed or how many move."""

from itertools import islice

from reberth.services.planner import preferences
from reberth.services.planner.layout import Unit
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.greedy import wanted

_EXCHANGES = 200


def polish(draft: Draft) -> Draft:
    """Give each goal the best host that the others leave it."""
    for unit in _free_units(draft):
        was = draft.moves[unit.members[0]]
        draft.recall(unit.members)
        host = draft.best_host(unit, wanted(draft.task, unit))
        draft.send(unit.members, was if host is None else host)
    return draft


def improve_preferences(draft: Draft) -> Draft:
    """Let a goal with an unmet preference choose again, ahead of one that may be in its way."""
    traits_of = draft.layout.model.traits_of
    if any(traits_of([name]).has_preferences for name in draft.moves):
        units = _free_units(draft)
        pairs = (
            (unit, other)
            for unit in units
            if _has_unmet_preference(draft, unit)
            for other in units
            if other is not unit
        )
        for unit, other in islice(pairs, _EXCHANGES):
            _choose_again(draft, unit, other)
    return draft


def _free_units(draft: Draft) -> list[Unit]:
    """Those that nothing else in the draft waits for, in their turn."""
    task = draft.task
    goals = sorted((name for name in draft.moves if name in task.goals), key=task.turn.__getitem__)
    return [u for u in draft.layout.units(goals) if all(map(task.frees_nothing, u.members))]


def _has_unmet_preference(draft: Draft, unit: Unit) -> bool:
    layout, host = draft.layout, draft.moves[unit.members[0]]
    gains = list(preferences.gains(layout, unit))
    # A preference about a partner may also be met by the partner going elsewhere.
    unmet = any(
        (gain > 0) != bool(hosts >> host & 1)
        for hosts, gain in gains[len(unit.traits.host_scores) :]
    )
    return unmet or not preferences.tiers(gains, unit.allowed & layout.open)[0] >> host & 1


def _choose_again(draft: Draft, *units: Unit) -> None:
    before = [draft.moves[unit.members[0]] for unit in units]
    lost = 0
    for unit, host in zip(units, before, strict=True):
        draft.recall(unit.members)
        lost += preferences.score(draft.layout, unit, host)
    won, sent = 0, []
    for unit in units:
        if (best := draft.best_host(unit, wanted(draft.task, unit))) is not None:
            won += preferences.score(draft.layout, unit, best)
            draft.send(unit.members, best)
            sent.append(unit)
    if len(sent) < len(units) or won <= lost:
        draft.recall(name for unit in sent for name in unit.members)
        for unit, host in zip(units, before, strict=True):
            draft.send(unit.members, host)
