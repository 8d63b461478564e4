"""The one way in which a command changes the declared pool."""

from collections import ChainMap
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.commands import Command, Outcome
from reberth.events.errors import Refused
from reberth.events.plan_kinds import PlanKind
from reberth.events.spec import Mode, PoolSpec, ResourceSpec, Wanted
from reberth.events.steps import Proposal
from reberth.events.support.text import counted, listing
from reberth.services.controller.background import Task, settling
from reberth.services.controller.commands import written_xml
from reberth.services.controller.commands.as_typed import shortened
from reberth.services.controller.commands.assessment import Assessment, Case, assess
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.preconditions import movers, plan_command, refused
from reberth.services.controller.context import Context
from reberth.services.controller.execution import plans
from reberth.services.controller.hosts import witnesses
from reberth.services.controller.scheduling import leasing
from reberth.services.planner.reserve.guard import applies
from reberth.services.planner.situation import PlannerInput, why_not_live
from reberth.services.planner.verify import verify
from reberth.services.poolfile.diff import diff
from reberth.services.projector.definitions import stored_spec, with_xml
from reberth.services.projector.fold.pool import changed, is_same_guest, is_same_thing
from reberth.services.projector.state import State

_MOST_LOGGED, _LONGEST_LOGGED = 20, 1000  # Lines of a difference, and characters of each.


@dataclass(frozen=True)
class PoolChange:
    change: facts.PoolChanged = field(default_factory=facts.PoolChanged)
    wanted: dict[str, Wanted] = field(default_factory=dict)  # Only where it changes.
    mode: Mode | None = None  # Likewise.
    rules: Collection[str] = ()  # Those that the operator wrote, as against those reworded.
    released: tuple[str, ...] = ()
    insist: bool = False
    warnings: tuple[str, ...] = ()
    # The guests that `protect` takes in, each with what other hosts lack for it.
    protected: dict[str, dict[str, str]] = field(default_factory=dict)
    definitions: dict[str, bytes] = field(default_factory=dict)  # Its packed XML, by digest.


def amend(ctx: Context, command: Command, draft: Callable[[], PoolChange]) -> Task[Decision]:
    """`draft` is asked again whenever the pool has changed under it."""

    def prepare(before: PlannerInput) -> Callable[[], tuple[Assessment, list[str]]]:
        wanted_change = draft()
        case = _case(ctx, command, wanted_change, before)
        whole = partial(with_xml, ChainMap(wanted_change.definitions, ctx.state.definitions))
        return lambda: (assess(case), list(map(str, diff(before.spec, case.after.spec, whole))))

    found, changes = yield from plan_command(ctx, prepare, lambda *_: True)
    wanted_change, shown = draft(), found.rehearsal or found.proposal
    _require_safe(ctx.state, wanted_change.change)
    _require_witness(ctx.state, wanted_change.change)
    if shown.refused:
        return refused(shown.refused, shown)
    logged = replace(wanted_change.change, changes=_for_the_log(changes))
    changes += _live_changes(ctx.state, wanted_change, found)
    declared = [name for name, spec in wanted_change.change.resources.items() if spec]
    outcome = Outcome(
        message=counted(len(changes), "change") if changes else "nothing changes",
        changes=tuple(changes),
        warnings=(*wanted_change.warnings, *found.warnings),
        proposal=shown if shown.steps and (command.dry_run or not found.rehearsal) else None,
        resources=tuple(dict.fromkeys([*declared, *wanted_change.wanted, *movers(found.proposal)])),
    )
    return Decision(outcome, partial(_enact, ctx, wanted_change, logged, found))


def _for_the_log(changes: list[str]) -> tuple[str, ...]:
    more = [f"{len(changes) - _MOST_LOGGED:,} more"] if len(changes) > _MOST_LOGGED else []
    return tuple(shortened(line, _LONGEST_LOGGED) for line in changes[:_MOST_LOGGED] + more)


