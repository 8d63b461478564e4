"""Finds places for the resources that should run and that no host may hold."""

from dataclasses import dataclass, field

from reberth.events import facts
from reberth.events.steps import Proposal, Step, Unplaced
from reberth.events.support.text import counted, listing
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans, readiness
from reberth.services.controller.hosts import log_loss
from reberth.services.controller.resources import locate
from reberth.services.controller.turn import BackgroundResult
from reberth.services.planner.effort import FULL, QUICK
from reberth.services.planner.place import place
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.verify import verify

TRY_AGAIN = 1.0  # The least time between tries for resources that are already pending.
GATHER = 1.5  # Heartbeats to wait for other hosts that are failing too.


@dataclass
class _PlacementQueue:
    names: dict[str, None] = field(default_factory=dict)
    fresh: bool = False  # Some have not been tried yet.
    batch: int = 0
    tried_at: int = -1  # The revision of the pool at the last try.
    thinking: bool = False
    urgent: bool = False


def note(ctx: Context, name: str) -> None:
    queue, resource = ctx.memo(_PlacementQueue), ctx.state.resources.get(name)
    if resource is None or not readiness.needs_place(ctx, name) or resource.steps:
        queue.names.pop(name, None)
    elif ctx.timers.running(("resource", name, "back-off")):
        queue.names.pop(name, None)
        _pend(ctx, Unplaced(name, "backing-off", "it keeps failing, so its restart waits a little"))
    elif name not in queue.names:
        queue.names[name], queue.fresh = None, True


def busy(ctx: Context) -> bool:
    """Whether a recovery is about to need room."""
    queue = ctx.memo(_PlacementQueue)
    waiting = queue.fresh or (queue.thinking and queue.urgent)
    return (waiting and bool(queue.names)) or _more_to_come(ctx)


def decide(ctx: Context) -> None:
    queue = ctx.memo(_PlacementQueue)
    if not queue.names:
        queue.fresh = False
    elif not ctx.index.undecided.resources and _is_due(ctx, queue):
        _try(ctx, queue)


def _is_due(ctx: Context, queue: _PlacementQueue) -> bool:
    if queue.thinking and (queue.urgent or not queue.fresh):
        return False
    if not queue.fresh:
        changed = queue.tried_at != ctx.revision
        return changed and ctx.timers.every(("pool", "", "place-again"), TRY_AGAIN)
    wait = GATHER * ctx.state.spec.settings.heartbeat
    if _more_to_come(ctx) and not ctx.timers.elapsed(("pool", "", "gather"), wait):
        return False
    ctx.timers.cancel(("pool", "", "gather"))
    return True


def _more_to_come(ctx: Context) -> bool:
    """Hosts that fail together are planned for together, or the first would take the best room."""
    hosts = ctx.state.hosts
    failing = (hosts[name] for name in ctx.liveness.silent)
    return locate.under_way(ctx) or any(
        host.holds and (host.state == "up" or host.fencing) for host in failing
    )


def _try(ctx: Context, queue: _PlacementQueue) -> None:
    urgent, queue.fresh, queue.thinking = queue.fresh, False, False
    queue.batch += 1
    names = _placeable(ctx, queue)
    situation, prefer = ctx.situation(), _preferences(ctx, names)
    proposal = _place_quickly(ctx, situation, names)
    if urgent and proposal.unplaced and _withdraw_waiting_moves(ctx):
        queue.fresh = True
    elif proposal.proven or not proposal.unplaced or not ctx.state.armed:
        _commit(ctx, queue, situation, proposal)
    else:
        queue.thinking, queue.urgent, batch = True, urgent, queue.batch
        queue.tried_at = ctx.revision
        ctx.think(
            lambda: place(situation, names, FULL, prefer),
            lambda answer: _thought(ctx, queue, batch, answer),
        )


def _preferences(ctx: Context, names: list[str]) -> dict[str, str]:
    resources, specs = ctx.state.resources, ctx.state.spec.resources
    hosts = {name: resources[name].last_host or specs[name].host for name in names}
    return {name: host for name, host in hosts.items() if host and host in ctx.state.hosts}


