"""Sizes, durations, times and names, as people write them."""

import math
import re
from datetime import UTC, date, datetime
from functools import lru_cache

from reberth.events.errors import BadInput
from reberth.events.support.text import printable

MOST_MIB = 2**32
MOST_SECONDS = 100 * 366 * 86400
LAST_TIME = 253402300799.999  # The end of the year 9999.

_NUMBER = r"(\d+(?:_\d+)*(?:\.\d*)?|\.\d+)"
_SIZE = re.compile(rf"\+?{_NUMBER}\s*(?:([kmgtp])i?)?(b|bytes?)?")
_TERM = re.compile(rf"{_NUMBER}\s*([a-zµ]+)[\s,]*")
_ISO_DURATION = re.compile(r"p([\dwd.]*)(?:t([\dhms.]+))?")
_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
_SECONDS = {
    spelling: seconds
    for seconds, spellings in (
        (1e-6, "us µs usec"),
        (1e-3, "ms msec msecs millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w week weeks"),
    )
    for spelling in spellings.split()
}


def shown(value: object) -> str:
    """Someone's value, short and harmless enough to quote in a message."""
    if isinstance(value, dict | list | tuple):
        return "a table" if isinstance(value, dict) else "a list"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    text = str(value)
    text = printable(text if len(text) <= 60 else text[:57] + "...")
    return f'"{text}"' if isinstance(value, str) else text


def parse_size(value: object) -> int:
    """MiB, rounded up. Units are binary however they are spelt, as they are for memory."""
    mib = _mib(value) if isinstance(value, str) else _number(value)
    if mib is None or not mib >= 0:
        message = f'{shown(value)} is not a size; write "32GiB", "512M" or a number of MiB'
        raise BadInput("bad-size", message)
    if mib > MOST_MIB:
        raise BadInput("bad-size", f"{shown(value)} is over 4 PiB; a bare number counts MiB")
    return math.ceil(mib)


def parse_duration(value: object) -> float:
    """Seconds, from a number, `500ms`, `1h 30min` or `PT90S`."""
    seconds = _seconds(value) if isinstance(value, str) else _number(value)
    if seconds is None or not seconds >= 0:
        message = f'{shown(value)} is not a duration; write "500ms", "10s", "1h" or seconds'
        raise BadInput("bad-duration", message)
    if seconds > MOST_SECONDS:
        raise BadInput("bad-duration", f"{shown(value)} is over 100 years")
    return round(float(seconds), 6)


def parse_time(value: object) -> float:
    """Unix seconds, to the millisecond. A time without a zone is refused, not guessed."""
    moment = _moment(value) if isinstance(value, str) else value
    if not isinstance(moment, date):
        message = f"{shown(value)} is not a time; write it like 2030-01-31T22:00:00Z"
        raise BadInput("bad-time", message)
    if not isinstance(moment, datetime) or moment.tzinfo is None:
        meant = moment.isoformat() + ("" if isinstance(moment, datetime) else "T00:00:00")
        message = f"{shown(value)} has no time zone; write {meant}Z, or an offset such as +02:00"
        raise BadInput("bad-time", message)
    if not datetime(1970, 1, 1, tzinfo=UTC) <= moment <= datetime.max.replace(tzinfo=UTC):
        raise BadInput("bad-time", f"{shown(value)} is not in the years 1970 to 9999")
    return math.floor(moment.timestamp()) + moment.microsecond // 1000 / 1000


def valid_name(name: object, kind: str = "name") -> str:
    """The name itself, if it may name a host, resource, rule or lease."""
    if isinstance(name, str) and _NAME.fullmatch(name):
        return name
    what = "name" if kind == "name" else f"{kind} name"
    message = f"{shown(name)} is not a valid {what}; use up to 128 letters, digits and _ . : -"
    raise BadInput("bad-name", message)


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


@lru_cache(maxsize=1024)
def _mib(text: str) -> float | None:
    found = _SIZE.fullmatch(text.strip().lower()) if len(text) < 64 else None
    if not found:
        return None
    number, prefix, in_bytes = found.groups()
    power = "bkmgtp".index(prefix or ("b" if in_bytes else "m")) - 2
    return float(number) * 1024.0**power


@lru_cache(maxsize=1024)
def _seconds(text: str) -> float | None:
    text = text.strip().lower().removeprefix("+")
    if len(text) >= 64:
        return None
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if iso := _ISO_DURATION.fullmatch(text):
        text = iso[1] + (iso[2] or "")
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text) or any(unit not in _SECONDS for _, unit in terms):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in terms)


def _moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(re.sub(r" ?(UTC|GMT|Z)$", "Z", text.strip().upper()[:64]))
    except ValueError:
        return None