def _case(ctx: Context, command: Command, wanted_change: PoolChange, before: PlannerInput) -> Case:
    state, change, now = ctx.state, wanted_change.change, ctx.now.wall
    _require_safe(state, change)
    if not command.force:
        _require_watchdogs_fed(state, change)
    spec = changed(state.spec, change)
    dropped = {*change.leases, *wanted_change.released}
    written = {n: each for n, each in change.leases.items() if each and (each.end or now + 1) > now}
    for name, lease in written.items():
        if name in before.leases and (lease.start or 0.0) > now:
            raise Refused("lease", f"lease {name} has started; release it before moving its start")
    kept = {name: hosts for name, hosts in before.leases.items() if name not in dropped}
    after = replace(_with_resources(ctx, wanted_change, before, spec), leases=kept)
    newcomers = [
        name
        for name in dict.fromkeys([*change.resources, *wanted_change.wanted])
        if name in spec.resources
        and wanted_change.wanted.get(name, None if name in state.resources else "started")
        == "started"
    ]
    return Case(
        before=before,
        after=after,
        expected=leasing.expected(ctx, after) if written else after,
        now=now,
        force=command.force,
        rules=wanted_change.rules,
        leases=written.keys(),
        bookings={n: hosts for n, hosts in leasing.bookings(state).items() if n not in dropped},
        insist=wanted_change.insist,
        # Where no guard needs to know, starts are planned later, like any other.
        starts=newcomers if applies(spec) or command.dry_run else [],
        settling=settling(ctx),
        protected=wanted_change.protected.keys(),
        same_needs=_only_xml_changes(state, wanted_change),
    )


def _only_xml_changes(state: State, wanted_change: PoolChange) -> bool:
    change, old = wanted_change.change, state.spec.resources
    of_guests = facts.PoolChanged(resources=change.resources, redefined=change.redefined)
    if not change.resources or change != of_guests or wanted_change.wanted or wanted_change.mode:
        return False
    return all(
        new
        and name in old
        and replace(old[name], stored_xml=new.stored_xml) == new
        and why_not_live(old[name]) == why_not_live(new)
        for name, new in change.resources.items()
    )


def _with_resources(
    ctx: Context, wanted_change: PoolChange, before: PlannerInput, spec: PoolSpec
) -> PlannerInput:
    """A domain that is adopted or let go keeps running where it is, and keeps using room."""
    state, homes = ctx.state, dict(before.homes)
    hosts = {name: each for name, each in before.hosts.items() if name in spec.hosts}

    def unmanage(host: str, memory: int, cpus: int) -> None:
        was = hosts[host]
        memory, cpus = was.unmanaged_memory + memory, was.unmanaged_cpus + cpus
        hosts[host] = replace(was, unmanaged_memory=memory, unmanaged_cpus=cpus)

    running = {domain: host for host in hosts for domain in state.hosts[host].others}
    for name, new in wanted_change.change.resources.items():
        old = state.spec.resources.get(name)
        if old and not new and (home := homes.pop(name, None)) in hosts and old.is_guest:
            unmanage(str(home), old.memory, old.cpus)
        elif new and not old and new.is_guest and (new.domain or name) in running:
            homes[name] = running[new.domain or name]
            domain = state.hosts[homes[name]].others[new.domain or name]
            unmanage(homes[name], -domain.memory, -domain.cpus)
    wanted = wanted_change.wanted
    for name in (name for name in wanted if wanted[name] == "stopped"):
        homes.pop(name, None)
    ignored = {name for name in wanted if wanted[name] == "ignored" and name in homes}
    barred = {
        name: {host: f"lacks {what}" for host, what in lacks.items()}
        for name, lacks in wanted_change.protected.items()
        if lacks
    }
    return replace(
        before,
        barred=before.barred | barred,
        spec=spec,
        hosts=hosts,
        homes=homes,
        pinned=before.pinned | dict.fromkeys(ignored, "is ignored"),
        unprotected=before.unprotected.difference(wanted) | ignored,
    )


def _require_witness(state: State, change: facts.PoolChanged) -> None:
    removed = [name for name, spec in change.hosts.items() if spec is None]
    if removed and witnesses.removes_the_last(state, removed):
        message = f"no other host would be left up; first stop the agent of {listing(removed)}"
        raise Refused("last-host", message)


