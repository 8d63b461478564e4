"""Keeps running resources where rules, leases and `failback` want them, and off closed hosts."""

from functools import partial
from typing import NamedTuple

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.steps import Proposal, Step
from reberth.events.support.text import listing
from reberth.services.controller.background import pause_for, planned, run, settling
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.scheduling import recovery
from reberth.services.planner import moves
from reberth.services.planner.check import set_aside
from reberth.services.planner.effort import FULL
from reberth.services.planner.reserve import guarded
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.verify import verify
from reberth.services.projector.state import Plan


class _Survey(NamedTuple):
    set_aside: dict[str, str]
    repair: Proposal


def decide(ctx: Context) -> None:
    task = ctx.leader.repair.repair
    if not (ctx.state.spec.rules or ctx.state.leases):
        _surveyed(ctx, _Survey({}, Proposal()))
    elif task.is_due(ctx.revision, pause_for(ctx)):
        before = ctx.situation()
        run(ctx, task, planned(ctx, before, partial(_survey, before)), partial(_surveyed, ctx))


def _survey(situation: PlannerInput) -> _Survey:
    return _Survey(set_aside(situation.spec, situation.leases), moves.repair(situation, FULL))


def _surveyed(ctx: Context, survey: _Survey) -> None:
    state, steps = ctx.state, survey.repair.steps
    aside = {rule: f"rule {rule} is set aside: {why}" for rule, why in survey.set_aside.items()}
    ctx.set_alerts(Alert.RULE_SET_ASIDE, aside)
    busy = settling(ctx) if survey.repair.unplaced else frozenset()
    astray = {
        each.resource: f"{each.resource} breaks a rule or a lease where it runs: {each.reason}"
        for each in survey.repair.unplaced
        if each.resource not in busy
    }
    ctx.set_alerts(Alert.MISPLACED, astray)
    _withhold(ctx, {} if state.armed else {each.resource: each for each in steps})
    if not steps or not state.armed or state.doubt or recovery.busy(ctx):
        return
    if verify(ctx.situation(), steps) is None:
        names = listing(dict.fromkeys(step.resource for step in steps))
        plans.make(ctx, "repair", f"rules, leases or failback move {names}", Proposal(steps))


def _withhold(ctx: Context, steps: dict[str, Step]) -> None:
    own = ctx.leader.repair
    for name in sorted(own.withheld | steps.keys()):
        if name in ctx.state.resources:
            plans.withhold(ctx, name, steps.get(name), moving=True)
    own.withheld = set(steps)


def retry_migrations(ctx: Context) -> None:
    """A `migrate` stays open while it could try another host, or fall back to a restart."""
    task = ctx.leader.repair.retry
    for plan in list(ctx.state.plans.values()):
        if plan.kind != "migrate" or not plan.hosts or plan.unfinished or plan.cancelled:
            continue
        resource = plan.steps[-1].step.resource
        moved = any(each.state == "done" for each in plan.steps)
        if moved or ctx.index.homes.get(resource) not in plan.hosts:
            plans.end(ctx, plan)
        elif task.is_due(ctx.revision, pause_for(ctx), (plan.id, len(plan.steps))):
            before = ctx.situation()
            terms = plan.to, plan.allow_restart, plan.forced
            work = partial(guarded.migrate, before, resource, *terms)
            run(ctx, task, planned(ctx, before, work), partial(_retried, ctx, plan))


def _retried(ctx: Context, plan: Plan, proposal: Proposal) -> None:
    if plan.id not in ctx.state.plans or plan.cancelled:
        return
    if proposal.refused or not proposal.steps:
        if plan.steps[-1].step.resource not in settling(ctx):
            plans.end(ctx, plan)
    elif verify(ctx.situation(), proposal.steps) is None:
        ctx.record(facts.PlanExtended(plan=plan.id, steps=proposal.steps), plan.position)
