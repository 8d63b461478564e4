"""A point in history, given as a position or as a time."""

import re
import time
from typing import NamedTuple

from reberth.events.errors import BadInput
from reberth.events.support.text import timestamp
from reberth.events.support.units import parse_duration, parse_time, shown


class Moment(NamedTuple):
    position: int | None = None
    at: float | None = None

    def __str__(self) -> str:
        return f"event {self.position}" if self.at is None else timestamp(self.at)

    def is_before(self, position: int, at: float) -> bool:
        return position > self.position if self.position is not None else at > (self.at or 0)

    def is_after(self, position: int, at: float) -> bool:
        return position < self.position if self.position is not None else at < (self.at or 0)


def parse(text: str, now: float | None = None) -> Moment:
    """`1200` or `#1200`, an RFC 3339 time, `now`, or an age such as `2h` or `2h ago`."""
    word = text.strip().lower()
    if re.fullmatch("#?[0-9]{1,18}", word):
        return Moment(position=int(word.removeprefix("#")))
    if re.match("[0-9]{4}-", word):
        return Moment(at=parse_time(text))
    try:
        age = 0 if word == "now" else parse_duration(word.removeprefix("-").removesuffix("ago"))
    except BadInput:
        forms = "a position, a time such as 2030-01-31T22:00:00Z, or an age such as 2h"
        raise BadInput("bad-time", f"{shown(text)} is not {forms}") from None
    return Moment(at=max(0, (time.time() if now is None else now) - age))
