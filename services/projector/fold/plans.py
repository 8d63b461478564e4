"""Events about plans and their steps."""

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.plan_kinds import PLAN_KINDS
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import Plan, PlanStep, State

folds = Folds()

REMEMBERED = 100  # Ended plans; older ones are in the log.


@folds.on
def _made(state: State, event: facts.PlanMade) -> None:
    state.last_plan = event.plan
    state.plans[event.plan] = Plan(
        event.plan,
        event.kind,
        event.why,
        event.position,
        event.at,
        event.hosts,
        event.allow_restart,
        event.forced,
        to=event.to,
        may_stop=event.may_stop,
    )
    _extended(state, event)
    # An operator who asks again gets every destination again, and so does balancing after a rest.
    if event.actor is not None or event.kind == "balance":
        for step in event.steps:
            state.resources[step.resource].forget_failed_migrations()


def _extended(state: State, event: facts.PlanMade | facts.PlanExtended) -> None:
    plan = state.plan(event.plan)
    plan.unplaced = event.unplaced
    first = len(plan.steps)
    for index, step in enumerate(event.steps, first):
        if first and step.after:
            step = replace(step, after=tuple(first + earlier for earlier in step.after))
        plan.steps.append(PlanStep(step))
        plan.unfinished[index] = None
        resource = state.resource(step.resource)
        resource.steps.append((plan.id, index))
        resource.pending = None
        if (
            step.source is not None
            and step.source in plan.hosts
            and PLAN_KINDS[plan.kind].empties_hosts
        ):
            state.host(step.source).away[step.resource] = None


folds[facts.PlanExtended] = _extended


@folds.on
def _step_ended(state: State, event: facts.StepEnded) -> None:
    plan = state.plan(event.plan)
    step = plan.steps[event.step]
    step.state, step.reason = event.outcome, event.reason
    del plan.unfinished[event.step]
    if event.resource in state.resources:
        resource = state.resource(event.resource)
        resource.steps = [each for each in resource.steps if each != (event.plan, event.step)]


@folds.on
def _step_deferred(state: State, event: facts.StepDeferred) -> None:
    step = state.plan(event.plan).steps[event.step]
    step.state, step.reason, step.deferrals = "waiting", event.reason, step.deferrals + 1
    state.touched.resources[event.resource] = None


@folds.on
def _cancelled(state: State, event: facts.PlanCancelled) -> None:
    state.plan(event.plan).cancelled = True


@folds.on
def _ended(state: State, event: facts.PlanEnded) -> None:
    plan = state.plan(event.plan)
    plan.outcome, plan.unplaced = event.outcome, event.unplaced
    state.touched.hosts |= dict.fromkeys(plan.hosts)  # A host may have been waiting on it.
    state.ended_plans[plan.id] = state.plans.pop(plan.id)
    if len(state.ended_plans) > REMEMBERED:
        oldest = next(iter(state.ended_plans))
        del state.ended_plans[oldest]
        state.touched.plans[oldest] = None
