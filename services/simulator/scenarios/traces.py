"""Read a trace of load: a CSV file of `time,resource,cpus`."""

import csv
import io
import math
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from reberth.events.errors import BadInput
from reberth.events.support.text import printable, unknown
from reberth.services.poolfile.source import read_text

LONGEST = 31 * 86400
MOST_CPUS = 100_000
_MOST_MIB = 32
_COLUMNS = ["time", "resource", "cpus"]


class Row(NamedTuple):
    time: float
    resource: str
    cpus: float


def read_trace(path: Path, resources: Collection[str]) -> list[Row]:
    """In order of time. A heading is optional, and may name the columns in any order."""
    text = read_text(path, _MOST_MIB)
    delimiter = max(",;\t", key=text.count)
    lines = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows, order, width = [], [0, 1, 2], len(_COLUMNS)
    try:
        for cells in ([cell.strip() for cell in line] for line in lines):
            heading = [cell.lower() for cell in cells]
            if not any(cells) or cells[0].startswith("#"):
                continue
            if {*_COLUMNS} <= {*heading}:
                order, width = [heading.index(column) for column in _COLUMNS], len(heading)
            elif len(cells) <= max(order) or any(cells[width:]) or not cells[order[1]]:
                raise BadInput("bad-trace", "expected three cells: time,resource,cpus")
            else:
                rows.append(_row(*(cells[column] for column in order), resources=resources))
    except (BadInput, csv.Error) as error:
        place = f"{printable(path.name)}, line {lines.line_num}"
        raise BadInput("bad-trace", f"{place}: {error}") from None
    if not rows:
        raise BadInput("bad-trace", f"{printable(path.name)} has no rows")
    return sorted(rows, key=lambda row: row.time)


def _row(time: str, resource: str, cpus: str, *, resources: Collection[str]) -> Row:
    if resource not in resources:
        raise unknown("resource", resource, resources)
    return Row(_number(time, "seconds", LONGEST), resource, parse_cpus(cpus))


def parse_cpus(text: str) -> float:
    return _number(text, "CPUs", MOST_CPUS)


def _number(text: str, unit: str, most: int) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= most:
        raise BadInput("bad-step", f"{printable(text[:40])!r} is not 0 to {most:,} {unit}")
    return value
