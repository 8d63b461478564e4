"""`reberth replay` and `verify` on an exported log. startup.py has the replay from Redis."""

import tempfile
from pathlib import Path

from benchmarks import Row, startup
from benchmarks._commands import cost
from reberth.services.audit.sources import Page, lines

EVENTS = 1_000_000


def measure():
    with tempfile.TemporaryDirectory() as folder:
        small, large = (_export(Path(folder), count) for count in (EVENTS // 10, EVENTS))
        for command in ("replay", "verify"):
            tenth, whole = (cost(command, path, "--json") for path in (small, large))
            rate, work = EVENTS / whole.seconds, f"{command.title()} a file of {EVENTS:,} events"
            target = 100_000 if command == "replay" else 50_000
            yield Row(work, f"{rate:,.0f} events/s", f"{target:,}", rate >= target)
            slower, larger = whole.seconds / tenth.seconds, whole.megabytes / tenth.megabytes
            growth = f"time {slower:.1f}x, memory {larger:.2f}x ({whole.megabytes:.0f} MB)"
            met = slower <= 12 and larger <= 1.1
            yield Row("Growth from a tenth of that file", growth, "12x, 1.1x", met)


def _export(folder, count):
    path = folder / f"{count}.jsonl"
    with path.open("wb") as file:
        file.writelines(lines(Page(entries)) for entries in startup._pages(count))
    return path