def _placeable(ctx: Context, queue: _PlacementQueue) -> list[str]:
    """Those that only room could hold back. The others are told what they wait for."""
    names = []
    for name in queue.names:
        after = ctx.state.spec.resources[name].after
        missing = [
            each for each in after if each not in queue.names and not readiness.coming(ctx, each)
        ]
        if missing:
            _pend(ctx, Unplaced(name, "after", f"it starts after {listing(missing)}, not running"))
        elif ctx.state.doubt and not log_loss.place_to_restart(ctx, name):
            reason = "the log may have lost its end, and not every host has reported since"
            _pend(ctx, Unplaced(name, "history-doubted", reason))
        else:
            names.append(name)
    return names


def _place_quickly(ctx: Context, situation: PlannerInput, names: list[str]) -> Proposal:
    if not names:
        return Proposal()
    if not ctx.state.doubt:
        return place(situation, names, QUICK, _preferences(ctx, names))
    steps: list[Step] = []
    unplaced = []
    for name in names:
        step = Step("start", name, to=log_loss.place_to_restart(ctx, name))
        if refusal := verify(situation, [*steps, step]):
            unplaced.append(Unplaced(name, refusal.code, refusal.message))
        else:
            steps.append(step)
    return Proposal(tuple(steps), tuple(unplaced))


def _withdraw_waiting_moves(ctx: Context) -> bool:
    """A recovery comes before the moves that have been promised room and not yet begun."""
    waiting = [
        (plan.id, index)
        for plan in ctx.state.plans.values()
        if plan.kind not in ("recovery", "restart", "start", "stop")
        for index in plan.unfinished
        if plan.steps[index].state == "waiting"
        and ctx.state.resources[plan.steps[index].step.resource].holds
    ]
    for plan, index in waiting:
        plans.end_step(ctx, plan, index, "dropped", "a recovery needs the room first")
    return bool(waiting)


def _thought(ctx: Context, queue: _PlacementQueue, batch: int, answer: BackgroundResult) -> None:
    if batch != queue.batch:
        return
    queue.thinking, stale = False, queue.tried_at != ctx.revision
    for name in list(queue.names):
        note(ctx, name)
    situation = ctx.situation()
    proposal: Proposal | None = answer.value
    if proposal and _still_holds(ctx, queue, situation, proposal):
        _commit(ctx, queue, situation, proposal)
    else:
        _commit(ctx, queue, situation, _place_quickly(ctx, situation, _placeable(ctx, queue)))
    if proposal and stale:  # Room may have appeared meanwhile for what it left out.
        queue.tried_at = -1


def _still_holds(
    ctx: Context, queue: _PlacementQueue, situation: PlannerInput, proposal: Proposal
) -> bool:
    named = [step.resource for step in proposal.steps if step.op == "start"]
    named += [each.resource for each in proposal.unplaced]
    wanted = all(name in queue.names for name in named)
    return wanted and not ctx.state.doubt and verify(situation, proposal.steps) is None


def _commit(
    ctx: Context, queue: _PlacementQueue, situation: PlannerInput, proposal: Proposal
) -> None:
    if proposal.steps and (refusal := verify(situation, proposal.steps)):
        starts = [step.resource for step in proposal.steps if step.op == "start"]
        reason = f"the plan for it failed its check: {refusal.message}"
        rejected = tuple(Unplaced(name, "plan-rejected", reason) for name in starts)
        proposal = Proposal(unplaced=proposal.unplaced + rejected)
    if not ctx.state.armed:
        for step in proposal.steps:
            if step.op == "start":
                plans.withhold(ctx, step.resource, plans.in_words(step))
    elif proposal.steps:
        _make_plan(ctx, proposal)
    for unplaced in proposal.unplaced:
        plans.withhold(ctx, unplaced.resource, None)
        _pend(ctx, unplaced)
    queue.tried_at = ctx.revision


def _make_plan(ctx: Context, proposal: Proposal) -> None:
    started = [ctx.state.resources[step.resource] for step in proposal.steps if step.op == "start"]
    lost = sorted({each.last_host for each in started if each.orphaned and each.last_host})
    if any(each.orphaned for each in started):
        kind, why = "recovery", f"the loss of {listing(lost) or 'a host'}"
    else:
        kind, why = "start", f"{counted(len(started), 'resource')} should run"
    plans.make(ctx, kind, why, proposal, cause=max(each.cause or 0 for each in started))


def _pend(ctx: Context, unplaced: Unplaced) -> None:
    resource = ctx.state.resources[unplaced.resource]
    if resource.pending is None or resource.pending.message != unplaced.reason:
        pending = facts.ResourcePending(
            resource=unplaced.resource, code=unplaced.code, reason=unplaced.reason
        )
        ctx.record(pending, resource.cause)
