"""Counts a hang as a failed monitor, but resets no guest more than three times an hour."""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.health import HUNG_AFTER, Hang
from reberth.events.support.text import counted
from reberth.services.controller.context import Context
from reberth.services.controller.health import excuses, readings
from reberth.services.controller.resources import failures

MOST_RESETS, WITHIN = 3, 3600.0


def decide(ctx: Context) -> None:
    hosts = readings.hosts_with_hangs(ctx)
    if not (hosts or ctx.state.alerts):
        return
    left_alone: dict[str, str] = {}
    for host in hosts:
        beat = readings.of(ctx, host)
        for name, hang in beat.health.hung.items() if beat and beat.health else ():
            if _is_current(ctx, name, host, hang) and (why := _deal_with(ctx, name, host, hang)):
                left_alone[name] = why
    for name in dict.fromkeys([*ctx.raised(Alert.GUEST_HUNG), *left_alone]):
        holders = ctx.state.resources[name].holds if name in ctx.state.resources else ()
        if all(readings.of(ctx, host) for host in holders):  # A new leader has yet to hear.
            ctx.alert(Alert.GUEST_HUNG, name, left_alone.get(name))


def _is_current(ctx: Context, name: str, host: str, hang: Hang) -> bool:
    resource = ctx.state.resources.get(name)
    if resource is None or list(resource.holds) != [host] or resource.steps:
        return False
    hold = resource.holds[host]
    return (
        ctx.state.spec.resources[name].guest_agent
        and (hold.state, hold.generation, hold.order) == ("running", hang.generation, None)
        and failures.counts(resource, hold)
        and not (hold.paused or excuses.storage_away(ctx, name, host))
    )


def _deal_with(ctx: Context, name: str, host: str, hang: Hang) -> str | None:
    """Says why, if it is left as it is."""
    own = ctx.leader.hung_guests
    ages = [age for age in map(ctx.age, ctx.state.resources[name].resets) if age < WITHIN]
    if len(ages) >= MOST_RESETS:
        own.allowed_again.start(name, min(WITHIN - max(ages), 600), background=True)
        return (
            f"{name} hangs, and is left so after {counted(len(ages), 'reset')} within an hour: "
            f"{hang.evidence}. `reberth restart {name}` resets it now"
        )
    heard = ctx.liveness.hears(host) and ctx.liveness.caught_up
    if heard and own.counted.every(name, HUNG_AFTER, hang.generation, background=True):
        reset = failures.next_rung(ctx, name, host, "monitor")[1].action != "ignore"
        hung = facts.GuestHung(resource=name, host=host, evidence=hang.evidence, reset=reset)
        cause = ctx.record(hung)
        failures.fail(ctx, name, host, "monitor", "it hangs", cause=cause, posted=True)
    return None
