"""Learns from a guest's holder which storage its disks are on."""

from reberth.events import facts
from reberth.events.definitions import Summary
from reberth.services.controller.context import Context


def learn(ctx: Context, name: str, summary: Summary) -> None:
    declared = ctx.state.spec.resources[name].storage is not None
    if not declared and summary.storage not in (None, ctx.state.resources[name].storage):
        ctx.record(facts.StorageLearned(resource=name, storage=summary.storage or ()))
