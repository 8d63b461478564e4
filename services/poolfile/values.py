"""Kinds of single value. Each knows how it is read, written and described to an editor."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, get_args

from reberth.events.errors import BadInput
from reberth.events.support import units
from reberth.events.support.text import suggestion, timestamp
from reberth.events.support.units import shown
from reberth.services.poolfile.problems import Findings, Place

Schema = dict[str, Any]

MOST_TEXT = 2**20
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "off", "0"), False)


class Kind(ABC):
    @abstractmethod
    def read(self, value: Any, place: Place, found: Findings) -> Any:
        """Raise BadInput if the whole value is useless; report faults inside it to `found`."""

    @abstractmethod
    def write(self, value: Any) -> Any: ...

    @abstractmethod
    def schema(self) -> Schema: ...


class Scalar(Kind):
    def __init__(
        self,
        parse: Callable[[Any], Any],
        schema: Schema,
        spell: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        self.parse, self._schema, self._spell = parse, schema, spell

    def read(self, value: Any, place: Place, found: Findings) -> Any:
        return self.parse(value)

    def write(self, value: Any) -> Any:
        return self._spell(value)

    def schema(self) -> Schema:
        return self._schema


def expected(what: str, value: object) -> BadInput:
    return BadInput("bad-value", f"expected {what}, not {shown(value)}")


def text(value: Any) -> str:
    """Numbers and booleans count as text, as in `plug = 4`. It may be secret: never quote it."""
    if isinstance(value, bool | float) or (isinstance(value, int) and value.bit_length() < 256):
        return str(value).lower()
    if not isinstance(value, str):
        raise BadInput("bad-value", "expected text; put it in quotes")
    if len(value) > MOST_TEXT:
        raise BadInput("too-large", "this text is over the limit of 1 MiB")
    if _UNSTORABLE.search(value):
        raise BadInput("bad-value", "text may not hold a NUL or half a surrogate pair")
    return value


def line(value: Any) -> str:
    read = text(value)
    if not read.isprintable():
        raise BadInput("bad-value", "this may not hold a line break or other control character")
    return read


def flag(value: Any) -> bool:
    truth = _TRUTH.get(text(value).strip().lower()) if isinstance(value, str | int) else None
    if truth is None:
        raise expected("true or false", value)
    return truth


def name(value: Any) -> str:
    return units.valid_name(text(value) if type(value) is int else value)


def whole(least: int = 0, most: int = 10**9) -> Scalar:
    def parse(value: Any) -> int:
        quoted = isinstance(value, str) and re.fullmatch(r"\s*[+-]?[0-9]{1,20}\s*", value)
        number = int(value) if quoted or (type(value) is float and value.is_integer()) else value
        if type(number) is not int or not least <= number <= most:
            raise expected(f"a whole number from {least:,} to {most:,}", value)
        return number

    return Scalar(parse, {"type": "integer", "minimum": least, "maximum": most})


def choice(literal: Any) -> Scalar:
    options: tuple[str, ...] = get_args(literal)

    def parse(value: Any) -> str:
        word = value.strip().lower().replace("_", "-") if isinstance(value, str) else ""
        if word not in options:
            message = f"{shown(value)} is not one of {', '.join(options)}"
            raise BadInput("bad-value", message + suggestion(word, options))
        return word

    return Scalar(parse, {"enum": list(options)})


def matching(pattern: str, what: str) -> Scalar:
    compiled = re.compile(pattern)

    def parse(value: Any) -> str:
        if not compiled.fullmatch(read := line(value)):
            raise expected(what, value)
        return read

    return Scalar(parse, {"type": "string", "pattern": f"^(?:{pattern})$"})


def _count(value: Any) -> int | str:
    if value == float("inf") or (
        isinstance(value, str) and value.strip().lower().lstrip("+") in ("infinity", "inf")
    ):
        return "infinity"
    try:
        return int(WHOLE.parse(value))
    except BadInput:
        raise expected('a whole number from 0 up, or "infinity"', value) from None


def _ratio(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]+(\.[0-9]*)?\s*", value):
        value = float(value)
    if type(value) not in (int, float) or not 0 < value <= 1000:
        raise expected("a number above 0, up to 1,000", value)
    return float(value)


def _positive_duration(value: Any) -> float:
    seconds = units.parse_duration(value)
    if seconds < 0.001:
        raise BadInput("bad-duration", f"{shown(value)} is too short; give 1ms or more")
    return seconds


def _spell_size(mib: int) -> str:
    unit, scale = next(
        (unit, scale)
        for unit, scale in (("TiB", 1024**2), ("GiB", 1024), ("MiB", 1))
        if scale == 1 or (mib and mib % scale == 0)
    )
    return f"{mib // scale}{unit}"


def _spell_duration(seconds: float) -> str | float:
    for unit, scale in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= scale and seconds % scale == 0:
            return f"{seconds / scale:.0f}{unit}"
    return f"{seconds * 1000:.0f}ms" if 0 < seconds == round(seconds, 3) < 10 else seconds


def _spell_time(at: float) -> str | float:
    # What is no time at all stays a number, for the reader to refuse.
    return timestamp(at) if 0 <= at <= units.LAST_TIME else at


_AMOUNT = {"type": ["string", "number"], "minimum": 0}

TEXT = Scalar(text, {"type": "string"})
WORD = Scalar(text, {"type": ["string", "number", "boolean"]})
LINE = Scalar(line, WORD.schema())
FLAG = Scalar(flag, {"type": "boolean"})
NAME = Scalar(name, {"type": "string", "pattern": "^[A-Za-z0-9_.:-]{1,128}$"})
WHOLE = whole()
COUNT = Scalar(_count, {"anyOf": [WHOLE.schema(), {"const": "infinity"}]})
RATIO = Scalar(_ratio, {"type": "number", "exclusiveMinimum": 0})
SIZE = Scalar(units.parse_size, _AMOUNT, _spell_size)
DURATION = Scalar(_positive_duration, _AMOUNT, _spell_duration)
DURATION_OR_ZERO = Scalar(units.parse_duration, _AMOUNT, _spell_duration)
TIME = Scalar(units.parse_time, {"type": "string", "format": "date-time"}, _spell_time)
