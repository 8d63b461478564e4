"""Decides how a host stands with its storage or its uplinks. Nothing here acts."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from reberth.events.health import HealthReport, Standing
from reberth.events.slots import SlotFault

STRAGGLING = 3  # Host timeouts. After an outage, clients reconnect on back-offs of their own.


class Tally(NamedTuple):
    """Of the hosts that are up, and have had the thing in this boot."""

    troubled: int
    well: int
    heard_well: int  # Of those, the ones that say so now.

    @property
    def shared(self) -> bool:
        return self.troubled > self.well

    @property
    def works_elsewhere(self) -> bool:
        return self.heard_well >= self.troubled


def patience(was: Standing, host_timeout: float) -> float:
    return host_timeout * (STRAGGLING if was == "shared" else 1)


def in_trouble(was: Standing, tally: Tally, overdue: bool) -> Standing:
    """For a host that has the trouble now. `overdue`: and has had it alone, past all patience."""
    if tally.shared:
        return "shared"
    if overdue and tally.works_elsewhere:
        return "lost"
    return was if was in ("shared", "lost") else "failing"


def is_loss(fault: SlotFault | None) -> bool:
    """A torn sector came from the right storage, so that is within reach."""
    return fault is not None and fault.kind != "torn"


def with_storage(was: Standing, fault: SlotFault | None, tally: Tally, overdue: bool) -> Standing:
    if fault is None or not is_loss(fault):
        return "well"
    if was in ("unknown", "absent"):
        # Its guests may be well, and only its slot set up wrongly. Or everybody's is.
        return "absent" if tally.well or tally.troubled else "unknown"
    if tally.shared and fault.kind != "unreadable":
        return "well"  # The storage answers, and somebody has removed the slots.
    return in_trouble(was, tally, overdue)


def carriers(report: HealthReport, used_elsewhere: Container[str]) -> dict[str, bool]:
    """A host that has never had a guest is judged by the bridges that other hosts' guests use."""
    return report.uplinks or {
        name: up for name, up in report.bridges.items() if name in used_elsewhere
    }


def tally_of(votes: Iterable[tuple[bool, bool]]) -> Tally:
    """Each vote says whether a host has the trouble, and whether it is heard."""
    troubled = well = heard_well = 0
    for has_trouble, heard in votes:
        troubled += has_trouble
        well += not has_trouble
        heard_well += heard and not has_trouble
    return Tally(troubled, well, heard_well)
