"""Empties the hosts that are drained, on standby, shutting down or about to be fenced.

The moves themselves are chosen by the planner's `guarded.evacuation`.
"""

from collections.abc import Collection, Hashable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.plan_kinds import PLAN_KINDS, PlanKind
from reberth.events.steps import Proposal, Unplaced
from reberth.events.support.text import listing
from reberth.services.controller.background import Task, pause_for, planned, run, settling
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.fencing import escalation
from reberth.services.controller.leader_state import PeriodicTask
from reberth.services.controller.scheduling import leasing, pinned
from reberth.services.planner.reserve import guarded
from reberth.services.planner.reserve.guarded import Evacuation
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.verify import verify
from reberth.services.projector.state import Host, Plan, State

_EMPTY = ("standby", "draining", "maintenance")


class _Job(NamedTuple):
    kind: PlanKind
    hosts: tuple[str, ...]
    plan: Plan | None = None


def finish(ctx: Context) -> None:
    """End the plans whose hosts are empty, or open again. This is done in any mode."""
    state = ctx.state
    for plan in _resting(state):
        if not any(state.hosts[host].holds for host in plan.hosts):
            plans.end(ctx, plan, ())
        elif not any(_is_to_be_emptied(state.hosts[host]) for host in plan.hosts):
            why = f"there is no more need to empty {listing(plan.hosts)}"
            ctx.record(facts.PlanCancelled(plan=plan.id, why=why), plan.position)
    for name, host in state.hosts.items():
        empty = not (host.holds or host.expects)
        if host.service == "draining" and empty and not plans_for(state, name):
            ctx.record(facts.ServiceSet(host=name, service="maintenance", why=host.service_why))


def carry_on(ctx: Context) -> None:
    """Plan again for whatever is left, whenever the pool has changed."""
    before, tasks = ctx.leader.drain.tasks, dict[Hashable, PeriodicTask]()
    ctx.leader.drain.tasks = tasks
    for job in _jobs(ctx.state) if ctx.state.armed else ():
        key = job.kind, job.hosts, job.plan.id if job.plan else 0  # A host can be in two plans.
        task = tasks[key] = before.get(key) or PeriodicTask(ctx.clock, f"moves off {job.hosts[0]}")
        if task.is_due(ctx.revision, pause_for(ctx)):
            run(ctx, task, _plan_evacuation(ctx, job), partial(_follow, ctx, job))


def _plan_evacuation(ctx: Context, job: _Job) -> Task[Evacuation]:
    # Only a drain is guarded, and it is judged against the pool with its hosts in service.
    force = job.kind != "drain" or bool(job.plan and job.plan.forced)
    allow_restart = bool(job.plan and job.plan.allow_restart)
    before, booked = in_service(ctx.situation(), job.hosts), leasing.bookings(ctx.state)

    def still_holds(now: PlannerInput, found: Evacuation) -> bool:
        """Moves are verified when they are logged. "Nothing can move" must be about this pool."""
        can_move = bool(found.proposal.steps) and not found.proposal.refused
        return can_move or (now.homes, now.pinned) == (before.homes, before.pinned)

    work = partial(guarded.evacuation, before, job.hosts, booked, allow_restart, force)
    return planned(ctx, before, work, still_holds)


def holds(situation: PlannerInput, hosts: Collection[str], evacuation: Evacuation) -> bool:
    closed = guarded.out_of_service(situation, hosts)
    leased = replace(closed, leases=closed.leases | evacuation.leases)
    return verify(leased, evacuation.proposal.steps) is None


def in_service(situation: PlannerInput, hosts: Collection[str]) -> PlannerInput:
    back = {host: replace(situation.hosts[host], maintenance=False) for host in hosts}
    return replace(situation, hosts=situation.hosts | back)


def _resting(state: State) -> list[Plan]:
    open_ended = (
        plan for plan in state.plans.values() if PLAN_KINDS[plan.kind].empties_hosts and plan.hosts
    )
    return [plan for plan in open_ended if not plan.unfinished and not plan.cancelled]


def plans_for(state: State, host: str) -> list[Plan]:
    return [
        plan
        for plan in state.plans.values()
        if PLAN_KINDS[plan.kind].empties_hosts and host in plan.hosts
    ]


def _is_to_be_emptied(host: Host) -> bool:
    return bool(host.service in _EMPTY or host.condemned or host.shutting_down)


def _jobs(state: State) -> list[_Job]:
    jobs = [_Job(plan.kind, plan.hosts, plan) for plan in _resting(state)]
    for name, host in state.hosts.items():
        if not _is_to_be_emptied(host):
            continue
        if host.state != "up" or not host.holds or host.fencing or plans_for(state, name):
            continue
        if host.condemned:
            if not escalation.was_evacuated(state, name):
                jobs.append(_Job("escalation", (name,)))
        elif host.service in _EMPTY:
            jobs.append(_Job("standby" if host.service == "standby" else "drain", (name,)))
        elif host.shutting_down:
            jobs.append(_Job("standby", (name,)))
    return jobs


def _follow(ctx: Context, job: _Job, evacuation: Evacuation) -> None:
    state, now = ctx.state, ctx.situation()
    if job not in _jobs(state) or not state.armed:
        return
    busy, proposal = settling(ctx), evacuation.proposal
    left = tuple(each for each in proposal.unplaced if each.resource not in busy)
    if refusal := proposal.refused:
        held = (name for host in job.hosts for name in state.hosts[host].holds)
        left = tuple(Unplaced(name, refusal.code, refusal.message) for name in held)
    elif proposal.steps:
        if holds(now, job.hosts, evacuation):
            leasing.reserve(ctx, evacuation.leases)
            _extend(ctx, job, Proposal(proposal.steps, left))
        return
    remaining = {name for host in job.hosts for name in state.hosts[host].holds}
    if remaining & busy:
        return
    if job.plan and pinned.stop(ctx, job.plan, left):
        return
    if job.plan:
        plans.end(ctx, job.plan, tuple(_with_last_failure(job.plan, each) for each in left))
    elif job.kind == "escalation":
        plans.end(ctx, state.plans[_extend(ctx, job, Proposal())], left)


def _extend(ctx: Context, job: _Job, proposal: Proposal) -> int:
    if plan := job.plan:
        more = facts.PlanExtended(plan=plan.id, steps=proposal.steps, unplaced=proposal.unplaced)
        ctx.record(more, plan.position)
        return plan.id
    (name,) = job.hosts
    why = f"{name} {ctx.situation().hosts[name].closed}"
    return plans.make(
        ctx, job.kind, why, proposal, hosts=job.hosts, cause=ctx.state.hosts[name].cause
    )


def _with_last_failure(plan: Plan, left: Unplaced) -> Unplaced:
    failed = [s for s in plan.steps if s.step.resource == left.resource and s.state == "failed"]
    if not failed:
        return left
    told = failed[-1].reason in left.reason
    reason = left.reason if told else f"{failed[-1].reason}; {left.reason}"
    return Unplaced(left.resource, "migration-failed", reason)
