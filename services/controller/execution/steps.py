"""Orders the steps of open plans as they become ready, each rechecked against the pool."""

from collections import Counter

from reberth.events import facts
from reberth.events.steps import Step
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, plans, readiness
from reberth.services.controller.health import guards
from reberth.services.controller.resources import migrations
from reberth.services.planner.verify import recheck
from reberth.services.projector.state import Plan

_Place = tuple[Plan, int]


def decide(ctx: Context) -> None:
    state, own = ctx.state, ctx.leader.steps
    now = state.position, ctx.liveness.changes, migrations.deferred(ctx)
    if not state.plans or own.seen_at == now:
        return
    own.seen_at = now
    for plan in list(state.plans.values()):
        _prune(ctx, plan)
    if own.seen_at[0] != state.position:
        return  # What was dropped may make other steps pointless, so look again first.
    ready = _within_limits(ctx)
    for plan, index in _rechecked(ctx, ready):
        _order(ctx, plan, index)


def _waiting(plan: Plan) -> list[int]:
    return [index for index in plan.unfinished if plan.steps[index].state == "waiting"]


def _prune(ctx: Context, plan: Plan) -> None:
    if not ctx.state.armed and not plan.cancelled:
        ctx.record(facts.PlanCancelled(plan=plan.id, why="the pool was disarmed"))
    for index in _waiting(plan):
        if why := readiness.why_obsolete(ctx, plan, index):
            plans.end_step(ctx, plan.id, index, "dropped", why)
    for index in list(plan.unfinished):
        if plan.steps[index].step.resource not in ctx.state.resources:
            plans.end_step(ctx, plan.id, index, "failed", "it was removed from the pool")
    if not plan.unfinished and (plan.cancelled or not plan.hosts):
        plans.end(ctx, plan)


def _slots(step: Step) -> list[tuple[str, str | None]]:
    if step.op == "migrate":
        return [("migrate", step.source), ("migrate", step.to)]
    return [("start", step.to)] if step.op == "start" else []


def _within_limits(ctx: Context) -> list[_Place]:
    settings = ctx.state.spec.settings
    limits = {"start": settings.parallel_starts, "migrate": settings.parallel_migrations}
    open_plans = sorted(ctx.state.plans.values(), key=lambda plan: plan.kind != "recovery")
    busy = Counter(
        slot
        for plan in open_plans
        for index in plan.unfinished
        if plan.steps[index].state == "ordered"
        for slot in _slots(plan.steps[index].step)
        if _under_way(ctx, plan.steps[index].step)
    )
    ready, deferred = [], migrations.deferred(ctx)
    for plan in open_plans:
        for index in _waiting(plan):
            slots = _slots(plan.steps[index].step)
            free = all(busy[slot] < limits[slot[0]] for slot in slots)
            early = plan.steps[index].deferrals and plan.steps[index].step.resource in deferred
            if free and not early and readiness.is_ready(ctx, plan, index):
                busy.update(slots)
                ready.append((plan, index))
    return ready


def _under_way(ctx: Context, step: Step) -> bool:
    """A migration stuck on a lost host must not use up the other end's slots."""
    ends = (ctx.state.hosts.get(host) for host in (step.source, step.to) if host)
    return all(host and host.state == "up" for host in ends)


def _rechecked(ctx: Context, ready: list[_Place]) -> list[_Place]:
    """Starts that were planned in this very turn have just been verified.

    That does not do for moves: they were verified one after another, and may now run side by side.
    """
    began = ctx.turn.events[0].position if ctx.turn.events else ctx.state.position + 1
    verified = {
        plan.id
        for plan in ctx.state.plans.values()
        if plan.position >= began and all(each.step.op == "start" for each in plan.steps)
    }
    old = [(plan, index) for plan, index in ready if plan.id not in verified]
    steps = [plan.steps[index].step for plan, index in old]
    if not any(step.to for step in steps):
        return ready
    situation, resources = ctx.situation(), ctx.state.resources
    under_way = {name: to for name, to in situation.arrivals.items() if to in resources[name].holds}
    for number, refusal in recheck(situation, steps, under_way).items():
        plan, index = old[number]
        plans.end_step(ctx, plan.id, index, "dropped", refusal.message)
    return [(plan, index) for plan, index in ready if index in plan.unfinished]


def _order(ctx: Context, plan: Plan, index: int) -> None:
    step = plan.steps[index].step
    # A plan may answer the loss of several hosts; a start points at what befell this resource.
    own = step.op == "start" and plan.kind in ("recovery", "start")
    orders.issue(
        ctx,
        step.op,
        step.resource,
        step.source or step.to or "",
        peer=step.to if step.op == "migrate" else None,
        plan=plan.id,
        step=index,
        cause=(own and ctx.state.resources[step.resource].cause) or plan.position,
        discard=guards.must_discard(ctx.state, plan, step),
    )
