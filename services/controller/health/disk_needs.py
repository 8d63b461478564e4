"""Learns from a guest's holder which storage its disks are on."""

from reberth.events import facts
from reberth.services.controller.context import Context
from reberth.services.controller.guests.learning import Copy
from reberth.services.controller.health import readings


def learn(ctx: Context, name: str, copy: Copy) -> None:
    known, seen = ctx.state.resources[name].storage, copy.summary.storage
    if seen in (None, known) or ctx.state.spec.resources[name].storage is not None:
        return
    # A host on which a storage is unmounted sees no disk on it, and is not believed.
    beat = readings.of(ctx, copy.host)
    reached = {each for each, fault in beat.storage.items() if not fault} if beat else set()
    storage = tuple(sorted({*(seen or ()), *(set(known or ()) - reached)}))
    if storage != known:
        ctx.record(facts.StorageLearned(resource=name, storage=storage))
