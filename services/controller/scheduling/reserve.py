"""Keeps the tolerance in `status` current, and alerts when it is below `tolerate`."""

from reberth.events.alerts import Alert
from reberth.events.steps import Tolerance
from reberth.events.support.text import counted, listing
from reberth.services.controller.background import planned, run
from reberth.services.controller.context import Context
from reberth.services.planner.reserve.tolerance import tolerance

_LONGEST_PAUSE = 60.0


def tolerance_of(ctx: Context) -> Tolerance | None:
    return ctx.leader.reserve.tolerance


def decide(ctx: Context) -> None:
    own = ctx.leader.reserve
    pause = min(1.0 + len(ctx.state.resources) // 100, _LONGEST_PAUSE)
    if not own.review.is_due(ctx.revision, pause, ctx.state.spec.settings.tolerate):
        return
    situation = ctx.situation(forgive=True)

    def reviewed(found: Tolerance) -> None:
        own.tolerance = found if situation.spec.hosts else None
        tolerate = ctx.state.spec.settings.tolerate
        # A pool that runs nothing yet, while its hosts come up, has no promise to break.
        short = found.at_least < tolerate and bool(situation.homes)
        ctx.alert(Alert.OVERCOMMITTED, "", _shortfall(found, tolerate) if short else None)

    task = planned(ctx, situation, lambda: tolerance(situation), forgive=True)
    run(ctx, own.review, task, reviewed)


def _shortfall(found: Tolerance, tolerate: int) -> str:
    failures = counted(found.at_least, "host failure")
    if found.at_most >= tolerate:
        return (
            f"tolerate is {tolerate}, but only {failures} can be proven survivable; free some room"
        )
    survives = f"tolerate is {tolerate}, but the pool survives {failures}"
    if found.witness is None:
        return f"{survives}: too few hosts are in service"
    down = listing(each.resource for each in found.stranded)
    remedy = "try `reberth rebalance`, free some room or add a host"
    return f"{survives}: if {listing(found.witness)} failed, {down} would stay down; {remedy}"
