"""What every decision is given: the state, the time, and the means to record what it decides."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.services.controller import wall_clock
from reberth.services.controller.hosts.liveness import Liveness
from reberth.services.controller.hosts.loads import Loads
from reberth.services.controller.leader_state import LeaderState
from reberth.services.controller.timers import Clock
from reberth.services.controller.turn import BackgroundResult, BackgroundWork, Now, Turn
from reberth.services.planner.situation import PlannerInput
from reberth.services.projector import planner_input
from reberth.services.projector.changes import Changes
from reberth.services.projector.fold import fold
from reberth.services.projector.index import Index, index_of
from reberth.services.projector.state import State


class Context:
    def __init__(self, state: State, token: str) -> None:
        self.state = state
        self.token = token
        self.now = Now(0.0, 0.0)
        self.turn = Turn()
        self.clock = Clock()
        self.liveness = Liveness()
        self.loads = Loads()
        self.leader = LeaderState(self.clock)
        self.dirty = False  # Something happened that the decisions have not seen yet.
        self._cause: int | None = None
        self._actor: str | None = None
        self._report: tuple[str, int] | None = None
        self._numbers = count(1)
        self._waiting: dict[int, Callable[[BackgroundResult], None]] = {}

    def record(self, event: facts.Event, cause: int | None = None) -> int:
        """Add an event to this turn and fold it at once. Returns its position."""
        event.v = facts.FORMAT_VERSION
        event.position = self.state.position + 1
        event.at = wall_clock.stamp(self.now.wall, self.state.at)
        event.cause = cause or self._cause
        event.actor = self._actor
        event.report = event.report or self._report
        fold(self.state, event)
        self.turn.events.append(event)
        self.dirty = True
        return event.position

    @contextmanager
    def because(self, cause: int | None, actor: str) -> Iterator[None]:
        """What is recorded meanwhile follows from this event, and is this actor's doing."""
        self._cause, self._actor = cause, actor
        try:
            yield
        finally:
            self._cause = self._actor = None

    @contextmanager
    def told_by(self, host: str, seq: int) -> Iterator[None]:
        """What is recorded meanwhile comes from this report."""
        self._report = host, seq
        try:
            yield
        finally:
            self._report = None

    def alert(
        self, code: Alert, subject: str, message: str | None, cause: int | None = None
    ) -> None:
        """Raise, reword or, with None, clear an alert. Saying the same again records nothing."""
        alerts = self.state.alerts
        raised = alerts.get(code.key(subject)) if alerts else None
        if message is None:
            if raised:
                self.record(facts.AlertCleared(code=code.value, subject=subject), raised.position)
        elif raised is None or raised.message != message:
            self.record(facts.AlertRaised(code=code.value, subject=subject, message=message), cause)

    def set_alerts(self, code: Alert, messages: Mapping[str, str]) -> None:
        """Leave exactly these alerts of one code raised, by subject."""
        for subject in dict.fromkeys([*self.raised(code), *messages]):
            self.alert(code, subject, messages.get(subject))

    def raised(self, code: Alert) -> list[str]:
        """The subjects of this alert, for whoever has to clear it."""
        return [each.subject for each in self.state.alerts.values() if each.code == code]

    @property
    def undecided(self) -> Changes:
        """The hosts and resources that have changed since their decisions last ran."""
        return self.index.undecided

    def age(self, at: float) -> float:
        """Seconds since an event was stamped."""
        return wall_clock.age(at, self.now.wall)

    def reconsider(self, host: str) -> None:
        """Have a host's decisions run again though the log says nothing new of it."""
        self.undecided.hosts[host] = None
        self.dirty = True

    def in_background(
        self, work: Callable[[], Any], then: Callable[[BackgroundResult], None], urgent: bool
    ) -> None:
        """For `background.submit` alone."""
        number = next(self._numbers)
        self._waiting[number] = then
        self.turn.background.append(BackgroundWork(number, work, urgent))

    def take_result(self, result: BackgroundResult) -> None:
        if then := self._waiting.pop(result.id, None):
            then(result)
            self.dirty = True

    @property
    def awaits_background(self) -> bool:
        return bool(self._waiting)

    def situation(self, forgive: bool = False) -> PlannerInput:
        load = self.loads.usable(self.now.monotonic, self._is_down)
        return planner_input.situation(self.state, self.liveness.silent, forgive, load)

    def _is_down(self, host: str) -> bool:
        return host in self.state.hosts and self.state.hosts[host].state != "up"

    @property
    def index(self) -> Index:
        return index_of(self.state)

    @property
    def revision(self) -> int:
        """Rises whenever `situation()` may have changed."""
        return self.index.revision + self.liveness.changes
