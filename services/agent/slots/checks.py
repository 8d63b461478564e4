"""The agent's part in `doctor`'s check of a storage. It only reads, and proves no host off."""

from typing import Any

from msgspec.structs import replace

from reberth.events.orders import Inspection
from reberth.events.slots import Assignment, SlotFault, Watch
from reberth.services.agent.slots.operations import Content, ReadSlots, SlotOutcome


class CheckSlots(ReadSlots, frozen=True):
    id: str


def begin(
    question: Inspection, own: Assignment, host: str, identity: str, boot: int, now: float
) -> CheckSlots | None:
    """Its own slot is read too. None: it has not been told of that storage."""
    storage = question.storage
    if storage not in own.storage:
        return None
    others = (replace(each, poison=False) for each in question.slots)
    watches = Watch(storage, host, own.slot, identity, boot), *others
    return CheckSlots(storage, own.storage[storage], own.pool, now, watches, question.id)


def answer(task: CheckSlots, outcome: SlotOutcome) -> dict[str, Any]:
    """The fields of an `Inspected`."""
    found = outcome if isinstance(outcome, list) else [outcome] * len(task.watches)
    beats = {
        watch.host: each.beat.count if isinstance(each, Content) else each
        for watch, each in zip(task.watches, found, strict=True)
        if isinstance(each, Content | SlotFault)
    }
    return {"id": task.id, "beats": beats}