def _require_safe(state: State, change: facts.PoolChanged) -> None:
    """Forgetting who may hold a resource could run it twice, so --force does not help here."""
    for name in (name for name, spec in change.hosts.items() if spec is None):
        host = state.hosts[name]
        if host.holds:
            remedy = "drain it" if host.state == "up" else "fence it, or use confirm-off"
            raise Refused("host-in-use", f"{name} holds {listing(host.holds)}; {remedy} first")
        ends = [(each.source, each.to) for r in state.resources.values() if (each := r.migration)]
        planned = [plan.hosts for plan in state.plans.values()]
        if host.claims or host.fencing or any(name in hosts for hosts in (*ends, *planned)):
            raise Refused("host-in-use", f"a fence or a move involves {name}; let it end first")
    for name, new in change.resources.items():
        if (resource := state.resources.get(name)) is None:
            continue
        doing = {hold.doing for hold in resource.holds.values()} - {None, "watch"}
        if new is None and (doing or resource.migration or resource.steps):
            raise Refused("resource-busy", f"{name} is starting, stopping or moving; let it settle")
        if new and resource.holds and not _can_change_in_place(state, name, new, change):
            message = f"stop {name} before changing its driver, domain, UUID or agent"
            raise Refused("resource-busy", message)


def _can_change_in_place(
    state: State, name: str, new: ResourceSpec, change: facts.PoolChanged
) -> bool:
    if name not in change.redefined:
        return is_same_thing(name, state.spec.resources[name], new)
    current = stored_spec(state, name)
    return is_same_thing(name, current, new) and is_same_guest(name, current, current, new)


def _require_watchdogs_fed(state: State, change: facts.PoolChanged) -> None:
    for name, new in change.hosts.items():
        host = state.hosts.get(name)
        if not (host and host.alive and host.watchdog_armed):
            continue
        device = state.spec.hosts[name].watchdog
        if device and device != (new and new.watchdog):
            harm = f"{name} would pause its guests, as its watchdog's lease would run out"
            raise Refused("watchdog-armed", f"{harm}; stop its agent, or run `disarm`, first")


def _live_changes(state: State, wanted_change: PoolChange, found: Assessment) -> list[str]:
    lines = [f'~ pool: mode "{state.mode}" -> "{wanted_change.mode}"'] if wanted_change.mode else []
    lines += [
        f'~ resource {name}: state "{state.resources[name].declared}" -> "{wanted}"'
        for name, wanted in wanted_change.wanted.items()
        if name in state.resources
    ]
    lines += [f"- lease {name}" for name in wanted_change.released]
    for name, hosts in found.booked.items():
        old, spec = state.leases.get(name), wanted_change.change.leases[name]
        if (old and old.state == "ended") or (
            spec and spec.count and (not old or old.hosts != hosts)
        ):
            lines.append(f"~ lease {name}: hosts {listing(hosts)}")
    return lines


def _enact(
    ctx: Context, wanted_change: PoolChange, change: facts.PoolChanged, found: Assessment
) -> int | None:
    state = ctx.state
    for name in wanted_change.released:
        leasing.end(ctx, name, "an operator released it")
    for name in (name for name, lease in change.leases.items() if lease is None):
        if state.leases[name].state == "active":
            leasing.end(ctx, name, "it was taken out of the pool")
        leasing.clear_alerts(ctx, name)
    written_xml.store(ctx, change.resources, wanted_change.definitions)
    if change != facts.PoolChanged():
        ctx.record(change)
    if wanted_change.mode:
        ctx.record(facts.ModeSet(mode=wanted_change.mode))
    for name, wanted in wanted_change.wanted.items():
        ctx.record(facts.ResourceWanted(resource=name, state=wanted, why="as applied"))
    for name, lacks in wanted_change.protected.items():
        if lacks:
            ctx.record(facts.ReachSet(resource=name, lacks=lacks))
    for name, hosts in found.booked.items():
        if name in found.started and state.leases[name].state == "future":
            ctx.record(facts.LeaseStarted(lease=name, hosts=hosts))
        elif state.leases[name].hosts != hosts:
            leasing.reserve(ctx, {name: hosts})
    steps = found.proposal.steps
    # What cannot be done at once, or no longer holds, is planned again by recovery and repair.
    if not steps or not state.armed or state.doubt or verify(ctx.situation(forgive=True), steps):
        return None
    kind: PlanKind = "start" if all(step.op == "start" for step in steps) else "repair"
    return plans.make(ctx, kind, "the pool was changed", Proposal(steps))
