"""Decides for which recoveries others may be stopped, and when those may start again.

A guest that cannot start anywhere must not have others stopped and started at every try.
"""

from collections.abc import Iterable

from reberth.events.steps import Step
from reberth.services.controller.context import Context
from reberth.services.controller.execution import readiness

KEEP_ROOM = 600.0  # While its starts fail. A stale lock on its disk is gone well within that.
PREEMPT_AGAIN = 3600.0


def entitled(ctx: Context, names: Iterable[str]) -> frozenset[str]:
    """Those that have lost their host."""
    own, resources = ctx.leader.preempting, ctx.state.resources
    return frozenset(
        name
        for name in names
        if resources[name].is_owed_recovery
        if own.kept.running(name) or not (own.again.running(name) and _fails(ctx, name))
    )


def planned(ctx: Context, steps: Iterable[Step]) -> None:
    own = ctx.leader.preempting
    for name in (step.room_for for step in steps if step.room_for):
        if not own.kept.running(name):
            own.kept.start(name, KEEP_ROOM, background=True)
            own.again.start(name, PREEMPT_AGAIN, background=True)
            own.waits |= {(own.kept, name): None, (own.again, name): None}


def note(ctx: Context, name: str) -> None:
    """Once it runs, the next loss of a host is a new case."""
    own, resource = ctx.leader.preempting, ctx.state.resources.get(name)
    if own.waits and not (resource and resource.is_owed_recovery):
        own.kept.cancel(name)
        own.again.cancel(name)


def room_is_kept_for(ctx: Context, name: str) -> str | None:
    """The resource that this one gave way to, if that is still trying to start."""
    served = ctx.state.resources[name].gave_way_to or ""
    other = ctx.state.resources.get(served)
    trying = other and other.is_owed_recovery and other.should_run and _fails(ctx, served)
    return served if trying and ctx.leader.preempting.kept.running(served) else None


def a_wait_has_ended(ctx: Context) -> bool:
    own = ctx.leader.preempting
    before = len(own.waits)
    own.waits = {(timer, name): None for timer, name in own.waits if timer.running(name)}
    return len(own.waits) < before


def _fails(ctx: Context, name: str) -> bool:
    """Its own start, or that of something it waits for."""
    waiting, seen = [name], {name}
    for each in waiting:
        if any(failure.op == "start" for failure in ctx.state.resources[each].all_failures()):
            return True
        after = {*ctx.state.spec.resources[each].after} - seen
        waiting += sorted(other for other in after if not readiness.running(ctx, other))
        seen |= after
    return False
