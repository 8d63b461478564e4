"""What every decision is given: the state, the time, and the means to record what it decides."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeVar

from reberth.events import facts
from reberth.services.controller.hosts.liveness import Liveness
from reberth.services.controller.timers import Timers
from reberth.services.controller.turn import BackgroundResult, BackgroundWork, Now, Turn
from reberth.services.planner.situation import PlannerInput
from reberth.services.projector import planner_input
from reberth.services.projector.fold import fold
from reberth.services.projector.index import Index, index_of
from reberth.services.projector.state import State

T = TypeVar("T")


class Context:
    def __init__(self, state: State, token: str) -> None:
        self.state = state
        self.token = token
        self.now = Now(0.0, 0.0)
        self.turn = Turn()
        self.liveness = Liveness()
        self.timers = Timers()
        self.dirty = False  # Something happened that the decisions have not seen yet.
        self._cause: int | None = None
        self._actor: str | None = None
        self._memos: dict[type, Any] = {}
        self._numbers = count(1)
        self._waiting: dict[int, Callable[[BackgroundResult], None]] = {}

    def record(self, event: facts.Event, cause: int | None = None) -> int:
        """Add an event to this turn and fold it at once. Returns its position."""
        event.v = facts.FORMAT_VERSION
        event.position = self.state.position + 1
        event.at = max(round(self.now.wall, 3), self.state.at)
        event.cause = cause or self._cause
        event.actor = self._actor
        fold(self.state, event)
        self.turn.events.append(event)
        self.dirty = True
        return event.position

    @contextmanager
    def because(self, cause: int | None, actor: str) -> Iterator[None]:
        """What is recorded meanwhile follows from this event, on this actor's word."""
        self._cause, self._actor = cause, actor
        try:
            yield
        finally:
            self._cause = self._actor = None

    def alert(self, code: str, subject: str, message: str | None, cause: int | None = None) -> None:
        """Raise, reword or, with None, clear an alert. Saying the same again records nothing."""
        raised = self.state.alerts.get(f"{code} {subject}")
        if message is None:
            if raised:
                self.record(facts.AlertCleared(code=code, subject=subject), raised.position)
        elif raised is None or raised.message != message:
            self.record(facts.AlertRaised(code=code, subject=subject, message=message), cause)

    def alerting(self, code: str, subject: str = "") -> bool:
        return f"{code} {subject}" in self.state.alerts

    def reconsider(self, host: str) -> None:
        """Have a host's decisions run again though the log says nothing new of it."""
        self.index.undecided.hosts[host] = None
        self.dirty = True

    def think(
        self,
        work: Callable[[], Any],
        then: Callable[[BackgroundResult], None],
        *,
        urgent: bool = True,
    ) -> None:
        """Have `work` run beside the control loop. The pool may change before `then` is called."""
        number = next(self._numbers)
        self._waiting[number] = then
        self.turn.background.append(BackgroundWork(number, work, urgent))

    def answered(self, answer: BackgroundResult) -> None:
        if then := self._waiting.pop(answer.id, None):
            then(answer)
            self.dirty = True

    @property
    def thinking(self) -> bool:
        return bool(self._waiting)

    def memo(self, kind: type[T]) -> T:
        """One decision's own notes, which last as long as this leader does."""
        if kind not in self._memos:
            self._memos[kind] = kind()
        memo: T = self._memos[kind]
        return memo

    def situation(self, forgive: bool = False) -> PlannerInput:
        return planner_input.situation(self.state, self.liveness.silent, forgive)

    @property
    def index(self) -> Index:
        return index_of(self.state)

    @property
    def revision(self) -> int:
        """Rises whenever `situation()` may have changed."""
        return self.index.revision + self.liveness.changes
