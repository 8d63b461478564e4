"""What an agent does on a storage, in the order that makes it safe. The medium does the I/O."""

from typing import Literal, NamedTuple

from msgspec import Struct

from reberth.events.slots import SlotFault, Watch
from reberth.events.spec import StorageSpec
from reberth.services.agent.slots.layout import (
    HEADER,
    Beat,
    Header,
    Medium,
    Poison,
    SlotError,
    beat_sector,
    poison_sector,
)


class _OnStorage(Struct, frozen=True):
    storage: str
    spec: StorageSpec
    pool: str
    began: float


class WriteBeat(_OnStorage, frozen=True):
    """Answered by "clean" or "poisoned"."""

    slot: int
    beat: Beat
    format: bool = False
    follows: Beat | None = None  # It must find this beat there, or a later one.


class ReadSlots(_OnStorage, frozen=True):
    """Answered by a `Content` or a fault for each watch."""

    watches: tuple[Watch, ...]


class Content(NamedTuple):
    beat: Beat
    poisoned: bool


SlotTask = WriteBeat | ReadSlots
SlotOutcome = Literal["clean", "poisoned"] | list[Content | SlotFault] | SlotFault


def perform(task: SlotTask, medium: Medium) -> SlotOutcome:
    try:
        if isinstance(task, WriteBeat):
            return _write_beat(task, medium)
        _check_header(task.pool, medium)
    except SlotError as error:
        return error.fault
    return [_read_slot(watch, medium) for watch in task.watches]


def _write_beat(task: WriteBeat, medium: Medium) -> SlotOutcome:
    """The write comes first. So while a counter stands still, its host gains no validity."""
    try:
        _check_header(task.pool, medium)
    except SlotError as error:
        if not (task.format and error.fault.kind == "blank"):
            raise
        medium.format(Header(task.pool))
        _check_header(task.pool, medium)
    if task.follows and not _holds(medium, task.slot, task.follows):
        return SlotFault("replaced", "its last beat is gone, so the medium may have been replaced")
    beat = task.beat
    medium.write(beat_sector(task.slot), beat)
    found = medium.read(poison_sector(task.slot, beat.boot))
    return "poisoned" if found == Poison(beat.identity, beat.boot) else "clean"


def _holds(medium: Medium, slot: int, last: Beat) -> bool:
    try:
        found = medium.read(beat_sector(slot))
    except SlotError as error:
        if error.fault.kind == "unreadable":
            raise
        return False
    if not isinstance(found, Beat):
        return False
    return (found.identity, found.boot) == (last.identity, last.boot) and found.count >= last.count


def _check_header(pool: str, medium: Medium) -> None:
    header = medium.read(HEADER)
    if header is None:
        raise SlotError(SlotFault("blank", "it is not formatted"))
    if header != Header(pool):
        raise SlotError(SlotFault("foreign", "it belongs to another pool"))


def _read_slot(watch: Watch, medium: Medium) -> Content | SlotFault:
    """The poison is read first. So any beat after the one that is seen will find it.

    A beat of a later boot counts: the log may have lost that boot, and the earlier one is over.
    """
    poison, sector = Poison(watch.identity, watch.boot), poison_sector(watch.slot, watch.boot)
    try:
        poisoned = watch.poison and medium.read(sector) == poison
    except SlotError as error:
        if error.fault.kind != "torn":
            return error.fault
        poisoned = False
    try:
        if watch.poison and not poisoned:
            medium.write(sector, poison)
            poisoned = medium.read(sector) == poison
        beat = medium.read(beat_sector(watch.slot))
    except SlotError as error:
        return error.fault
    if beat is None:
        return SlotFault("missing", f"{watch.host} has never written there")
    if not isinstance(beat, Beat) or beat.identity != watch.identity or beat.boot < watch.boot:
        return SlotFault("foreign", f"it was not written by this boot of {watch.host}")
    return Content(beat, poisoned)
