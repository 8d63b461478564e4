"""Progress on stderr: a line for each step that ends, and on a terminal a bar for each move."""

import sys
import time
from typing import TYPE_CHECKING, NamedTuple, Self

from reberth.events.support.text import duration, listing, printable
from reberth.events.views import Vitals
from reberth.services.cli.display import output, tables
from reberth.services.cli.verdict import Standing

if TYPE_CHECKING:
    import rich.progress

MOST_BARS = 12
QUIET_FOR = 10.0  # With no terminal, say what is awaited after this long without news.


class Copy(NamedTuple):
    """How far a migration has got."""

    share: float
    ends_in: float | None

    @property
    def left(self) -> str:
        if self.ends_in is None:
            return "no estimate yet"
        return f"about {duration(max(round(self.ends_in), 1))} left"

    def __str__(self) -> str:
        return f"{self.share:.0%}, {self.left}"


def copy_of(resource: str, vitals: Vitals | None) -> Copy | None:
    if vitals is None or resource not in vitals.progress:
        return None
    return Copy(vitals.progress[resource], vitals.ends_in.get(resource))


class Progress:
    def __init__(self) -> None:
        self._told: set[int] = set()
        self._waits: dict[int, str] = {}  # What each step was last said to wait for.
        self._trouble: str | None = None
        self._last_news = time.monotonic()
        self._awaited = ""
        self._bars = _bars() if sys.stderr.isatty() else None
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def __enter__(self) -> Self:
        if self._bars is not None:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars is not None:
            self._bars.stop()

    def show(self, standing: Standing, vitals: Vitals | None) -> None:
        steps = standing.plan.steps if standing.plan else ()
        for index, view in enumerate(steps):
            if view.state not in ("waiting", "ordered") and index not in self._told:
                self._told.add(index)
                because = f": {view.reason}" if view.reason and view.state != "done" else ""
                count = f"[{len(self._told)}/{len(steps)}]"
                self._tell(f"{count} {tables.step(view.step)}: {view.state}{because}")
            elif view.state == "waiting" and view.reason not in ("", self._waits.get(index)):
                self._waits[index] = view.reason
                self._tell(f"{tables.step(view.step)} waits: {view.reason}")
        awaited = standing.awaited()
        summary = f"waiting for {listing(awaited, most=3)}"
        moves = [view.step for view in steps if view.state == "ordered"][:MOST_BARS]
        copies = {tables.step(move): copy_of(move.resource, vitals) for move in moves}
        if self._bars is not None:
            self._draw(self._bars, copies or {summary: None})
        elif any(copies.values()) and self._is_quiet():
            self._tell("; ".join(f"{label}: {copy}" for label, copy in copies.items() if copy))
        elif awaited and summary != self._awaited and self._is_quiet():
            self._awaited = summary
            self._tell(summary)

    def trouble(self, what: str | None) -> None:
        if what and what != self._trouble:
            self._tell(f"warning: {what}; still waiting")
        self._trouble = what

    def _is_quiet(self) -> bool:
        return time.monotonic() - self._last_news > QUIET_FOR

    def _tell(self, line: str) -> None:
        self._last_news = time.monotonic()
        if self._bars is None:
            output.note(line)
        else:
            self._bars.console.out(printable(line), highlight=False)

    def _draw(self, bars: "rich.progress.Progress", copies: dict[str, Copy | None]) -> None:
        for label in self._tasks.keys() - copies.keys():
            bars.remove_task(self._tasks.pop(label))
        for label, copy in copies.items():
            if label not in self._tasks:
                self._tasks[label] = bars.add_task(printable(label), total=None, left="")
            if copy:  # A bar of exactly 100% would stop its clock.
                done = min(copy.share, 0.99)
                bars.update(self._tasks[label], total=1, completed=done, left=copy.left)


def _bars() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    label = Column(no_wrap=True, max_width=max(output.width() - 44, 12))
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False, table_column=label),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
