"""Thinking that is repeated whenever the pool changes: one thought at a time, and not too often."""

from collections.abc import Callable
from typing import TypeVar

from reberth.services.controller.context import Context
from reberth.services.controller.turn import BackgroundResult
from reberth.services.projector.resource_status import status_of

T = TypeVar("T")


class PeriodicTask:
    def __init__(self, name: str, *, urgent: bool = True) -> None:
        self.thinking = False
        self._name = name
        self._urgent = urgent
        self._seen: object = None

    def is_due(self, ctx: Context, pause: float, occasion: object = None) -> bool:
        """A new `occasion` does not wait for the pause."""
        mark = (ctx.revision, occasion)
        if self.thinking or mark == self._seen:
            return False
        if not ctx.timers.every(("pool", self._name, "pause"), pause, occasion):
            return False
        self._seen = mark
        return True

    def think(self, ctx: Context, work: Callable[[], T], then: Callable[[T], None]) -> None:
        def answered(answer: BackgroundResult) -> None:
            self.thinking = False
            fault = answer.error and f"the {self._name} could not be worked out: {answer.error!r}"
            ctx.alert("internal-error", self._name, fault or None)
            if answer.error is None:
                then(answer.value)

        self.thinking = True
        ctx.think(work, answered, urgent=self._urgent)


def pause_for(ctx: Context) -> float:
    """A larger pool takes longer to think about, so it is thought about less often."""
    return 1.0 + len(ctx.state.resources) // 5000


def settling(ctx: Context) -> frozenset[str]:
    """Resources that cannot be moved only because something is happening to them."""
    state, index = ctx.state, ctx.index
    busy = (*index.pinned, *index.arrivals)
    return frozenset(name for name in busy if not status_of(state, state.resources[name]).settled)


def align_alerts(ctx: Context, code: str, messages: dict[str, str]) -> None:
    """Leave exactly these alerts of one code raised."""
    over = [a.subject for a in ctx.state.alerts.values() if a.code == code]
    for subject in dict.fromkeys([*over, *messages]):
        ctx.alert(code, subject, messages.get(subject))
