"""What lies where on a storage. It is a stored format, the same for every kind of medium.

Slot 0 holds the header. Each other slot is a host's beat, followed by its poison sectors.
"""

from typing import Protocol

from msgspec import Struct

from reberth.events.slots import MOST_SLOTS, Health, SlotFault

SECTOR = 4096
SECTORS_PER_SLOT = 8
SIZE = (MOST_SLOTS + 1) * SECTORS_PER_SLOT * SECTOR
HEADER = 0


class _Record(Struct, frozen=True, omit_defaults=True, tag_field="type", gc=False):
    pass


class Header(_Record, frozen=True, tag="header"):
    pool: str


class Beat(_Record, frozen=True, tag="beat"):
    identity: str
    boot: int
    count: tuple[int, int]  # The incarnation, and a counter within it.
    nonce: str = ""
    health: Health = Health()


class Poison(_Record, frozen=True, tag="poison"):
    identity: str
    boot: int


Record = Header | Beat | Poison


def beat_sector(slot: int) -> int:
    return slot * SECTORS_PER_SLOT


def poison_sector(slot: int, boot: int) -> int:
    """All who write it for this boot write the same, and a late write for the last boot misses."""
    return beat_sector(slot) + 1 + boot % (SECTORS_PER_SLOT - 1)


class SlotError(Exception):
    def __init__(self, fault: SlotFault) -> None:
        super().__init__(fault.detail)
        self.fault = fault


class Medium(Protocol):
    """Direct I/O to one storage. Any call may hang, or raise `SlotError`."""

    def read(self, sector: int) -> Record | None:
        """None: all zeros."""

    def write(self, sector: int, record: Record) -> None:
        """On return it is durable, and every other host can read it."""

    def format(self, header: Header) -> None:
        """Refuses a medium that holds anything at all. A repeat, however late, harms nothing."""
