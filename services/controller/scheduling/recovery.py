"""Decides where to start the resources that should run and that no host may hold."""

from collections.abc import Callable
from functools import partial

from reberth.events import facts
from reberth.events.plan_kinds import PLAN_KINDS, PlanKind
from reberth.events.steps import Proposal, Step, Unplaced
from reberth.events.support.text import counted, listing
from reberth.services.controller.background import Stale, planned, submit
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans, readiness
from reberth.services.controller.hosts import log_loss, witnesses
from reberth.services.controller.leader_state import Recovery
from reberth.services.controller.resources import failures, locate
from reberth.services.controller.scheduling import preempting
from reberth.services.controller.timers import POOL
from reberth.services.planner.effort import FULL, QUICK, Effort
from reberth.services.planner.place import place
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.verify import verify

TRY_AGAIN = 1.0  # The least time between tries for resources that are already pending.
GATHER = 1.5  # Heartbeats to wait for other hosts that are failing too.
# For what is neither placed nor proven to have no place: the pause, and how much longer to search.
# The last is repeated, each time along other paths, since a search cannot be interrupted.
DEEPER = ((10.0, 4), (120.0, 16), (1800.0, 64))


def note(ctx: Context, name: str) -> None:
    queue, resource = ctx.leader.recovery, ctx.state.resources.get(name)
    preempting.note(ctx, name)
    if resource is None or not readiness.needs_place(ctx, name) or resource.steps:
        queue.names.pop(name, None)
    elif failures.is_backing_off(ctx, name):
        queue.names.pop(name, None)
        _pend(ctx, Unplaced(name, "backing-off", "it keeps failing, so its restart waits a little"))
    elif name not in queue.names:
        queue.names[name], queue.fresh = None, True


def busy(ctx: Context) -> bool:
    """Whether a recovery is about to need room."""
    queue = ctx.leader.recovery
    waiting = queue.fresh or (queue.searching and queue.urgent)
    return (waiting and bool(queue.names)) or _more_to_come(ctx)


def decide(ctx: Context) -> None:
    queue = ctx.leader.recovery
    if preempting.a_wait_has_ended(ctx):
        queue.tried_at = -1
    if not queue.names:
        queue.fresh = False
    elif _is_due(ctx, queue):
        _try(ctx, queue)
    elif queue.unproven and not queue.searching:
        _search_deeper(ctx, queue)


def _is_due(ctx: Context, queue: Recovery) -> bool:
    if queue.searching and not queue.deepening and (queue.urgent or not queue.fresh):
        return False
    if not queue.fresh:
        changed = queue.tried_at != ctx.revision
        return changed and ctx.leader.recovery.try_again.every(POOL, TRY_AGAIN)
    wait = GATHER * ctx.state.spec.settings.heartbeat
    if _more_to_come(ctx) and not ctx.leader.recovery.gather.elapsed(POOL, wait):
        return False
    ctx.leader.recovery.gather.cancel(POOL)
    return True


def _more_to_come(ctx: Context) -> bool:
    """Hosts that fail together are planned for together, or the first would take the best room."""
    return locate.under_way(ctx) or witnesses.under_way(ctx) or locate.hosts_are_failing(ctx)


def _try(ctx: Context, queue: Recovery) -> None:
    urgent, queue.fresh, queue.searching = queue.fresh, False, False
    queue.batch += 1
    queue.depth = 0 if urgent else queue.depth
    names = _placeable(ctx, queue)
    situation = ctx.situation()
    proposal = _place_quickly(ctx, situation, names)
    if urgent and proposal.unplaced and _withdraw_waiting_moves(ctx):
        queue.fresh = True
    elif proposal.proven or not proposal.unplaced or not ctx.state.armed:
        _commit(ctx, queue, situation, proposal)
    else:
        _search(ctx, queue, situation, names, FULL, urgent)


def _search_deeper(ctx: Context, queue: Recovery) -> None:
    pause, factor = DEEPER[min(queue.depth, len(DEEPER) - 1)]
    calm = not (ctx.state.doubt or ctx.state.plans) and queue.tried_at == ctx.revision
    if queue.deepen.elapsed(POOL, pause, (queue.batch, queue.depth), background=True) and calm:
        queue.depth += 1
        effort = FULL.times(factor, seed=queue.depth)
        _search(ctx, queue, ctx.situation(), _placeable(ctx, queue), effort, False)


def _search(
    ctx: Context,
    queue: Recovery,
    situation: PlannerInput,
    names: list[str],
    effort: Effort,
    urgent: bool,
) -> None:
    queue.searching, queue.urgent, queue.tried_at = True, urgent, ctx.revision
    queue.deepening = effort != FULL
    work = _placing(ctx, situation, names, effort)
    ended = partial(_search_ended, ctx, queue, queue.batch)
    submit(ctx, planned(ctx, situation, work), ended, ended, urgent=not queue.deepening)


