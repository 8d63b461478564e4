"""The time of day for leases, expiries and stamps. A jump counts only once it has lasted."""

import math

from reberth.services.controller.turn import Now

JUMP = 5.0  # A smaller change is drift.
BELIEVED_AFTER = 60.0
FAR_AHEAD = 60.0  # A stamp that is further ahead than this came from a clock that was wrong.


class WallClock:
    def __init__(self) -> None:
        self._offset: float | None = None  # From the monotonic clock.
        self._jumped_at = math.inf

    def steady(self, now: Now) -> Now:
        offset = now.wall - now.monotonic
        if self._offset is not None and abs(offset - self._offset) > JUMP:
            self._jumped_at = min(self._jumped_at, now.monotonic)
            if now.monotonic < self._jumped_at + BELIEVED_AFTER:
                return Now(now.monotonic, now.monotonic + self._offset)
        self._offset, self._jumped_at = offset, math.inf
        return now


def has_jumped(before: Now, now: Now) -> bool:
    return abs((now.wall - before.wall) - (now.monotonic - before.monotonic)) > JUMP


def stamp(wall: float, previous: float) -> float:
    """Controllers' clocks differ a little, and that must not make the log run backwards."""
    return previous if wall < previous <= wall + FAR_AHEAD else round(wall, 3)


def age(at: float, wall: float) -> float:
    """What was stamped far ahead would otherwise never grow old."""
    return math.inf if at > wall + FAR_AHEAD else max(wall - at, 0.0)
