"""Commands that shut the whole site down and start it again."""

from collections.abc import Iterator

from reberth.events import commands, facts
from reberth.events.commands import Outcome
from reberth.events.plan_kinds import PlanKind
from reberth.events.steps import Proposal, Step
from reberth.events.support.text import counted, duration, listing
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.preconditions import nothing_to_do, require_armed
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.fencing import power_on
from reberth.services.controller.site import deadline, shutdown, startup
from reberth.services.domains.identity import Identity


def shut_down(ctx: Context, command: commands.Shutdown) -> Decision:
    """Every host's UPS hook may ask. They share one plan, and the earliest deadline stands."""
    state, homes = ctx.state, ctx.index.homes
    if not state.armed:  # A doubt is no obstacle, as a stop gives nothing a new holder.
        require_armed(ctx, command.dry_run)
    limits = (command.deadline, deadline.time_left(ctx))
    within = min((each for each in limits if each and each > 0), default=None)
    shares = deadline.shares(state.spec.resources)
    running = [name for name in homes if state.resources[name].wanted != "ignored"]
    running.sort(key=shares.__getitem__)

    def act() -> int:
        ctx.record(facts.ShutdownBegan(deadline=within))
        for name in state.hosts:
            power_on.drop(ctx, name)
        for name in state.resources:
            shutdown.keep_stopped(ctx, name)
        return _plan(ctx, "shutdown", instead_of="startup")

    outcome = Outcome(
        message=f"shutting the site down: {counted(len(running), 'resource')} to stop"
        + (f" within {duration(within)}" if within else ""),
        proposal=Proposal(tuple(Step("stop", name, source=homes[name]) for name in running)),
        warnings=tuple(_left_running(ctx)),
        resources=tuple(running),
    )
    return Decision(outcome, act)


def _left_running(ctx: Context) -> Iterator[str]:
    for name, host in ctx.state.hosts.items():
        left = [each for each in host.holds if ctx.state.resources[each].wanted == "ignored"]
        left += [
            domain
            for domain, other in host.others.items()
            if not ctx.index.guest(domain, Identity(other.uuid, other.disk))
        ]
        if left:
            yield f"the pool does not stop {listing(left)} on {name}, being ignored or unprotected"


def start_up(ctx: Context, command: commands.Startup) -> Decision:
    """It is taken before the hosts are back or history is trusted, and acts once they are."""
    state = ctx.state
    if state.site is None:
        return nothing_to_do("the site is not shut down")
    if not state.armed:
        require_armed(ctx, command.dry_run)
    names = startup.stopped(ctx)
    homes = {name: last for name in names if (last := state.resources[name].last_host)}
    dark = sorted({host for host in homes.values() if not ctx.liveness.hears(host)})
    late = f"what ran on {listing(dark)} starts elsewhere after {duration(command.wait)} of silence"

    def act() -> int:
        ctx.record(facts.StartupBegan(wait=command.wait, forced=command.force))
        return _plan(ctx, "startup", instead_of="shutdown")

    outcome = Outcome(
        message=f"starting the site: {counted(len(names), 'resource')} to start",
        proposal=Proposal(tuple(Step("start", name, to=host) for name, host in homes.items())),
        warnings=(late,) if dark else (),
        resources=tuple(names),
    )
    return Decision(outcome, act)


def _plan(ctx: Context, kind: PlanKind, instead_of: PlanKind) -> int:
    """It has no steps of its own, and is open for as long as there is something to wait for."""
    why = f"an operator asked for the site's {kind}"
    if rival := shutdown.open_plan(ctx.state, instead_of):
        ctx.record(facts.PlanCancelled(plan=rival.id, why=why))
    if plan := shutdown.open_plan(ctx.state, kind):
        return plan.id
    return plans.make(ctx, kind, why, Proposal(), hosts=tuple(ctx.state.hosts))
