"""What an agent must remember through its own restarts."""

from msgspec import Struct, structs

from reberth.events.definitions import Protection
from reberth.events.reports import Seen
from reberth.events.slots import Assignment, WatchdogTerms
from reberth.events.spec import ResourceSpec


class Record(Struct, frozen=True, omit_defaults=True):
    spec: ResourceSpec | None  # None once forgotten.
    seen: Seen
    monitored: bool = False
    ran: bool = False
    stop_failed: bool = False
    permit: str = ""  # The UUID of its domain, while the start gate lets that through.
    healthy_by: float = 0.0  # When its start period ends, by the clock of this boot.


class Ledger(Struct, frozen=True):
    identity: str
    boot_id: str = ""
    boot: int = 0
    incarnation: int = 0
    position: int = 0
    lapsed: bool = False  # Its watchdog is never to be fed again in this boot.
    records: dict[str, Record] = {}
    protection: Protection = Protection()
    remembered: int = 0  # A position of the log, kept for the other hosts' sake.
    armed: bool = False
    quarantined: bool = False
    terms: WatchdogTerms = WatchdogTerms()
    timeout: float = 0.0  # To set on the watchdog.
    covered_until: float = 0.0  # By the clock of this boot.
    assignment: Assignment = Assignment()

    @property
    def permits(self) -> list[str]:
        records = () if self.quarantined else self.records.values()
        return [record.permit for record in records if record.permit]


def begin(last: Ledger, boot_id: str) -> Ledger:
    """The ledger of an agent that is starting. Nothing runs on through a reboot."""
    if last.boot_id == boot_id:
        return structs.replace(last, incarnation=last.incarnation + 1)
    counts = (last.boot + 1, last.incarnation + 1, last.position)
    return Ledger(
        last.identity, boot_id, *counts, protection=last.protection, remembered=last.remembered
    )
