"""What the readings of fence devices prove (safety rule 4). Nothing here acts."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from reberth.events.devices import Verdict
from reberth.events.jobs import FenceReported

Flaw = Literal["redeclared", "untrusted", "still-running"]


class OffReading(NamedTuple):
    """A device read off. Its host may well have lost power a moment before."""

    boot: int
    known_at: float  # When the leader had the reading, and every report that was sent before it.


def flaw_in(
    report: FenceReported, declared: Collection[str], trusted: Collection[str], running: bool
) -> Flaw | None:
    """Why a level that read back off is no proof. Much may have changed while its job ran."""
    if not report.devices or any(key not in declared for key in report.devices):
        return "redeclared"
    if any(key not in trusted and key not in report.read_on for key in report.devices):
        return "untrusted"
    return "still-running" if running and not report.read_on else None


def is_refuted(reading: OffReading, boot: int, heard_at: float, heartbeat: float) -> bool:
    """The same boot was heard afterwards, too late for a last word that was on its way."""
    return boot == reading.boot and heard_at > reading.known_at + heartbeat


def verdict_after(old: Verdict | None, found: Verdict, by_drill: bool) -> Verdict:
    """A miswired device reads on like any other, so only a drill clears it."""
    return old if old == "miswired" and not by_drill else found
