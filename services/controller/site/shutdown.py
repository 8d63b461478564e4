"""Stops everything, and says when each host may be powered off.

The order of the stops is that of any `stop`: see `resources/dependents.py`.
"""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.steps import Unplaced
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders, plans
from reberth.services.controller.guests import start_gate
from reberth.services.controller.site import deadline
from reberth.services.projector.resource_status import status_of
from reberth.services.projector.state import Host, Plan, State

STOP_TRIES = 3  # Then the operator is told, though the tries go on.


def keep_stopped(ctx: Context, name: str) -> None:
    if ctx.state.resources[name].wanted == "started":
        why = "the site is shut down, and `reberth startup` starts it again"
        ctx.record(facts.ResourceWanted(resource=name, state="stopped", why=why, until="startup"))


def open_plan(state: State, kind: str) -> Plan | None:
    return next((p for p in state.plans.values() if p.kind == kind and not p.cancelled), None)


def decide(ctx: Context) -> None:
    state = ctx.state
    if state.site is None or state.site.opened:
        return
    changed = [name for name in ctx.undecided.resources if name in state.resources]
    for name in changed:
        keep_stopped(ctx, name)
    if not state.shut_down:
        return
    message = "the site is shut down: nothing starts and no host is fenced until `reberth startup`"
    ctx.alert(Alert.SITE_DOWN, "", message)
    for name in changed if state.armed else ():
        _hurry(ctx, name)
    for name, host in state.hosts.items():
        if not host.ready_for_off and _is_empty(ctx, name, host):
            ctx.record(facts.HostReadyForOff(host=name, ready=True))
    plan = open_plan(state, "shutdown")
    if plan and (deadline.has_passed(ctx) or not _is_worth_waiting(ctx)):
        plans.end(ctx, plan, tuple(_left(state, name) for name in _running(ctx)))


def _hurry(ctx: Context, name: str) -> None:
    """A migration could take half an hour, and a guest may ignore its power button."""
    resource = ctx.state.resources[name]
    for hold in resource.holds.values() if resource.wanted == "stopped" else ():
        sending = hold.doing == "migrate" or (hold.doing == "watch" and resource.migration)
        if hold.order and (
            sending or (hold.doing == "stop" and deadline.is_out_of_time(ctx, name))
        ):
            orders.cut_short(ctx, hold.order)


def _is_empty(ctx: Context, name: str, host: Host) -> bool:
    """Nothing of ours runs there, and nobody can start it there by hand."""
    if host.drained:
        return True
    reported = ctx.liveness.hears(name) and ctx.liveness.by_host[name].revision is not None
    return (
        host.state == "up"
        and (reported or not host.boot)
        and all(ctx.state.resources[each].wanted == "ignored" for each in host.holds)
        and not start_gate.is_open(ctx, name)
    )


def _running(ctx: Context) -> list[str]:
    return [name for name in ctx.index.homes if ctx.state.resources[name].wanted != "ignored"]


def _is_worth_waiting(ctx: Context) -> bool:
    """Until a deadline even what is stuck may come loose. With none, the operator should know."""
    state, running = ctx.state, _running(ctx)
    if running and deadline.time_left(ctx) is not None:
        return True
    return any(_can_be_stopped(ctx, name) for name in running) or any(
        host.state == "up" and not (host.ready_for_off or host.holds)
        for host in state.hosts.values()
    )


def _can_be_stopped(ctx: Context, name: str) -> bool:
    resource = ctx.state.resources[name]
    failing = any(
        each.op == "stop" and each.streak >= STOP_TRIES and each.host in resource.holds
        for each in resource.all_failures()
    )
    return not failing and all(
        resource.must_stop(hold) and orders.can_take_orders(ctx, name, host)
        for host, hold in resource.holds.items()
    )


def _left(state: State, name: str) -> Unplaced:
    resource = state.resources[name]
    now = status_of(state, resource)
    reason = f"it is {now.state} on {next(iter(resource.holds))}"
    return Unplaced(name, "not-stopped", reason + (f": {now.reason}" if now.reason else ""))
