"""Limit a search by its work and never by time, so that the same input gives the same plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec import Struct


class Effort(Struct, frozen=True):
    """The most work that one search may do."""

    steps: int  # Of our own searches; one step is about one look at one host.
    solver: float  # In CP-SAT's deterministic seconds.
    seed: int = 0  # With another, the same work looks elsewhere.

    def times(self, factor: int, seed: int = 0) -> "Effort":
        return Effort(self.steps * factor, self.solver * factor, seed)


QUICK = Effort(steps=0, solver=0.0)
FULL = Effort(steps=500_000, solver=0.3)


_PAUSE_EVERY = 5000  # Steps, or a few milliseconds.

# A thread whose work can wait sets this to something that blocks while other work is urgent.
pause_with: ContextVar[Callable[[], object] | None] = ContextVar("pause_with", default=None)


def pause() -> None:
    """For long loops. It can delay a result, and never changes one."""
    if wait := pause_with.get():
        wait()


class Budget:
    """What is left of an effort. A spent budget means "not known", never "impossible"."""

    def __init__(self, effort: Effort) -> None:
        self.steps = effort.steps
        self.solver = effort.solver
        self.seed = effort.seed
        self._pause_at = effort.steps

    def spend(self, steps: int) -> bool:
        self.steps -= steps
        if self.steps < self._pause_at:
            self._pause_at = self.steps - _PAUSE_EVERY
            pause()
        return self.steps >= 0

    @contextmanager
    def part(self, steps: float, solver: float = 0.0) -> Iterator["Budget"]:
        """At most this much of it, so that one question cannot starve those that follow."""
        lent = Effort(max(0, min(int(steps), self.steps)), min(solver, self.solver), self.seed)
        part = Budget(lent)
        yield part
        self.steps -= lent.steps - part.steps
        self.solver -= lent.solver - part.solver
