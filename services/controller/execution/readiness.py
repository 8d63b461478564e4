"""Whether a step that waits may be ordered now, must wait on, or no longer makes sense."""

from reberth.events.plan_kinds import PLAN_KINDS
from reberth.events.steps import Step
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders
from reberth.services.controller.health import guards
from reberth.services.controller.hosts import log_loss
from reberth.services.controller.resources.dependents import is_withdrawn
from reberth.services.planner.model import model_of
from reberth.services.projector.planner_input import why_closed
from reberth.services.projector.state import Plan, Resource


def has_no_holder(resource: Resource) -> bool:
    """The safety invariant: every earlier possible holder has released it or is proven off."""
    return not resource.holds and resource.migration is None


def needs_place(ctx: Context, name: str) -> bool:
    resource = ctx.state.resources[name]
    if not resource.should_run or not has_no_holder(resource) or resource.search:
        return False
    return not (resource.orphaned and ctx.state.spec.resources[name].ha == "none")


def running(ctx: Context, name: str) -> bool:
    return not is_withdrawn(ctx.state, name) and any(
        hold.state == "running"
        and hold.verdict != "evict"
        and hold.doing not in ("start", "stop")
        and ctx.state.hosts[host].state == "up"
        for host, hold in ctx.state.resources[name].holds.items()
    )


def coming(ctx: Context, name: str) -> bool:
    """It runs, or is on its way to."""
    on_its_way = bool(ctx.state.resources[name].steps) and not is_withdrawn(ctx.state, name)
    return on_its_way or running(ctx, name)


def why_obsolete(ctx: Context, plan: Plan, index: int) -> str | None:
    step = plan.steps[index].step
    resource = ctx.state.resources.get(step.resource)
    if plan.cancelled:
        return "the plan was cancelled"
    if resource is None:
        return "it was removed from the pool"
    for earlier in (plan.steps[each] for each in step.after):
        if earlier.state in ("failed", "dropped"):
            return (
                f"it needed the {earlier.step.op} of {earlier.step.resource}, which did not happen"
            )
    if step.op == "stop" and PLAN_KINDS[plan.kind].stops_for_good:
        hold = resource.holds.get(step.source or "")
        return None if hold and resource.must_stop(hold) else "it no longer needs stopping"
    if not resource.should_run:
        return "it is no longer wanted running"
    if plan.steps[index].deferrals and not PLAN_KINDS[plan.kind].waits_for_jobs:
        return "another job has it"
    if step.room_for:
        return _why_not_give_way(ctx, plan, index) or _why_not_move(ctx, step, resource)
    if step.op == "stop" and resource.steps[-1] == (plan.id, index):
        return "it has nowhere to start afterwards"
    if step.to and (why := _why_unwelcome(ctx, step.to)):
        return f"{step.to} {why}"
    if (why := guards.why_obsolete(ctx.state, plan, step)) or guards.is_rescue(plan, step):
        return why
    if step.op == "start":
        is_next = resource.steps[0] == (plan.id, index)
        return _why_not_start(ctx, plan, step, resource) if is_next else None
    return _why_not_move(ctx, step, resource)


def _why_not_give_way(ctx: Context, plan: Plan, index: int) -> str | None:
    step = plan.steps[index].step
    if not ctx.state.spec.resources[step.resource].preemptible:
        return "it is no longer preemptible"
    waiting = (plan.steps[later].step for later in plan.unfinished)
    served = ctx.state.resources.get(step.room_for or "")
    if not (served and served.steps and any(index in each.after for each in waiting)):
        return f"{step.room_for} no longer needs its room"
    return None


def _why_unwelcome(ctx: Context, host: str) -> str | None:
    if host not in ctx.state.hosts or ctx.state.hosts[host].state != "up":
        return "is not up"
    return why_closed(ctx.state, host, host in ctx.liveness.silent)


def _why_not_start(ctx: Context, plan: Plan, step: Step, resource: Resource) -> str | None:
    if not has_no_holder(resource):
        return "another host has it"
    if (
        ctx.state.spec.resources[step.resource].driver
        in ctx.state.hosts[step.to or ""].machine.blind
    ):
        return f"{step.to} cannot reach its driver"
    for earlier in ctx.state.spec.resources[step.resource].after:
        if not coming(ctx, earlier):
            return f"it starts after {earlier}, which is not running"
    mates = _parted_from(ctx, plan, step)
    if mates and not any(step.to in mate.holds or mate.steps for mate in mates.values()):
        return f"a rule keeps it with {min(mates)}, which is not on {step.to}"
    return None


def _parted_from(ctx: Context, plan: Plan, start: Step) -> dict[str, Resource]:
    """Its `together` mates, if none has settled where it is to start and this plan moves none."""
    state = ctx.state
    if not state.spec.rules:
        return {}
    group = model_of(state.spec, state.active_leases()).traits[start.resource].group
    mates = {name: state.resources[name] for name in group if state.resources[name].holds}
    if not mates or any(list(mate.holds) == [start.to] for mate in mates.values()):
        return {}
    return {} if any(each.step.resource in mates for each in plan.steps) else mates


def _why_not_move(ctx: Context, step: Step, resource: Resource) -> str | None:
    source = step.source or ""
    hold = resource.holds.get(source)
    if hold is None or len(resource.holds) > 1 or resource.migration:
        return f"it is no longer on {source} alone"
    if hold.verdict or hold.state != "running" or ctx.state.hosts[source].state != "up":
        return f"it is not known to be running well on {source}"
    return None


def is_ready(ctx: Context, plan: Plan, index: int) -> bool:
    step = plan.steps[index].step
    name, resource = step.resource, ctx.state.resources[step.resource]
    if resource.steps[0] != (plan.id, index):
        return False
    if any(plan.steps[earlier].state != "done" for earlier in step.after):
        return False
    host = step.source or step.to or ""
    if not (orders.can_take_orders(ctx, name, host) or guards.is_rescue(plan, step)):
        return False
    if step.op == "start":
        after = ctx.state.spec.resources[name].after
        return (
            needs_place(ctx, name)
            and not _parted_from(ctx, plan, step)  # A move of theirs may yet fail.
            and log_loss.allows_start(ctx, name, step.to or "")
            and all(running(ctx, earlier) for earlier in after)
        )
    if step.room_for and not _lacks_only_room(ctx, plan, step.room_for):
        return False
    moving = not (step.op == "stop" and PLAN_KINDS[plan.kind].stops_for_good)
    return resource.holds[step.source or ""].order is None and not (moving and ctx.state.doubt)


def _lacks_only_room(ctx: Context, plan: Plan, name: str) -> bool:
    """What it starts after may be in this plan, and wait for the same room."""
    planned = {plan.steps[index].step.resource for index in plan.unfinished}
    after = ctx.state.spec.resources[name].after
    return needs_place(ctx, name) and all(each in planned or running(ctx, each) for each in after)
