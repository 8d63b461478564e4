"""Keeps the tolerance in `status` current, and alerts when it is below `tolerate`."""

from reberth.events.steps import Tolerance
from reberth.events.support.text import counted, listing
from reberth.services.controller.background import PeriodicTask
from reberth.services.controller.context import Context
from reberth.services.controller.scheduling import recovery
from reberth.services.planner.reserve.tolerance import tolerance

_LONGEST_PAUSE = 60.0


class _Review(PeriodicTask):
    def __init__(self) -> None:
        super().__init__("tolerance", urgent=False)


def decide(ctx: Context) -> None:
    review = ctx.memo(_Review)
    pause = min(1.0 + len(ctx.state.resources) // 100, _LONGEST_PAUSE)
    # The proof would compete with the recovery for the CPU, and be out of date when it came.
    if recovery.busy(ctx) or not review.is_due(ctx, pause, ctx.state.spec.settings.tolerate):
        return
    situation = ctx.situation(forgive=True)

    def reviewed(found: Tolerance) -> None:
        ctx.liveness.tolerance = found if situation.spec.hosts else None
        tolerate = ctx.state.spec.settings.tolerate
        # A pool that runs nothing yet, while its hosts come up, has no promise to break.
        short = found.at_least < tolerate and bool(situation.homes)
        ctx.alert("overcommitted", "", _shortfall(found, tolerate) if short else None)

    review.think(ctx, lambda: tolerance(situation), reviewed)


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
