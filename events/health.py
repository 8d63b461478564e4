"""What the controller and the agents say of storage, uplinks and hung guests (docs/health.md)."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from reberth.events.spec import StorageSpec

# How a host stands with one storage, or with its uplinks.
Standing = Literal[
    "unknown",
    "well",
    "absent",  # It has not reached the storage in this boot, though other hosts use it.
    "failing",  # It is alone with the trouble, which may yet pass.
    "shared",  # Most hosts have the trouble, or had it a moment ago.
    "lost",  # It has been alone with the trouble for too long.
]
IN_TROUBLE: tuple[Standing, ...] = ("failing", "shared", "lost")

HUNG_AFTER = 60.0  # Of silence from qemu-ga, with idle disks.


class _Wire(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class HealthDuties(_Wire, frozen=True):
    """What an agent cannot know by itself."""

    uplinks: tuple[str, ...] | None = None  # As declared.
    storage: tuple[str, ...] = ()  # In use in this boot, so that a fault on one is a loss.
    lost_uplinks: bool = False  # It alone has, so a service is right to fail there.
    patience: float = 0.0  # Before it says in its slots that its uplinks are down.


class Hang(_Wire, frozen=True):
    generation: int  # Of the guest's latest order, so that it says nothing of a later run.
    evidence: str


class HealthReport(_Wire, frozen=True):
    duties: HealthDuties | None = None  # None: it has not been told since it started.
    uplinks: dict[str, bool] = {}  # Whether each has a carrier.
    bridges: dict[str, bool] = {}  # The same for every bridge, if it has no uplinks of its own.
    hung: dict[str, Hang] = {}
    # The storage that has worked or hung since the agent started, so is not just set up wrongly.
    in_use: frozenset[str] = frozenset()
    places: dict[str, StorageSpec] = {}  # Where it looks for each storage, which may be outdated.


def place_of(storage: StorageSpec) -> StorageSpec:
    """Where its slots are and how they are reached, whichever hosts it serves."""
    return replace(storage, hosts=())
