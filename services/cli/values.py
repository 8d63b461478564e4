"""Parse the values of flags."""

from collections.abc import Iterable

import typer

from reberth.events.errors import BadInput
from reberth.events.support import units


def duration(typed: str) -> float:
    try:
        return units.parse_duration(typed)
    except BadInput as error:
        raise typer.BadParameter(error.message) from None


def moment(typed: str, now: float) -> float:
    """An RFC 3339 time, `now`, or a while from now such as `+2h`."""
    if typed.lower() == "now":
        return now
    return now + units.parse_duration(typed) if typed.startswith("+") else units.parse_time(typed)


def names(typed: Iterable[str] | None) -> tuple[str, ...]:
    """A flag may be repeated, or hold a list with commas."""
    split = (name.strip() for each in typed or () for name in each.split(","))
    return tuple(dict.fromkeys(filter(None, split)))


def pairs(flag: str, typed: Iterable[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in typed or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise BadInput("usage", f"{flag} takes KEY=VALUE, not {units.shown(pair)}")
        if found.setdefault(key, value) != value:
            raise BadInput("usage", f"{flag} gives {units.shown(key)} two values")
    return found
