"""Commands that start, stop and move resources."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from reberth.events import commands, facts
from reberth.events.commands import Outcome
from reberth.events.errors import Refused
from reberth.events.steps import Proposal
from reberth.events.support.text import counted, listing
from reberth.services.controller.background import Task
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.preconditions import (
    known,
    movers,
    nothing_to_do,
    plan_command,
    refused,
    require_armed,
    still_valid,
)
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.resources import dependents
from reberth.services.planner.reserve import guarded
from reberth.services.planner.reserve import rebalance as balancing
from reberth.services.planner.reserve.guard import applies
from reberth.services.planner.situation import PlannerInput
from reberth.services.projector.resource_status import status_of


def start(ctx: Context, command: commands.Start) -> Task[Decision]:
    """Without room it is accepted all the same, and starts when there is some."""
    name, state = command.resource, ctx.state

    def prepare(before: PlannerInput) -> Callable[[], Proposal]:
        resource = known("resource", name, state.resources)
        require_armed(ctx, command.dry_run)
        wanted = replace(before, unprotected=before.unprotected - {name})
        usual = resource.last_host or state.spec.resources[name].host
        prefer = {name: usual} if usual else {}
        return partial(guarded.start, wanted, [name], command.force, prefer, before)

    proposal = yield from plan_command(ctx, prepare, still_valid)
    if proposal.refused:
        return refused(proposal.refused, proposal)
    resource = state.resources[name]

    def act() -> int | None:
        while halt := resource.halted:
            why = "an operator started it"
            ctx.record(facts.FailuresCleared(resource=name, host=halt.host, op=halt.op, why=why))
        as_is = command.as_is and not resource.seen_on
        if resource.wanted != "started" or resource.orphaned or as_is:
            ctx.record(facts.ResourceWanted(resource=name, state="started", as_is=as_is))
        if not proposal.steps or not applies(state.spec):
            return None
        # The plan holds the room that the guard has granted, from this moment on.
        return plans.make(ctx, "start", f"{name} is to be started", Proposal(proposal.steps))

    running = resource.should_run and name in ctx.index.homes
    message = f"{name} is already started" if running else f"{name} is to be started"
    return Decision(Outcome(message=message, proposal=proposal, resources=(name,)), act)


def stop(ctx: Context, command: commands.Stop) -> Decision:
    name = command.resource
    resource = known("resource", name, ctx.state.resources)
    if not ctx.state.doubt:  # A stop gives nothing a new holder.
        require_armed(ctx, command.dry_run)

    def act() -> None:
        if resource.wanted != "stopped" or resource.until:
            ctx.record(facts.ResourceWanted(resource=name, state="stopped", why=command.reason))

    first = [each for each in dependents.of(ctx, name) if ctx.state.resources[each].holds]
    warnings = (
        (f"what starts after it is stopped first: {listing(first)}",)
        if first and resource.holds
        else ()
    )
    return Decision(
        Outcome(message=f"{name} is to be stopped", resources=(name,), warnings=warnings), act
    )


def restart(ctx: Context, command: commands.Restart) -> Decision:
    name = command.resource
    resource = known("resource", name, ctx.state.resources)
    require_armed(ctx, command.dry_run)
    now = status_of(ctx.state, resource)
    if resource.wanted == "ignored":
        raise Refused("ignored", f"{name} is ignored; `reberth start {name}` manages it again")
    if now.state != "running":
        why = f": {now.reason}" if now.reason else ""
        raise Refused("not-running", f"{name} is {now.state}, not running{why}")

    def act() -> None:
        ctx.record(facts.RestartDue(resource=name))

    return Decision(Outcome(message=f"{name} is to be restarted", resources=(name,)), act)


def migrate(ctx: Context, command: commands.Migrate) -> Task[Decision]:
    name, allow_restart, force = command.resource, command.allow_restart, command.force

    def prepare(before: PlannerInput) -> Callable[[], Proposal]:
        known("resource", name, ctx.state.resources)
        if command.host is not None:
            known("host", command.host, ctx.state.hosts)
        require_armed(ctx, command.dry_run)
        return partial(guarded.migrate, before, name, command.host, allow_restart, force)

    proposal = yield from plan_command(ctx, prepare, still_valid)
    if proposal.refused:
        return refused(proposal.refused, proposal)
    if not proposal.steps:
        return nothing_to_do(f"{name} is already on {command.host}")
    message = f"{name} moves to {proposal.steps[-1].to}"
    source = () if command.host and not allow_restart else (ctx.index.homes[name],)
    act = partial(
        plans.make,
        ctx,
        "migrate",
        message,
        proposal,
        hosts=source,
        allow_restart=allow_restart,
        forced=force,
        to=command.host,
    )
    return Decision(Outcome(message=message, proposal=proposal, resources=movers(proposal)), act)


def rebalance(ctx: Context, command: commands.Rebalance) -> Task[Decision]:
    def prepare(before: PlannerInput) -> Callable[[], Proposal]:
        require_armed(ctx, command.dry_run)
        return partial(balancing.rebalance, before)

    proposal = yield from plan_command(ctx, prepare, still_valid)
    if not proposal.steps:
        return Decision(Outcome(message="no move would improve the pool", proposal=proposal))
    message = f"rebalancing takes {counted(len(proposal.steps), 'migration')}"
    act = partial(plans.make, ctx, "rebalance", message, proposal)
    return Decision(Outcome(message=message, proposal=proposal, resources=movers(proposal)), act)
