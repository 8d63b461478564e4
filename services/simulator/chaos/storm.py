"""Delays, losses and repeats by the throw of the dice."""

from collections.abc import Sequence
from random import Random
from typing import get_args

from reberth.services.simulator.world.clock import Activity, FaultTiming, Mishap, Parcel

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
_MISHAPS: tuple[Mishap, ...] = get_args(Mishap)
_LATEST = 25.0


class Storm(FaultTiming):
    """Each seed has its own mix, since faults that are always on can hide one another."""

    def __init__(self, dice: Random) -> None:
        self.raging = False
        self._dice = dice
        self._brewing: tuple[Mishap, float] | None = None
        self._slow = dice.choice((0.0, 0.03, 0.15))
        self._lossy = {parcel: dice.choice((0.0, 0.05, 0.25)) for parcel in get_args(Parcel)}
        self._mishaps = dice.choice((0.0, 0.0, 0.01, 0.04))

    def takes(self, activity: Activity) -> float:
        if not self.raging:
            return super().takes(activity)
        least, most, worst = _SPANS[activity]
        return self._dice.uniform(least, worst if self._dice.random() < self._slow else most)

    def arrivals(self, parcel: Parcel) -> Sequence[float]:
        soon = self.takes("message")
        if not self.raging or self._dice.random() >= self._lossy[parcel]:
            return (soon,)
        late = self._dice.uniform(0, _LATEST)
        return self._dice.choice(((), (late,), (soon, soon), (soon, late)))

    def mishap(self) -> tuple[Mishap, float] | None:
        if self.raging and self._dice.random() < self._mishaps:
            self.brew_mishap()
        mishap, self._brewing = self._brewing, None
        return mishap if self.raging else None

    def brew_mishap(self) -> None:
        """For the next write of any controller."""
        self._brewing = self._dice.choice(_MISHAPS), self._dice.uniform(0.1, 12.0)

    def toss(self) -> bool:
        return self._dice.random() < 0.5
