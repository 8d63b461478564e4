"""Draw random delays, lost and repeated messages, and failed writes."""

from collections.abc import Sequence
from random import Random
from typing import get_args

from reberth.services.simulator.world.clock import Activity, FaultTiming, MessageKind, WriteFault

# The usual range in seconds, and the longest on a bad day.
_SPANS: dict[Activity, tuple[float, float, float]] = {
    "message": (0.0005, 0.005, 0.3),
    "look": (0.0, 0.0, 0.8),
    "think": (0.001, 0.05, 6.0),
    "boot": (0.3, 4.0, 20.0),
    "start": (0.1, 4.0, 25.0),
    "stop": (0.1, 4.0, 20.0),
    "copy": (0.3, 6.0, 20.0),
    "switchover": (0.1, 6.0, 25.0),
    "linger": (1.0, 35.0, 35.0),
    "switch": (0.1, 2.0, 25.0),
    "status": (0.05, 0.5, 15.0),
}
_WRITE_FAULTS: tuple[WriteFault, ...] = get_args(WriteFault)
_LATEST = 25.0


class Storm(FaultTiming):
    """Random timing. Each seed has its own mix, since constant faults can hide one another."""

    def __init__(self, dice: Random) -> None:
        self.active = False
        self._dice = dice
        self._next_write_fault: tuple[WriteFault, float] | None = None
        self._slow = dice.choice((0.0, 0.03, 0.15))
        self._lossy = {kind: dice.choice((0.0, 0.05, 0.25)) for kind in get_args(MessageKind)}
        self._write_fault_rate = dice.choice((0.0, 0.0, 0.01, 0.04))

    def takes(self, activity: Activity) -> float:
        if not self.active:
            return super().takes(activity)
        least, most, worst = _SPANS[activity]
        return self._dice.uniform(least, worst if self._dice.random() < self._slow else most)

    def arrivals(self, kind: MessageKind) -> Sequence[float]:
        soon = self.takes("message")
        if not self.active or self._dice.random() >= self._lossy[kind]:
            return (soon,)
        late = self._dice.uniform(0, _LATEST)
        return self._dice.choice(((), (late,), (soon, soon), (soon, late)))

    def write_fault(self) -> tuple[WriteFault, float] | None:
        if self.active and self._dice.random() < self._write_fault_rate:
            self.fail_next_write()
        fault, self._next_write_fault = self._next_write_fault, None
        return fault if self.active else None

    def fail_next_write(self) -> None:
        """For the next write of any controller."""
        self._next_write_fault = self._dice.choice(_WRITE_FAULTS), self._dice.uniform(0.1, 12.0)

    def toss(self) -> bool:
        return self._dice.random() < 0.5
