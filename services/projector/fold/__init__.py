"""fold(state, event): the only way in which state changes. It decides nothing."""

from collections.abc import Iterable

from reberth.events.facts import Event
from reberth.services.projector.fold import (
    definitions,
    health,
    hosts,
    plans,
    pool,
    renaming,
    resources,
    site,
    watchdogs,
)
from reberth.services.projector.state import State

FOLDS = (
    pool.folds
    | hosts.folds
    | resources.folds
    | definitions.folds
    | plans.folds
    | site.folds
    | health.folds
    | watchdogs.folds
)
FOLDS |= renaming.folds


def fold(state: State, event: Event) -> None:
    state.position = event.position
    state.at = event.at
    FOLDS[type(event)](state, event)
    if event.report:
        _note_report(state, *event.report)


def replay(events: Iterable[Event], state: State | None = None) -> State:
    state = State() if state is None else state
    for event in events:  # As `fold`, less a call for each of millions.
        state.position, state.at = event.position, event.at
        FOLDS[type(event)](state, event)
        if event.report:
            _note_report(state, *event.report)
    return state


def _note_report(state: State, host: str, seq: int) -> None:
    state.hosts[host].last_report = seq
