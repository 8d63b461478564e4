"""Small helpers that keep messages alike everywhere."""

import difflib
from collections.abc import Iterable
from datetime import UTC, datetime

from reberth.events.errors import BadInput

_MANY, _FEW = 100, 12  # Words to choose a suggestion from.


def listing(names: Iterable[str], most: int = 6) -> str:
    """`a`, `a and b`, `a, b and c`, or the first few and how many more."""
    shown = list(names)
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def size(mib: float) -> str:
    for unit, scale in (("TiB", 1024**2), ("GiB", 1024)):
        if abs(mib) >= scale and mib * 4 % scale == 0:
            return f"{mib / scale:g} {unit}"
    return f"{mib:,.0f} MiB"


def duration(seconds: float) -> str:
    for unit, scale in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * scale or seconds == scale:
            return f"{round(seconds / scale, 1):g} {unit}"
    return f"{round(seconds, 1):g} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def timestamp(at: float) -> str:
    """RFC 3339 in UTC, with milliseconds where there are any."""
    moment = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
    return moment.removesuffix("+00:00").removesuffix(".000") + "Z"


def printable(text: str) -> str:
    """Spell out control characters, so that other people's text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """`; did you mean x?`, or nothing when no known word is near."""
    nearest = difflib.get_close_matches(word[:128], _candidates(word[:128], list(known)), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def _candidates(word: str, known: list[str]) -> list[str]:
    """Comparing is slow, so of many words only those that begin or end most like this one."""
    if len(known) <= _MANY:
        return known
    starts = ends = known
    for length in range(1, len(word) + 1):
        start, end = word[:length], word[-length:]
        if len(starts) > _FEW:
            starts = [each for each in starts if each.startswith(start)] or starts[:_FEW]
        if len(ends) > _FEW:
            ends = [each for each in ends if each.endswith(end)] or ends[:_FEW]
    return starts[:_FEW] + ends[:_FEW]


def unknown(kind: str, name: str, known: Iterable[str]) -> BadInput:
    message = f"there is no {kind} {printable(name[:128])}{suggestion(name, known)}"
    return BadInput(f"unknown-{kind}", message)
