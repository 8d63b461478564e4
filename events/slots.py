"""What the controller and the agents say of the storage heartbeat. See docs/storage.md."""

from typing import Literal

from msgspec import Struct

from reberth.events.spec import StorageSpec

MOST_SLOTS = 2047

# Of a host that is silent through Redis. `stranded`: isolated, and its guests' uplinks are down.
SlotVerdict = Literal["isolated", "stranded", "quarantined", "dead"]
SLOT_VERDICTS: dict[SlotVerdict, str] = {
    "isolated": "isolated but alive",
    "stranded": "isolated, with its guests' uplinks down",
    "quarantined": "in quarantine",
    "dead": "dead or wholly cut off",
}


class _Wire(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class SlotFault(_Wire, frozen=True):
    """`blank` may be formatted. `foreign` holds another pool's slots, or anything else.

    `replaced` lacks the host's last beat, so it may be a copy that no other host reads.
    """

    kind: Literal["unreadable", "missing", "blank", "foreign", "torn", "replaced"]
    detail: str


class Assignment(_Wire, frozen=True):
    """Where a host writes its beat."""

    pool: str = ""  # As in the header of each storage.
    slot: int = 0  # From 1.
    storage: dict[str, StorageSpec] = {}
    interval: float = 0.0  # Between beats.
    validity: float = 0.0  # For which a slot that read clean lets it feed its watchdog.


class Health(_Wire, frozen=True):
    """What a host says of itself in its slot, for when it cannot say so through Redis."""

    running: int = 0  # Resources.
    uplinks_down: bool = False
    quarantined: bool = False
    disclaimed: bool = False  # Its watchdog is disarmed, or is about to be.


class Watch(_Wire, frozen=True):
    """One boot of another host, whose slot is to be read."""

    storage: str
    host: str
    slot: int
    identity: str
    boot: int
    poison: bool = False  # Write its poison, if that is not there yet.


class SlotReading(_Wire, frozen=True):
    """Times are by the reader's own clock, and are never more than it saw."""

    storage: str
    host: str
    boot: int
    fault: SlotFault | None = None  # Then it says nothing else.
    nonce: str = ""
    health: Health = Health()
    advanced: bool = False  # Since this reader began to watch.
    still_for: float = 0.0
    poisoned_for: float | None = None


class WatchdogTerms(_Wire, frozen=True):
    """What a proof by a host's watchdog has to reckon with, beyond its lease."""

    position: int = 0  # Of the event that set them.
    slots: tuple[str, ...] = ()  # It also feeds while its slot on one of these reads clean.
    released: bool = False  # It is disarmed, and proves nothing.
