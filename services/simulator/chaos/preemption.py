"""Check that nothing is stopped to make room without right or need."""

from reberth.events import facts
from reberth.events.steps import Step
from reberth.services.projector.index import home_of
from reberth.services.projector.state import State
from reberth.services.simulator.world.recorder import Violation


def check(state: State, event: facts.Event) -> None:
    """`state` has the event in it."""
    if isinstance(event, facts.PlanMade):
        for step in event.steps:
            if step.room_for:
                _check_need(state, step, step.room_for)
    elif isinstance(event, facts.Ordered) and event.plan:
        step = state.plan(event.plan).steps[event.step].step
        if step.room_for:
            _check_right(state, step.resource, step.room_for)


def _check_right(state: State, name: str, recovered: str) -> None:
    spec = state.spec.resources[name]
    if not spec.preemptible or spec.rank <= state.spec.resources[recovered].rank:
        raise Violation("needless-stop", f"{name} need not give way to {recovered}")
    if not state.resources[recovered].is_owed_recovery:
        raise Violation("needless-stop", f"{name} is stopped for {recovered}, which lost no host")


def _check_need(state: State, step: Step, recovered: str) -> None:
    """Only where memory alone decides, and no other recovery wants the same room."""
    spec = state.spec
    waiting = [name for name, each in state.resources.items() if each.steps and not each.holds]
    moving = any(each.migration or len(each.holds) > 1 for each in state.resources.values())
    others = (plan for plan in state.plans.values() if plan.unfinished)
    if spec.rules or spec.leases or waiting != [recovered] or moving or len(list(others)) > 1:
        return
    if any(state.resources[recovered].all_failures()):
        return
    source = state.hosts[step.source or ""]
    used = sum(
        spec.resources[name].memory
        for name, each in state.resources.items()
        if home_of(each) == step.source
    )
    room = (spec.hosts[step.source or ""].memory or 0) - used
    if source.service == "open" and room >= spec.resources[recovered].memory:
        raise Violation("needless-stop", f"{recovered} fits beside {step.resource}")
