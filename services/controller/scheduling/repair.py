"""Keeps running resources where rules, leases and `failback` want them, and off closed hosts."""

from functools import partial
from typing import NamedTuple

from reberth.events import facts
from reberth.events.steps import Proposal, Step
from reberth.events.support.text import listing
from reberth.services.controller.background import PeriodicTask, align_alerts, pause_for, settling
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.scheduling import drain, recovery
from reberth.services.planner import moves
from reberth.services.planner.check import set_aside
from reberth.services.planner.effort import FULL
from reberth.services.planner.reserve import guarded
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.verify import verify
from reberth.services.projector.state import Plan


class _Upkeep:
    def __init__(self) -> None:
        self.repair = PeriodicTask("repair of placements")
        self.retry = PeriodicTask("retry of a migration")
        self.withheld: set[str] = set()


class _Survey(NamedTuple):
    set_aside: dict[str, str]
    repair: Proposal


def decide(ctx: Context) -> None:
    state, upkeep = ctx.state, ctx.memo(_Upkeep)
    drain.finish(ctx)
    if state.doubt or recovery.busy(ctx):
        return
    _retry_migrations(ctx, upkeep.retry)
    if state.armed:
        drain.carry_on(ctx)
    if not (state.spec.rules or state.leases):
        _surveyed(ctx, None, _Survey({}, Proposal()))
    elif upkeep.repair.is_due(ctx, pause_for(ctx)):
        situation = ctx.situation()
        upkeep.repair.think(ctx, partial(_survey, situation), partial(_surveyed, ctx, situation))


def _survey(situation: PlannerInput) -> _Survey:
    return _Survey(set_aside(situation.spec, situation.leases), moves.repair(situation, FULL))


def _surveyed(ctx: Context, before: PlannerInput | None, survey: _Survey) -> None:
    state, steps = ctx.state, survey.repair.steps
    if before and (state.spec is not before.spec or state.active_leases() != before.leases):
        return
    aside = {rule: f"rule {rule} is set aside: {why}" for rule, why in survey.set_aside.items()}
    align_alerts(ctx, "rule-set-aside", aside)
    busy = settling(ctx) if survey.repair.unplaced else frozenset()
    astray = {
        each.resource: f"{each.resource} breaks a rule or a lease where it runs: {each.reason}"
        for each in survey.repair.unplaced
        if each.resource not in busy
    }
    align_alerts(ctx, "misplaced", astray)
    _withhold(ctx, {} if state.armed else {each.resource: _in_words(each) for each in steps})
    if not steps or not state.armed or state.doubt or recovery.busy(ctx):
        return
    if verify(ctx.situation(), steps) is None:
        names = listing(dict.fromkeys(step.resource for step in steps))
        plans.make(ctx, "repair", f"rules, leases or failback move {names}", Proposal(steps))


def _in_words(step: Step) -> str:
    """In a repair, a start is the second half of a move."""
    return f"restart it on {step.to}" if step.op == "start" else plans.in_words(step)


def _withhold(ctx: Context, actions: dict[str, str]) -> None:
    upkeep = ctx.memo(_Upkeep)
    for name in sorted(upkeep.withheld | actions.keys()):
        if name in ctx.state.resources:
            plans.withhold(ctx, name, actions.get(name))
    upkeep.withheld = set(actions)


def _retry_migrations(ctx: Context, routine: PeriodicTask) -> None:
    """A `migrate` that named no host stays open, so that it can try another."""
    for plan in list(ctx.state.plans.values()):
        if plan.kind != "migrate" or not plan.hosts or plan.unfinished or plan.cancelled:
            continue
        resource = plan.steps[-1].step.resource
        moved = any(each.state == "done" for each in plan.steps)
        if moved or ctx.index.homes.get(resource) not in plan.hosts:
            plans.end(ctx, plan)
        elif routine.is_due(ctx, pause_for(ctx), (plan.id, len(plan.steps))):
            choices = (plan.allow_restart, plan.forced)
            work = partial(guarded.migrate, ctx.situation(), resource, None, *choices)
            routine.think(ctx, work, partial(_retried, ctx, plan))


def _retried(ctx: Context, plan: Plan, proposal: Proposal) -> None:
    if plan.id not in ctx.state.plans or plan.cancelled:
        return
    if proposal.refused or not proposal.steps:
        if plan.steps[-1].step.resource not in settling(ctx):
            plans.end(ctx, plan)
    elif verify(ctx.situation(), proposal.steps) is None:
        ctx.record(facts.PlanExtended(plan=plan.id, steps=proposal.steps), plan.position)
