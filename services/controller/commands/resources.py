"""Commands that start, stop and move resources."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from reberth.events import commands, facts
from reberth.events.commands import Outcome
from reberth.events.errors import BadInput, Refused
from reberth.events.steps import Proposal
from reberth.events.support.text import counted, listing, unknown
from reberth.services.controller.background import Task
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.preconditions import (
    known,
    movers,
    plan_command,
    refused,
    require_armed,
    still_valid,
)
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.resources import dependents
from reberth.services.planner.balance import rebalance as balancing
from reberth.services.planner.reserve import guarded
from reberth.services.planner.reserve.guard import applies
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.tenancy import lineage
from reberth.services.projector.resource_status import status_of
from reberth.services.projector.state import State


def _chosen(state: State, command: commands.Start | commands.Stop | commands.Restart) -> list[str]:
    for name in command.named:
        known("resource", name, state.resources)
    if command.named:
        return list(command.named)
    specs, tenant = state.spec.resources, (command.tenant or "").strip("/")
    theirs = [name for name in specs if command.all or tenant in lineage(specs[name].tenant)]
    if not (theirs or command.all):
        tenants = {each for spec in specs.values() for each in lineage(spec.tenant)}
        raise unknown("tenant", tenant, sorted(tenants))
    return [name for name in theirs if state.resources[name].wanted != "ignored"]


def _are(names: list[str], how: str) -> str:
    return f"{listing(names) or 'nothing'} {'are' if len(names) > 1 else 'is'} {how}"


def start(ctx: Context, command: commands.Start) -> Task[Decision]:
    """Without room it is accepted all the same, and starts when there is some."""
    state = ctx.state
    if command.as_is and not command.named:
        raise BadInput("usage", "--as-is can lose data, so name each resource that it is for")

    def prepare(before: PlannerInput) -> Callable[[], Proposal]:
        names = _chosen(state, command)
        require_armed(ctx, command.dry_run)
        wanted = replace(before, unprotected=before.unprotected.difference(names))
        prefer = {
            name: usual
            for name in names
            if (usual := state.resources[name].last_host or state.spec.resources[name].host)
        }
        return partial(guarded.start, wanted, names, command.force, prefer, before)

    proposal = yield from plan_command(ctx, prepare, still_valid)
    if proposal.refused:
        return refused(proposal.refused, proposal)
    names = _chosen(state, command)
    down = [n for n in names if not (state.resources[n].should_run and n in ctx.index.homes)]
    message = _are(down, "to be started") if down else _are(names, "already started")

    def act() -> int | None:
        for name in names:
            _want_started(ctx, name, command.as_is)
        if not proposal.steps or not applies(state.spec):
            return None
        # The plan holds the room that the guard has granted, from this moment on.
        return plans.make(ctx, "start", message, Proposal(proposal.steps))

    return Decision(Outcome(message=message, proposal=proposal, resources=tuple(names)), act)


def _want_started(ctx: Context, name: str, as_is: bool) -> None:
    resource = ctx.state.resources[name]
    while halt := resource.halted:
        why = "an operator started it"
        ctx.record(facts.FailuresCleared(resource=name, host=halt.host, op=halt.op, why=why))
    as_is = as_is and not resource.seen_on
    if resource.wanted != "started" or resource.orphaned or as_is:
        ctx.record(facts.ResourceWanted(resource=name, state="started", as_is=as_is))


def stop(ctx: Context, command: commands.Stop) -> Decision:
    names, resources = _chosen(ctx.state, command), ctx.state.resources
    if not ctx.state.doubt:  # A stop gives nothing a new holder.
        require_armed(ctx, command.dry_run)

    def act() -> None:
        for name in names:
            if resources[name].wanted != "stopped" or resources[name].until:
                ctx.record(facts.ResourceWanted(resource=name, state="stopped", why=command.reason))

    after = {each for name in names if resources[name].holds for each in dependents.of(ctx, name)}
    first = sorted(each for each in after.difference(names) if resources[each].holds)
    warnings = (f"what starts after it is stopped first: {listing(first)}",) if first else ()
    message = _are(names, "to be stopped")
    return Decision(Outcome(message=message, resources=tuple(names), warnings=warnings), act)


def restart(ctx: Context, command: commands.Restart) -> Decision:
    """A tenant and --all mean those that run. A resource that is named has to."""
    state, names = ctx.state, []
    chosen = _chosen(state, command)
    require_armed(ctx, command.dry_run)
    for name in chosen:
        now = status_of(state, state.resources[name])
        if state.resources[name].wanted == "ignored":
            raise Refused("ignored", f"{name} is ignored; `reberth start {name}` manages it again")
        if now.state == "running":
            names.append(name)
        elif command.named:
            why = f": {now.reason}" if now.reason else ""
            raise Refused("not-running", f"{name} is {now.state}, not running{why}")

    def act() -> None:
        for name in names:
            ctx.record(facts.RestartDue(resource=name))

    passed = sorted(set(chosen).difference(names))
    warnings = (_are(passed, "not running, and so not restarted"),) if passed else ()
    message = _are(names, "to be restarted")
    return Decision(Outcome(message=message, resources=tuple(names), warnings=warnings), act)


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
        return Decision(Outcome(message=f"{name} is already on {command.host}", resources=(name,)))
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
    def prepare(before: PlannerInput) -> Callable[[], balancing.Balanced]:
        require_armed(ctx, command.dry_run)
        return partial(balancing.rebalance, before)

    found = yield from plan_command(ctx, prepare, lambda now, it: still_valid(now, it.proposal))
    proposal, advice = found
    if not proposal.steps:
        return Decision(Outcome(message="no move would improve the pool", proposal=proposal))
    message = f"rebalancing takes {counted(len(proposal.steps), 'migration')}"
    reasons = tuple(each.view() for each in advice)
    outcome = Outcome(
        message=message, proposal=proposal, resources=movers(proposal), advice=reasons
    )
    return Decision(
        outcome, partial(plans.make, ctx, "rebalance", message, proposal, advice=advice)
    )
