"""Putting a plan in the log, and ending its steps."""

from reberth.events import facts
from reberth.events.load import Advice
from reberth.events.plan_kinds import PlanKind
from reberth.events.steps import Proposal, Step, Unplaced
from reberth.services.controller.context import Context
from reberth.services.projector.state import Plan


def make(
    ctx: Context,
    kind: PlanKind,
    why: str,
    proposal: Proposal,
    *,
    hosts: tuple[str, ...] = (),
    allow_restart: bool = False,
    forced: bool = False,
    to: str | None = None,
    may_stop: tuple[str, ...] | None = None,
    advice: tuple[Advice, ...] = (),
    cause: int | None = None,
) -> int:
    """Log a proposal that the caller has just verified against `ctx.situation()`.

    A plan with `hosts` stays open after its last step, until `scheduling` extends or ends it.
    """
    number = ctx.state.last_plan + 1
    chooses_hosts = not (to or advice) and any(step.to for step in proposal.steps)
    event = facts.PlanMade(
        plan=number,
        kind=kind,
        why=why,
        steps=proposal.steps,
        unplaced=proposal.unplaced,
        hosts=hosts,
        allow_restart=allow_restart,
        forced=forced,
        to=to,
        may_stop=may_stop,
        advice=advice,
        busy=ctx.loads.busiest(ctx.now.monotonic) if chooses_hosts else {},
    )
    ctx.record(event, cause)
    return number


def end_step(
    ctx: Context,
    plan: int,
    index: int,
    outcome: facts.StepOutcome,
    reason: str = "",
    cause: int | None = None,
) -> None:
    resource = ctx.state.plans[plan].steps[index].step.resource
    ended = facts.StepEnded(
        plan=plan, step=index, resource=resource, outcome=outcome, reason=reason
    )
    ctx.record(ended, cause or ctx.state.plans[plan].position)


def end_ordered_step(
    ctx: Context, name: str, outcome: facts.StepOutcome, reason: str = "", cause: int | None = None
) -> None:
    """End the step that a resource has under way, if it has one."""
    for plan, index in ctx.state.resources[name].steps:
        if ctx.state.plans[plan].steps[index].state == "ordered":
            end_step(ctx, plan, index, outcome, reason, cause)
            return


def end(ctx: Context, plan: Plan, unplaced: tuple[Unplaced, ...] | None = None) -> None:
    """End a plan that has no unfinished step. By default, what failed is what is left over."""
    if unplaced is None:
        last = {each.step.resource: each for each in plan.steps}
        unplaced = plan.unplaced + tuple(
            Unplaced(name, each.state, each.reason)
            for name, each in last.items()
            if each.state != "done"
        )
    outcome: facts.PlanOutcome = "incomplete" if unplaced else "done"
    if plan.cancelled:
        outcome = "cancelled"
    ctx.record(facts.PlanEnded(plan=plan.id, outcome=outcome, unplaced=unplaced), plan.position)


def withhold(ctx: Context, name: str, step: Step | None, *, moving: bool = False) -> None:
    """Log what an armed pool would do with a resource, when that changes."""
    resource = ctx.state.resources[name]
    action = _in_words(step, moving) if step else None
    op = ("migrate" if moving else step.op) if step else None
    if (resource.withheld, resource.withheld_op) != (action, op):
        ctx.record(facts.Withheld(resource=name, action=action, op=op), resource.cause)


def _in_words(step: Step, moving: bool) -> str:
    if step.op == "start" and moving:
        return f"restart it on {step.to}"
    if step.op == "migrate":
        return f"migrate it from {step.source} to {step.to}"
    return f"{step.op} it on {step.to or step.source}"
