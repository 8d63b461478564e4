"""What each resource needs next, given what is wanted of it and who may hold it."""

from collections import defaultdict

from reberth.events import facts
from reberth.events.plan_kinds import PlanKind
from reberth.events.steps import Proposal, Step
from reberth.services.controller.alerts import conditions
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, plans
from reberth.services.controller.guests import definitions, start_gate
from reberth.services.controller.health import guards
from reberth.services.controller.hosts import inventory, shutdown
from reberth.services.controller.resources import (
    dependents,
    failures,
    locate,
    migrations,
    pacing,
    retries,
)
from reberth.services.controller.scheduling import recovery
from reberth.services.projector.state import Hold, Resource, State

_Stops = dict[tuple[PlanKind, str], list[Step]]  # By the kind of plan, and why.


def unsettled(state: State) -> dict[str, None]:
    """What a new leader must look at: everything but what simply runs, as nearly all does."""
    return {name: None for name, each in state.resources.items() if not _simply_runs(each)}


def _simply_runs(resource: Resource) -> bool:
    if len(resource.holds) != 1 or resource.wanted != "started" or resource.withheld:
        return False
    if resource.search or resource.migration or resource.steps or resource.failures:
        return False
    (hold,) = resource.holds.values()
    return (
        hold.state == "running" and hold.watched and not (hold.order or hold.verdict or hold.paused)
    )


def decide(ctx: Context) -> None:
    names, resources = ctx.undecided.take_resources(), ctx.state.resources
    pacing.regulate(ctx, names)
    if new := [name for name in names if name in resources and resources[name].is_new]:
        inventory.adopt_strays(ctx, new)
    stops: _Stops = defaultdict(list)
    for name in names:
        if name in resources:
            _decide(ctx, name, resources[name], stops)
        start_gate.review_resource(ctx, name)
        definitions.note(ctx, name)
        locate.note(ctx, name)
        recovery.note(ctx, name)
        if ctx.state.alerts or (name in resources and resources[name].failures):
            retries.decide(ctx, name, resources.get(name) or Resource())
        conditions.review_resource(ctx, name)
    for (kind, why), steps in stops.items():
        plans.make(ctx, kind, why, Proposal(tuple(steps)), cause=resources[steps[0].resource].cause)


def _decide(ctx: Context, name: str, resource: Resource, stops: _Stops) -> None:
    if resource.failures:
        failures.expire(ctx, name)
    if resource.shut_down_at:
        shutdown.review_resource(ctx, name, resource)
    dependents.changed(ctx, name)
    if not ctx.state.armed:
        _withdraw_orders(ctx, name, resource)
    if resource.steps:
        _end_abandoned_step(ctx, name, resource)
    if resource.withheld and (ctx.state.armed or not _still_withheld(resource)):
        plans.withhold(ctx, name, None)
    if resource.migration:
        migrations.resolve(ctx, name, resource, resource.migration)
    elif resource.holds:
        for host, hold in list(resource.holds.items()):
            if hold.order is None and orders.can_take_orders(ctx, name, host):
                _tend(ctx, name, host, hold, stops)
    elif not resource.search:
        _account_for_loss(ctx, name, resource)


def _withdraw_orders(ctx: Context, name: str, resource: Resource) -> None:
    """A later generation makes the agent refuse an order that it has not begun."""
    for host, hold in resource.holds.items():
        if hold.order and hold.order.op != "watch":
            orders.issue(ctx, "watch", name, host)


def _end_abandoned_step(ctx: Context, name: str, resource: Resource) -> None:
    if resource.migration or any(
        hold.order and hold.order.plan for hold in resource.holds.values()
    ):
        return
    reason = "its host was fenced" if ctx.state.armed else "the pool was disarmed"
    plans.end_ordered_step(ctx, name, "failed", reason, resource.cause)


def _still_withheld(resource: Resource) -> bool:
    match resource.withheld_op:
        case "start":
            return resource.should_run and not resource.holds
        case "stop":
            return any(map(resource.must_stop, resource.holds.values()))
        case "migrate":
            return bool(resource.holds)
        case None:  # Format 1 does not say. Whatever is still called for is logged again.
            return False


def _tend(ctx: Context, name: str, host: str, hold: Hold, stops: _Stops) -> None:
    resource = ctx.state.resources[name]
    if resource.must_stop(hold) and hold.state != "incoming":
        step = Step("stop", name, source=host)
        if ctx.state.armed:
            waits = failures.is_stop_delayed(ctx, name) or dependents.stop_first(ctx, name)
            waits |= guards.awaits_storage(ctx.state, name, host)
            if not resource.steps and not waits:
                stops[_why_stop(name, resource)].append(step)
            return
        if not resource.withheld:
            plans.withhold(ctx, name, step)
    unsure = hold.state in ("unknown", "incoming") or not hold.watched
    if not unsure or hold.verdict in ("block", "fence"):
        return
    if hold.state == "running":
        pacing.watch_in_turn(ctx, name, host)
    else:
        orders.watch(ctx, name, host)


def _why_stop(name: str, resource: Resource) -> tuple[PlanKind, str]:
    if resource.wanted == "stopped":
        return "stop", "it is wanted stopped"
    failure = next((f for f in resource.all_failures() if f.position == resource.cause), None)
    kind: PlanKind = "restart" if resource.should_run else "stop"
    return kind, f"{name}: {failure.rung}" if failure else "it is to be restarted"


def _account_for_loss(ctx: Context, name: str, resource: Resource) -> None:
    """No host has it. If it vanished, that was a failure; tier `none` stays down with its host."""
    host = resource.vanished_from
    if host in ctx.state.hosts and host and resource.should_run:
        _, rung = failures.next_rung(ctx, name, host, "monitor")
        if rung.action in ("block", "fence") and ctx.state.hosts[host].state == "up":
            ctx.record(facts.ResourceSeen(resource=name, host=host, state="stopped"))
        message = "it vanished, and no other host has it"
        failures.fail(ctx, name, host, "monitor", message, cause=resource.cause)
    elif resource.orphaned and resource.should_run and ctx.state.spec.resources[name].ha == "none":
        why = "its host failed, and its tier is `none`"
        ctx.record(facts.ResourceWanted(resource=name, state="stopped", why=why), resource.cause)