def _placing(
    ctx: Context, situation: PlannerInput, names: list[str], effort: Effort
) -> Callable[[], Proposal]:
    """It no longer reads `ctx`, so another thread may call it."""
    prefer, entitled = _preferences(ctx, names), preempting.entitled(ctx, names)
    return partial(place, situation, names, effort, prefer, entitled)


def _preferences(ctx: Context, names: list[str]) -> dict[str, str]:
    resources, specs = ctx.state.resources, ctx.state.spec.resources
    hosts = {name: resources[name].last_host or specs[name].host for name in names}
    return {name: host for name, host in hosts.items() if host and host in ctx.state.hosts}


def _placeable(ctx: Context, queue: Recovery) -> list[str]:
    """Those that only room could hold back. The others are told what they wait for."""
    names = []
    for name in queue.names:
        after = ctx.state.spec.resources[name].after
        missing = [
            each for each in after if each not in queue.names and not readiness.coming(ctx, each)
        ]
        if missing:
            _pend(ctx, Unplaced(name, "after", f"it starts after {listing(missing)}, not running"))
        elif served := preempting.room_is_kept_for(ctx, name):
            _pend(ctx, Unplaced(name, "no-capacity", f"that is kept while {served} tries to start"))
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
        return _placing(ctx, situation, names, QUICK)()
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
        if PLAN_KINDS[plan.kind].optional
        for index in plan.unfinished
        if plan.steps[index].state == "waiting"
        and ctx.state.resources[plan.steps[index].step.resource].holds
    ]
    for plan, index in waiting:
        plans.end_step(ctx, plan, index, "dropped", "a recovery needs the room first")
    return bool(waiting)


def _search_ended(ctx: Context, queue: Recovery, batch: int, found: Proposal | Exception) -> None:
    """If the thorough search is of no use, place what the quick one can rather than wait again."""
    if batch != queue.batch:
        return
    queue.searching, stale = False, queue.tried_at != ctx.revision
    for name in list(queue.names):
        note(ctx, name)
    situation = ctx.situation()
    if isinstance(found, Proposal) and _is_usable(ctx, queue, situation, found):
        _commit(ctx, queue, situation, found)
    else:
        _commit(ctx, queue, situation, _place_quickly(ctx, situation, _placeable(ctx, queue)))
    if stale and isinstance(
        found, Proposal | Stale
    ):  # Room may have appeared meanwhile for what it left out.
        queue.tried_at = -1


def _is_usable(ctx: Context, queue: Recovery, situation: PlannerInput, proposal: Proposal) -> bool:
    named = [step.resource for step in proposal.steps if step.op == "start"]
    named += [each.resource for each in proposal.unplaced]
    wanted = all(name in queue.names for name in named)
    return wanted and not ctx.state.doubt and verify(situation, proposal.steps) is None


def _commit(ctx: Context, queue: Recovery, situation: PlannerInput, proposal: Proposal) -> None:
    if proposal.steps and (refusal := verify(situation, proposal.steps)):
        starts = [step.resource for step in proposal.steps if step.op == "start"]
        reason = f"the plan for it failed its check: {refusal.message}"
        rejected = tuple(Unplaced(name, "plan-rejected", reason) for name in starts)
        proposal = Proposal(unplaced=proposal.unplaced + rejected)
    if not ctx.state.armed:
        for step in proposal.steps:
            if step.op == "start":
                plans.withhold(ctx, step.resource, step)
    elif proposal.steps:
        _make_plan(ctx, proposal)
    for unplaced in proposal.unplaced:
        plans.withhold(ctx, unplaced.resource, None)
        _pend(ctx, unplaced)
    queue.tried_at = ctx.revision
    queue.unproven = ctx.state.armed and bool(proposal.unplaced) and not proposal.proven


def _make_plan(ctx: Context, proposal: Proposal) -> None:
    started = [ctx.state.resources[step.resource] for step in proposal.steps if step.op == "start"]
    lost = sorted({each.last_host for each in started if each.orphaned and each.last_host})
    kind: PlanKind
    if any(each.orphaned for each in started):
        kind, why = "recovery", f"the loss of {listing(lost) or 'a host'}"
    else:
        kind, why = "start", f"{counted(len(started), 'resource')} should run"
    preempting.planned(ctx, proposal.steps)
    plans.make(ctx, kind, why, proposal, cause=max(each.cause or 0 for each in started))


def _pend(ctx: Context, unplaced: Unplaced) -> None:
    resource = ctx.state.resources[unplaced.resource]
    served, reason = resource.gave_way_to, unplaced.reason
    reason = f"it was stopped to make room for {served}; {reason}" if served else reason
    if resource.pending is None or resource.pending.message != reason:
        pending = facts.ResourcePending(
            resource=unplaced.resource, code=unplaced.code, reason=reason
        )
        ctx.record(pending, resource.cause)
