"""Commands that take a host out of service and bring it back."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from msgspec.structs import replace

from reberth.events import commands, facts
from reberth.events.commands import Outcome
from reberth.events.errors import BadInput, Refused
from reberth.events.plan_kinds import PLAN_KINDS
from reberth.events.steps import Proposal, Refusal, Step
from reberth.events.support.text import listing
from reberth.services.controller.background import Task, settling
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.preconditions import (
    known,
    nothing_to_do,
    plan_command,
    refused,
    require_armed,
    still_valid,
)
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.fencing import power_on
from reberth.services.controller.resources import dependents
from reberth.services.controller.scheduling import drain, leasing, pinned
from reberth.services.planner import moves
from reberth.services.planner.effort import FULL
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.reserve import guarded
from reberth.services.planner.reserve.guard import guard
from reberth.services.planner.reserve.guarded import Evacuation
from reberth.services.planner.reserve.lease_hosts import Bookings
from reberth.services.planner.reserve.moves_under_way import settled
from reberth.services.planner.situation import PlannerInput
from reberth.services.projector.state import Plan

_INSTEAD_OF_CANCEL = {"shutdown": "use `reberth startup`", "startup": "use `reberth shutdown`"}


def cordon(ctx: Context, command: commands.Cordon) -> Task[Decision]:
    name = command.host
    if (service := known("host", name, ctx.state.hosts).service) != "open":
        return nothing_to_do(f"{name} takes no new work already: its service is {service}")

    def prepare(before: PlannerInput) -> Callable[[], Refusal | None]:
        closed = replace(before.hosts[name], closed="is cordoned")
        return partial(guard, before, replace(before, hosts=before.hosts | {name: closed}))

    if not command.force and (refusal := (yield from plan_command(ctx, prepare, lambda *_: True))):
        return Decision(Outcome(refused=refusal))
    act = partial(_set_service, ctx, [name], "cordoned", command.reason)
    return Decision(Outcome(message=f"{name} takes no new work"), act)


def begin_drain(ctx: Context, command: commands.Drain) -> Task[Decision]:
    state, hosts = ctx.state, tuple(dict.fromkeys(command.hosts))
    if not hosts:
        raise BadInput("no-host", "name a host to drain")
    for name in hosts:
        known("host", name, state.hosts)
    under_way = [plan for plan in _drains(ctx) if not set(hosts).isdisjoint(plan.hosts)]
    if len(under_way) == 1 and set(hosts) <= set(under_way[0].hosts):
        plan = under_way[0]
        if command.allow_restart > plan.allow_restart or (
            command.stop_pinned and plan.may_stop is None
        ):
            message = f"plan {plan.id} is draining it on other terms; cancel that first"
            raise Refused("already-draining", message)
        return Decision(Outcome(message=f"plan {plan.id} is draining it already", plan=plan.id))
    if under_way:
        busy = under_way[0]
        raise Refused("already-draining", f"plan {busy.id} is draining {listing(busy.hosts)}")

    def prepare(before: PlannerInput) -> Callable[[], Evacuation]:
        if any(state.hosts[name].holds for name in hosts):
            require_armed(ctx, command.dry_run)
        before = drain.in_service(before, [h for h in hosts if state.hosts[h].holds])
        return partial(_evacuation, before, command, leasing.bookings(state), settling(ctx))

    def holds(now: PlannerInput, found: Evacuation) -> bool:
        return bool(found.proposal.refused) or drain.holds(now, hosts, found)

    proposal, leases = yield from plan_command(ctx, prepare, holds)
    if proposal.refused:
        return refused(proposal.refused, proposal)
    stopped = pinned.stoppable(state, proposal.unplaced) if command.stop_pinned else ()
    warnings = tuple(_warnings(ctx, proposal, stopped))
    proposal = replace(
        proposal, unplaced=tuple(each for each in proposal.unplaced if each.resource not in stopped)
    )
    stops = tuple(Step("stop", name, source=ctx.index.homes[name]) for name in stopped)
    shown = replace(proposal, steps=proposal.steps + stops)
    if proposal.unplaced and not command.partial:
        return refused(_incomplete(hosts, proposal, command.stop_pinned), shown)

    def act() -> int:
        closing = [name for name in hosts if state.hosts[name].service != "maintenance"]
        _set_service(ctx, closing, "draining", command.reason)
        for name in closing:
            power_on.drop(ctx, name)
        leasing.reserve(ctx, leases)
        return plans.make(
            ctx,
            "drain",
            f"an operator drains {listing(hosts)}",
            proposal,
            hosts=hosts,
            allow_restart=command.allow_restart,
            forced=command.force,
            may_stop=stopped if command.stop_pinned else None,
        )

    changes = tuple(f"~ lease {name}: hosts {listing(new)}" for name, new in leases.items())
    message = f"draining {listing(hosts)}"
    return Decision(
        Outcome(message=message, proposal=shown, changes=changes, warnings=warnings), act
    )


def _warnings(ctx: Context, proposal: Proposal, stopped: Collection[str]) -> Iterator[str]:
    for name, reason in ((each.resource, each.reason) for each in proposal.unplaced):
        if name in stopped:
            also = [each for each in dependents.of(ctx, name) if ctx.state.resources[each].holds]
            after = f", and so is what starts after it ({listing(also)})" if also else ""
            yield f"{name} is stopped until `undrain`{after}: {reason}"


def _evacuation(
    situation: PlannerInput, command: commands.Drain, booked: Bookings, busy: frozenset[str]
) -> Evacuation:
    """What is starting or moving there is moved when it has settled, but must fit as well."""

    def plan(view: PlannerInput, force: bool) -> Evacuation:
        return guarded.evacuation(view, command.hosts, booked, command.allow_restart, force)

    ends = (situation.homes, situation.arrivals)
    if not any(end.get(name) in command.hosts for name in busy for end in ends):
        return plan(situation, command.force)
    whole = plan(settled(situation, busy), command.force).proposal
    return Evacuation(whole if whole.refused else Proposal(unplaced=whole.unplaced), {})


def _incomplete(hosts: Collection[str], proposal: Proposal, stop_pinned: bool) -> Refusal:
    first = proposal.unplaced[0]
    names = listing(each.resource for each in proposal.unplaced)
    whose = "" if first.reason.startswith(f"{first.resource} ") else f"{first.resource}: "
    remedy = "--partial moves the rest" + (
        "" if stop_pinned else ", --stop-pinned stops what stays"
    )
    return Refusal(
        first.code,
        f"{names} cannot leave {listing(hosts)}, so nothing is moved ({remedy}). "
        f"{whose}{first.reason}",
    )


def undrain(ctx: Context, command: commands.Undrain) -> Task[Decision]:
    name, state = command.host, ctx.state
    host = known("host", name, state.hosts)
    if host.service == "open":
        return nothing_to_do(f"{name} is open already")
    stopped = pinned.stopped_for(ctx, name)

    def prepare(before: PlannerInput) -> Callable[[], Proposal]:
        away = [] if command.stay else [n for n in host.away if before.homes.get(n, name) != name]
        if away:
            require_armed(ctx, command.dry_run)
        if (away or (stopped and not command.stay)) and host.state != "up":
            message = f"{name} is not up, so nothing can come home; wait for it, or use --stay"
            raise Refused("host-unavailable", message)
        return partial(_homecoming, before, name, away, command.force)

    proposal = yield from plan_command(
        ctx, prepare, lambda now, p: still_valid(_open(now, name), p)
    )
    if proposal.refused:
        message = f"{proposal.refused.message}; --stay opens {name} and moves nothing"
        return refused(replace(proposal.refused, message=message), proposal)

    def act() -> int | None:
        for plan in drain.plans_for(state, name):
            if plan.kind != "escalation" and not plan.cancelled:
                ctx.record(facts.PlanCancelled(plan=plan.id, why=f"{name} was undrained"))
        _set_service(ctx, [name], "open")
        if not proposal.steps:
            return None
        return plans.make(ctx, "undrain", f"{name} is back in service", Proposal(proposal.steps))

    outcome = Outcome(
        message=f"{name} is open" + (f", and starts {listing(stopped)} again" if stopped else ""),
        resources=stopped,
        proposal=replace(proposal, unplaced=()),
        warnings=tuple(f"{each.resource} stays away: {each.reason}" for each in proposal.unplaced),
    )
    return Decision(outcome, act)


def _homecoming(before: PlannerInput, host: str, away: list[str], force: bool) -> Proposal:
    if not away:
        return Proposal()
    opened = _open(before, host)
    proposal = moves.go_home(opened, dict.fromkeys(away, host), FULL)
    refusal = None if force else guard(before, situation_after(opened, proposal.steps))
    return replace(proposal, refused=refusal)


def _open(situation: PlannerInput, host: str) -> PlannerInput:
    opened = replace(situation.hosts[host], closed=None, maintenance=False)
    return replace(situation, hosts=situation.hosts | {host: opened})


def cancel(ctx: Context, command: commands.Cancel) -> Decision:
    """A host whose drain is cancelled stays closed to new work until it is undrained."""
    state, number = ctx.state, command.plan
    if not 0 < number <= state.last_plan:
        raise BadInput("unknown-plan", f"there is no plan {number}")
    plan = state.plans.get(number)
    if plan is None:
        return nothing_to_do(f"plan {number} has ended already")
    if plan.cancelled:
        return nothing_to_do(f"plan {number} is cancelled already")
    if not PLAN_KINDS[plan.kind].cancellable:
        remedy = _INSTEAD_OF_CANCEL.get(
            plan.kind, "change what asks for it, or use `reberth disarm`"
        )
        raise Refused("not-cancellable", f"plan {number} would be made again: {plan.why}; {remedy}")

    def act() -> None:
        why = command.reason or "an operator cancelled it"
        ctx.record(facts.PlanCancelled(plan=number, why=why))
        if plan.kind == "drain":
            draining = [name for name in plan.hosts if state.hosts[name].service == "draining"]
            _set_service(ctx, draining, "cordoned", "its drain was cancelled")

    return Decision(
        Outcome(message=f"plan {number} is cancelled; moves under way will finish"), act
    )


def _drains(ctx: Context) -> list[Plan]:
    return [
        plan for plan in ctx.state.plans.values() if plan.kind == "drain" and not plan.cancelled
    ]


def _set_service(
    ctx: Context, hosts: Collection[str], service: facts.Service, why: str = ""
) -> None:
    for name in hosts:
        ctx.record(facts.ServiceSet(host=name, service=service, why=why))
