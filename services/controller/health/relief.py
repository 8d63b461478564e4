"""Moves what suffers off a host that alone has lost a storage or its uplinks."""

from functools import partial

from reberth.events.alerts import Alert
from reberth.events.plan_kinds import PlanKind
from reberth.events.steps import Proposal, Unplaced
from reberth.events.support.text import listing
from reberth.services.controller.background import pause_for, planned, run, settling
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.health import moves, troubles
from reberth.services.controller.leader_state import PeriodicTask
from reberth.services.planner.verify import verify
from reberth.services.projector import health
from reberth.services.projector.state import State

TRY_AGAIN = 30.0  # For a resource whose stop has failed, where its host cannot be fenced.
_Job = tuple[str, PlanKind]  # The host, and what it has lost.


def decide(ctx: Context) -> None:
    own = ctx.leader.relief
    jobs = _jobs(ctx)
    for host, kind in jobs:
        task = own.tasks.setdefault((host, kind), PeriodicTask(ctx.clock, f"moves off {host}"))
        names = _to_restart(ctx, host) if kind == "storage" else ()
        if ctx.liveness.hears(host) and task.is_due(ctx.revision, pause_for(ctx), names):
            _plan(ctx, task, (host, kind), names)
    for job in own.tasks.keys() - jobs:
        del own.tasks[job]
        own.staying.pop(job, None)
        _withhold(ctx, job, Proposal())
    if own.staying or ctx.state.alerts:
        _alert(ctx, jobs)


def _jobs(ctx: Context) -> list[_Job]:
    jobs: list[_Job] = []
    for name in troubles.hosts_to_relieve(ctx):
        host = ctx.state.hosts.get(name)
        if host and host.holds and host.state == "up":
            if health.storage_that_is(host, ("lost",)):
                jobs.append((name, "storage"))
            if host.uplinks and host.uplinks.standing == "lost":
                jobs.append((name, "uplink"))
    return jobs


def _to_restart(ctx: Context, host: str) -> tuple[str, ...]:
    state = ctx.state

    def is_free(name: str) -> bool:
        resource = state.resources[name]
        hold = resource.holds[host]
        busy = len(resource.holds) > 1 or resource.migration or resource.steps or hold.order
        return not busy and hold.verdict not in ("block", "fence")

    return tuple(
        name
        for name in state.hosts[host].holds
        if health.missed(state, name, host, ("lost",))
        and state.resources[name].should_run
        and state.spec.resources[name].ha != "none"
        and is_free(name)
        and not ctx.leader.relief.tried.running(name)
    )


def _plan(ctx: Context, task: PeriodicTask, job: _Job, names: tuple[str, ...]) -> None:
    (host, kind), before = job, ctx.situation()
    if kind == "storage":
        bars = {name: _unproven(ctx.state, name) for name in names}
        work = partial(moves.restarts, before, host, names, bars)
    else:
        work = partial(moves.live_migrations, before, host)
    run(ctx, task, planned(ctx, before, work), partial(_follow, ctx, job))


def _unproven(state: State, name: str) -> dict[str, str]:
    """A guest that may yet come back to life is given up only for a host that has its storage."""
    needs = health.needs(state, name)
    return {
        other: f"has not reached the storage {listing(lacking)}"
        for other, host in state.hosts.items()
        if (
            lacking := [
                each for each in needs if each not in health.storage_that_is(host, ["well"])
            ]
        )
    }


def _follow(ctx: Context, job: _Job, proposal: Proposal) -> None:
    (host, kind), state, own = job, ctx.state, ctx.leader.relief
    if job not in _jobs(ctx) or state.doubt:
        return
    stops = [step.resource for step in proposal.steps if step.op == "stop"]
    if not set(stops) <= set(_to_restart(ctx, host)) or verify(ctx.situation(), proposal.steps):
        return
    busy = settling(ctx) if kind == "uplink" else ()
    own.staying[job] = [each for each in proposal.unplaced if each.resource not in busy]
    _withhold(ctx, job, Proposal() if state.armed else proposal)
    if not (state.armed and proposal.steps):
        return
    known = state.hosts[host]
    if kind == "storage":
        lost = health.storage_that_is(known, ("lost",))
        why, cause = f"{host} has lost the storage {listing(lost)}", known.storage[lost[0]].position
    else:
        why, cause = f"{host} has lost its uplink", known.uplinks.position if known.uplinks else 0
    plans.make(ctx, kind, why, Proposal(proposal.steps), cause=cause)
    for name in stops:
        own.tried.start(name, TRY_AGAIN, background=True)


def _withhold(ctx: Context, job: _Job, proposal: Proposal) -> None:
    withheld = ctx.leader.relief.withheld
    steps = {step.resource: step for step in proposal.steps if step.to}
    for name in dict.fromkeys([*withheld.pop(job, ()), *steps]):
        if name in ctx.state.resources:
            plans.withhold(ctx, name, steps.get(name), moving=True)
    if steps:
        withheld[job] = list(steps)


def _alert(ctx: Context, jobs: list[_Job]) -> None:
    staying = ctx.leader.relief.staying
    by_host: dict[str, list[Unplaced]] = {}
    for (host, _), left in staying.items():
        by_host.setdefault(host, []).extend(left)
    unplanned = {host for host, kind in jobs if (host, kind) not in staying}
    for host in dict.fromkeys([*ctx.raised(Alert.RESOURCES_STRANDED), *by_host]):
        if host not in unplanned:
            ctx.alert(Alert.RESOURCES_STRANDED, host, _in_words(host, by_host.get(host, [])))


def _in_words(host: str, left: list[Unplaced]) -> str | None:
    if not left:
        return None
    names = listing(dict.fromkeys(each.resource for each in left))
    return f"{names} cannot leave {host}, and will once there is a way. {left[0].reason}"
