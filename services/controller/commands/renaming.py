"""`rename`. Agents know resources by name, so each lets go of the old and looks for the new."""

from reberth.events import commands, facts
from reberth.events.commands import Outcome
from reberth.events.errors import BadInput, Refused
from reberth.events.support.text import listing
from reberth.events.support.units import valid_name
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.preconditions import known, nothing_to_do
from reberth.services.controller.context import Context
from reberth.services.controller.execution import orders
from reberth.services.controller.timers import POOL
from reberth.services.projector.definitions import stored_spec
from reberth.services.projector.resource_status import status_of
from reberth.services.projector.state import State

PATIENCE = 10.0


def rename(ctx: Context, command: commands.Rename) -> Decision | None:
    state, old, new = ctx.state, command.resource, valid_name(command.to, "resource")
    resource = known("resource", old, state.resources)
    if new == old:
        return nothing_to_do(f"{old} has that name already")
    if new in state.resources:
        raise BadInput("resource-exists", f"there is a resource {new} already")
    _require_every_agent(ctx, old)
    if _is_either_name_unsettled(state, old, new):  # As when two resources swap names.
        if not ctx.leader.renaming.patience.elapsed(POOL, PATIENCE, command.id):
            return None
        raise Refused("resource-busy", f"the hosts are still being asked about {old} or {new}")
    ctx.leader.renaming.patience.cancel(POOL)
    _require_at_rest(state, old)

    def act() -> None:
        ctx.record(facts.ResourceRenamed(resource=new, was=old))
        for host in resource.holds:
            orders.forget(ctx, old, host)

    spec = stored_spec(state, old)
    domain = spec.domain or old
    kept = f"; its domain is still {domain}" if spec.is_guest and domain != new else ""
    outcome = Outcome(
        message=f"{old} is now {new}{kept}",
        changes=(f"~ resource {old}: name -> {new}", *_mentions(state, old, new)),
        resources=(new,),
    )
    return Decision(outcome, act)


def _mentions(state: State, old: str, new: str) -> list[str]:
    rules = [f"rule {name}" for name, rule in state.spec.rules.items() if old in rule.resources]
    after = [f"resource {name}" for name, each in state.spec.resources.items() if old in each.after]
    return [f"~ {each}: {old} -> {new}" for each in (*rules, *after)]


def _require_every_agent(ctx: Context, name: str) -> None:
    """It could not be recovered until they had all answered."""
    unheard = [
        each
        for each, host in ctx.state.hosts.items()
        if host.state != "fenced" and not (host.state == "lost" and host.drained)
        if host.state != "up"
        or host.agent_left
        or host.machine.blind
        or each in ctx.liveness.silent
    ]
    if unheard or ctx.state.doubt:
        who = listing(unheard) or "every host"
        raise Refused("awaiting-hosts", f"{name} can be renamed once {who} can say what runs there")


def _is_either_name_unsettled(state: State, old: str, new: str) -> bool:
    return any(
        each.search and (name == old or new in each.former_names)
        for name, each in state.resources.items()
    )


def _require_at_rest(state: State, name: str) -> None:
    resource = state.resources[name]
    now = status_of(state, resource)
    if resource.holds and not state.spec.resources[name].is_guest:
        raise Refused("resource-busy", f"{name} runs under its name; stop it first")
    busy = any(hold.order or hold.verdict for hold in resource.holds.values())
    if busy or not now.settled or (resource.holds and now.state != "running"):
        raise Refused("resource-busy", f"{name} is {now.state}; rename it once it has settled")
    for plan in state.plans.values():
        involved = [each.step.resource for each in plan.steps] + [u.resource for u in plan.unplaced]
        if name in involved:
            raise Refused("resource-busy", f"plan {plan.id} involves {name}; let it end first")
