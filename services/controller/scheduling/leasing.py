"""Leases start, give notice and end by the wall clock. A `count` lease replaces a lost host."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.steps import Proposal, Refusal
from reberth.events.support.text import listing, timestamp
from reberth.services.controller.background import pause_for, planned, run, settling
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.scheduling import recovery
from reberth.services.controller.timers import POOL
from reberth.services.controller.wall_clock import FAR_AHEAD
from reberth.services.planner.reserve.lease_hosts import (
    Bookings,
    Takeover,
    choose,
    honour,
    takeover,
)
from reberth.services.planner.situation import HostCondition, PlannerInput
from reberth.services.planner.verify import verify
from reberth.services.projector.state import State

_LONGEST_SLEEP = 600.0  # The wall clock may be set meanwhile.


class _Opening(NamedTuple):
    leases: dict[str, tuple[str, ...]]
    proposal: Proposal
    refusals: dict[str, Refusal]


def decide(ctx: Context) -> None:
    if ctx.state.leases:
        _undo_jump(ctx)
        _keep_time(ctx)
        _start(ctx)
        _heal(ctx)


def starting(ctx: Context) -> bool:
    """A lease is about to start. One that has had to wait holds up no recovery."""
    own = ctx.leader.leasing
    return own.starts.running and not own.waiting.issuperset(_due(ctx))


def bookings(state: State) -> dict[str, tuple[str, ...]]:
    return {name: each.hosts for name, each in state.leases.items() if each.state != "ended"}


def expected(ctx: Context, situation: PlannerInput) -> PlannerInput:
    """Hosts are chosen as if those yet to report were up, with what is to start on them."""
    hosts, resources = ctx.state.hosts, ctx.state.resources
    unheard = [h for h in situation.spec.hosts if h not in hosts or hosts[h].state == "unknown"]
    hints = {
        name: spec.host
        for name, spec in situation.spec.resources.items()
        if spec.host and (name not in resources or resources[name].last_host is None)
    }
    conditions = situation.hosts | dict.fromkeys(unheard, HostCondition())
    return replace(situation, hosts=conditions, homes=hints | situation.homes)


def end(ctx: Context, name: str, why: str, expired: bool = False) -> None:
    position = ctx.record(facts.LeaseEnded(lease=name, why=why, expired=expired))
    clear_alerts(ctx, name, position)


def clear_alerts(ctx: Context, name: str, cause: int | None = None) -> None:
    ctx.leader.leasing.waiting.discard(name)
    for code in (Alert.LEASE_WAITING, Alert.LEASE_ENDING, Alert.LEASE_DEGRADED):
        ctx.alert(code, name, None, cause)


def _undo_jump(ctx: Context) -> None:
    """A clock that was ahead has started or ended a lease too soon."""
    well_ahead = ctx.now.wall + FAR_AHEAD
    for name, lease in ctx.state.leases.items():
        spec = ctx.state.spec.leases[name]
        passed = spec.end if lease.expired else spec.start if lease.state == "active" else None
        if passed is not None and passed > well_ahead:
            ctx.record(facts.LeaseReset(lease=name))


def _keep_time(ctx: Context) -> None:
    state, now = ctx.state, ctx.now.wall
    notice, moments = state.spec.settings.lease_notice, []
    for name in bookings(state):
        lease = state.spec.leases[name]
        if lease.end is not None and lease.end <= now:
            end(ctx, name, "its time is over", expired=True)
            continue
        ending = None
        if lease.end is not None:
            moments += [lease.end - notice, lease.end]
            if state.leases[name].state == "active" and lease.end - notice <= now:
                ending = (
                    f"lease {name} ends at {timestamp(lease.end)}, and its hosts become shared; "
                    f"`reberth lease extend {name}` keeps them"
                )
        ctx.alert(Alert.LEASE_ENDING, name, ending)
        moments.append(lease.start or now)
    if ahead := [moment - now for moment in moments if moment > now]:
        ctx.leader.leasing.next_date.start(POOL, min(*ahead, _LONGEST_SLEEP), background=True)


def _due(ctx: Context) -> tuple[str, ...]:
    specs = ctx.state.spec.leases
    future = (name for name, each in ctx.state.leases.items() if each.state == "future")
    return tuple(name for name in future if (specs[name].start or 0.0) <= ctx.now.wall)


def _start(ctx: Context) -> None:
    task, due = ctx.leader.leasing.starts, _due(ctx)
    if not due:
        _keep_waiting(ctx, {})
    if not due or ctx.state.doubt or not task.is_due(ctx.revision, pause_for(ctx), due):
        return
    before = ctx.situation()
    work = partial(_open, before, expected(ctx, before), bookings(ctx.state), due, settling(ctx))

    def opened(opening: _Opening) -> None:
        if _due(ctx) != due:
            return
        _keep_waiting(ctx, opening.refusals)
        started = None
        for name, hosts in opening.leases.items():
            started = ctx.record(facts.LeaseStarted(lease=name, hosts=hosts))
        if started:
            _move(ctx, f"lease {listing(opening.leases)} has started", opening.proposal, started)

    def still_holds(now: PlannerInput, opening: _Opening) -> bool:
        return not _newcomers(before, now, opening.leases)

    run(ctx, task, planned(ctx, before, work, still_holds), opened)


def _keep_waiting(ctx: Context, refusals: dict[str, Refusal]) -> None:
    ctx.leader.leasing.waiting = set(refusals)
    messages = {name: f"lease {name} waits: {why.message}" for name, why in refusals.items()}
    ctx.set_alerts(Alert.LEASE_WAITING, messages)


def _newcomers(before: PlannerInput, now: PlannerInput, leases: Bookings) -> set[str]:
    """What has come to the hosts of these leases while they were being planned."""
    hosts = {host for each in leases.values() for host in each}

    def guests(situation: PlannerInput) -> set[str]:
        ends = (*situation.homes.items(), *situation.arrivals.items())
        return {name for name, host in ends if host in hosts}

    return guests(now) - guests(before)


def _open(
    situation: PlannerInput,
    hoped: PlannerInput,
    booked: Bookings,
    due: Collection[str],
    busy: Collection[str],
) -> _Opening:
    chosen: dict[str, tuple[str, ...]] = {}
    refusals = {}
    for name in due:
        hosts = choose(hoped, {**booked, **chosen}, name)
        if isinstance(hosts, Refusal):
            refusals[name] = hosts
        else:
            chosen[name] = hosts
    proposal, unmet = honour(situation, chosen, busy) if chosen else (Proposal(), {})
    return _Opening({n: chosen[n] for n in chosen if n not in unmet}, proposal, refusals | unmet)


def _move(ctx: Context, why: str, proposal: Proposal, cause: int | None) -> None:
    """Moves that no longer hold are left to the next repair."""
    if proposal.steps and ctx.state.armed and verify(ctx.situation(), proposal.steps) is None:
        plans.make(ctx, "lease", why, Proposal(proposal.steps), cause=cause)


def _gone(state: State) -> dict[str, list[str]]:
    """For each active `count` lease, the hosts that it has to replace."""

    def is_gone(name: str) -> bool:
        host = state.hosts.get(name)
        return host is None or host.state == "fenced" or host.service not in ("open", "cordoned")

    return {
        name: gone
        for name, hosts in state.active_leases().items()
        if state.spec.leases[name].count and (gone := list(filter(is_gone, hosts)))
    }


def _heal(ctx: Context) -> None:
    """A stand-in is cleared first, and takes over only when it holds no other tenant."""
    state, task, gone = ctx.state, ctx.leader.leasing.healing, _gone(ctx.state)
    if not gone:
        ctx.set_alerts(Alert.LEASE_DEGRADED, {})
    if not gone or not state.armed or state.doubt or recovery.busy(ctx):
        return
    if any(plan.kind == "lease" for plan in state.plans.values()):
        return
    if not task.is_due(ctx.revision, pause_for(ctx), tuple(gone)):
        return
    before, lost = ctx.situation(), {host for hosts in gone.values() for host in hosts}

    def healed(found: Takeover) -> None:
        degraded = {
            name: f"lease {name} has no host in place of {listing(gone[name])}: {why.message}"
            for name, why in found.refusals.items()
        }
        ctx.set_alerts(Alert.LEASE_DEGRADED, degraded)
        cause = next((state.hosts[h].cause for h in sorted(lost) if h in state.hosts), None)
        if found.steps:
            why = f"a host is cleared for lease {listing(found.leases)}"
            _move(ctx, why, Proposal(found.steps), cause)
        elif _gone(state) == gone:
            reserve(ctx, found.leases, cause)

    def still_holds(now: PlannerInput, found: Takeover) -> bool:
        return bool(found.steps) or not _newcomers(before, now, found.leases)

    work = partial(takeover, before, lost, bookings(state))
    run(ctx, task, planned(ctx, before, work, still_holds), healed)


def reserve(ctx: Context, leases: Bookings, cause: int | None = None) -> None:
    for name, hosts in leases.items():
        old = [host for host in ctx.state.leases[name].hosts if host not in hosts]
        why = f"in place of {listing(old)}" if old else ""
        ctx.record(facts.LeaseReserved(lease=name, hosts=hosts, why=why), cause)
