"""The pool at any past moment. A replay only folds: it decides nothing and has no effects."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from reberth.events.chain import Snapshot
from reberth.events.errors import BadInput, ReberthError
from reberth.events.facts import Event
from reberth.events.views import Status
from reberth.services.audit.log_times import LogTimes
from reberth.services.audit.moments import Moment
from reberth.services.audit.sources import Files, Source, Stored
from reberth.services.projector import snapshot, views
from reberth.services.projector.fold import fold
from reberth.services.projector.state import State

if TYPE_CHECKING:
    from reberth.events.redis.log import Log


def state_at(history: Source, moment: Moment | None = None) -> State:
    """After every event up to and including the moment; with None, after the last."""
    return next(states_at(history, [moment]))


def states_at(history: Source, moments: Sequence[Moment | None]) -> Iterator[State]:
    """In one pass, so the moments must be in order. Each state is good until the next is taken."""
    state, waiting = State(), list(moments)
    if isinstance(history, Stored) and history.until is None:
        times = LogTimes(history.log)
        waiting = [moment and times.settled(moment) for moment in moments]
    for part in history.read():
        if isinstance(part, Snapshot):
            state = resumed(state, part)
            continue
        events = part.events()
        while waiting and (stop := _first_beyond(events, waiting[0])) < len(events):
            advance(state, events[:stop])
            yield _reached(state, waiting.pop(0))
            events = events[stop:]
        if not waiting:
            return
        advance(state, events)
    if isinstance(history, Files) and not state.position:
        raise BadInput("empty-log", "the file holds no events")
    for moment in waiting:
        yield _reached(state, moment)


def shortcut(log: "Log", moment: Moment | None) -> Stored:
    """The server's log from its latest snapshot, where that is not past the moment."""
    if saved := log.snapshot():
        with suppress(ReberthError):  # A snapshot that is refused: the log has it all.
            at = snapshot.decode(saved.data, saved.definitions).at
            if not (moment and moment.is_before(saved.head.position, at)):
                return Stored(log, start=saved)
    return Stored(log)


def resumed(state: State, base: Snapshot) -> State:
    """The state to go on from, when a snapshot comes up in a history."""
    if state.position == 0:
        return snapshot.decode(base.data, base.definitions)
    if state.position != base.head.position:
        raise _gap(state, base.head.position + 1)
    return state


def advance(state: State, events: Iterable[Event]) -> None:
    with _consistent(state):
        for event in events:
            if event.position != state.position + 1:
                raise _gap(state, event.position)
            fold(state, event)
    vars(state).clear()  # Marks for the publisher, which would pile up for as long as the log is.


def status(state: State) -> Status:
    with _consistent(state):
        return views.status(state)


@contextmanager
def _consistent(state: State) -> Iterator[None]:
    """The fold trusts its log. A file may have been edited."""
    try:
        yield
    except (LookupError, AttributeError, StopIteration) as error:
        message = f"event {state.position} does not fit what came before it ({error!r:.200})"
        raise BadInput("bad-history", message) from None


def _first_beyond(events: list[Event], moment: Moment | None) -> int:
    if moment is None:
        return len(events)
    return bisect_left(events, True, key=lambda event: moment.is_before(event.position, event.at))


def _reached(state: State, moment: Moment | None) -> State:
    if moment and state.position and moment.is_before(state.position, state.at):
        cause = "it was archived, or the two moments are the wrong way round"
        raise BadInput("bad-moment", f"{moment} lies before event {state.position}: {cause}")
    if moment and moment.position is not None and moment.position > state.position:
        raise BadInput("bad-moment", f"there is no {moment}; the log ends at {state.position}")
    return state


def _gap(state: State, found: int) -> BadInput:
    message = f"expected event {state.position + 1}, not {found}"
    return BadInput("bad-history", f"{message}; give files oldest first, or run `reberth verify`")
