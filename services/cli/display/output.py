"""Results go to stdout, everything else to stderr. Whatever is printed stays text."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

import msgspec

from reberth.events.errors import ReberthError, Refused
from reberth.events.support.text import printable

Cell = str | tuple[str, str]  # Text, or text and its style.

_STYLES = {"bold": "1", "dim": "2", "bad": "31", "good": "32", "warn": "33", "busy": "36"}
_GAP = "  "
_NARROWEST_LAST_COLUMN = 24


def document(value: object, indented: bool = False) -> None:
    encoded = msgspec.json.encode(value)
    if indented or sys.stdout.isatty():
        encoded = msgspec.json.format(encoded)
    text(encoded.decode() + "\n")


def text(whole: str) -> None:
    """A file that we wrote ourselves, as it is. Files are UTF-8 whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(whole.encode())
    sys.stdout.buffer.flush()


def say(line: str = "", style: str = "") -> None:
    show([styled(line, style)])


def paragraph(line: str, style: str = "") -> None:
    show(wrapped(line, style))


def show(lines: Iterable[str]) -> None:
    """Print lines that came from `styled`, `wrapped` or `columns`."""
    _write(sys.stdout, lines)


def screen(lines: Sequence[str]) -> None:
    """Replace what the terminal shows, without the flicker of clearing it first."""
    room = shutil.get_terminal_size().lines - 1
    if len(lines) > room:
        lines = [*lines[: room - 1], styled(f"... {len(lines) - room + 1:,} more lines", "dim")]
    sys.stdout.write("\x1b[H")
    show(f"{line}\x1b[K" for line in lines)
    text("\x1b[J")


def note(line: str, style: str = "") -> None:
    hang = " " * (len(line) - len(line.lstrip(" ")) + 2)
    parts = _wrap(line, width(), hang) if sys.stderr.isatty() else [line]
    _write(sys.stderr, [styled(part, style, sys.stderr) for part in parts])


def warn(line: str) -> None:
    note(f"warning: {line}", "warn")


def error(problem: ReberthError) -> None:
    label = f"refused ({problem.code})" if isinstance(problem, Refused) else "error"
    first, *rest = problem.message.split("\n")
    note(f"{label}: {first}", "bad")
    for line in rest:
        note(line)


def error_document(problem: ReberthError) -> dict[str, object]:
    """A wrong pool file also lists its problems, each with its place."""
    listed = {"problems": problem.problems} if hasattr(problem, "problems") else {}
    return {"error": {"code": problem.code, "message": problem.message, **listed}}


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    show(columns(headings, rows))


def styled(line: str, style: str, stream: TextIO | None = None) -> str:
    line = printable(line)
    if style and line and has_colour(stream or sys.stdout):
        return f"\x1b[{_STYLES[style]}m{line}\x1b[0m"
    return line


def has_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb" and stream.isatty()


def width() -> int:
    """The terminal's. A pipe has none, so that each row stays one line for grep."""
    return shutil.get_terminal_size((sys.maxsize, 0)).columns


def wrapped(line: str, style: str = "", indent: str = "") -> list[str]:
    return [indent + styled(part, style) for part in _wrap(line, width() - len(indent), "  ")]


def labelled(label: str, style: str, line: Cell) -> list[str]:
    """Text that wraps beside its label."""
    row = [_split((label, style)), _split(line)]
    return list(_aligned(row, [len(label), 0], width() - len(label) - len(_GAP)))


def columns(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[str]:
    """A table whose last column wraps; where even that is too wide, one paragraph for each row."""
    body = [[_split(cell) for cell in row] for row in rows]
    used = [i for i in range(len(headings)) if any(row[i][0] for row in body)]
    if not used:
        return []
    cells = [[row[i] for i in used] for row in [[(h.upper(), "dim") for h in headings], *body]]
    widths = [max(len(row[i][0]) for row in cells) for i in range(len(used))]
    room = width() - sum(widths[:-1]) - len(_GAP) * (len(used) - 1)
    if room < min(widths[-1], _NARROWEST_LAST_COLUMN):
        return [line for row in body for line in _stacked(headings, row)]
    if not has_colour(sys.stdout):
        cells = [[(value, "") for value, _ in row] for row in cells]
    return [line for row in cells for line in _aligned(row, widths, room)]


def _split(cell: Cell) -> tuple[str, str]:
    return (printable(cell), "") if isinstance(cell, str) else (printable(cell[0]), cell[1])


def _aligned(row: Sequence[tuple[str, str]], widths: Sequence[int], room: int) -> Iterator[str]:
    *fixed, (last, last_style) = row
    lead = "".join(
        styled(value, style) + " " * (wide - len(value)) + _GAP
        for (value, style), wide in zip(fixed, widths, strict=False)
    )
    for part in _wrap(last, room):
        yield (lead + styled(part, last_style)).rstrip()
        lead = " " * (sum(widths[:-1]) + len(_GAP) * len(fixed))


def _stacked(headings: Sequence[str], row: Sequence[tuple[str, str]]) -> Iterator[str]:
    yield from wrapped(row[0][0], "bold")
    for heading, (value, style) in zip(headings[1:], row[1:], strict=True):
        if value:
            yield from wrapped(f"{heading}: {value}" if heading else value, style, "  ")


def _wrap(line: str, room: int, hang: str = "") -> list[str]:
    line = printable(line)
    if len(line) <= room:
        return [line]
    return textwrap.wrap(line, max(room, 8), subsequent_indent=hang, break_on_hyphens=False)


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    whole = "".join(f"{line}\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    stream.write(whole.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()
