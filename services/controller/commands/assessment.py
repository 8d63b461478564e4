"""What a change to the declared pool would lead to. It is pure, and runs beside the loop."""

from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from reberth.events.errors import Refused
from reberth.events.spec import LeaseSpec, PoolSpec
from reberth.events.steps import Proposal, Refusal
from reberth.events.support.text import counted, listing
from reberth.services.planner.check import check
from reberth.services.planner.effort import FULL
from reberth.services.planner.leases import overlap
from reberth.services.planner.model import model_of
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.place import plan_failure
from reberth.services.planner.reserve import guarded
from reberth.services.planner.reserve.lease_hosts import Bookings, choose, honour
from reberth.services.planner.reserve.moves_under_way import moved_once, one_after_another
from reberth.services.planner.reserve.tolerance import tolerance
from reberth.services.planner.situation import PlannerInput
from reberth.services.poolfile import power, validate
from reberth.services.poolfile.problems import InvalidPool


@dataclass(frozen=True)
class Case:
    before: PlannerInput
    after: PlannerInput  # With the new spec, and without the leases that are new or changed.
    expected: PlannerInput  # The same, to choose hosts in.
    now: float
    force: bool
    rules: Collection[str]  # Those that the operator has just written.
    leases: Collection[str]  # Those that are new or changed, and not over.
    bookings: Bookings  # As they were, without the leases that go.
    insist: bool  # A future lease must be one that could be honoured today.
    starts: list[str]
    settling: frozenset[str]
    protected: Collection[str] = ()  # The guests that `protect` takes in.
    same_needs: bool = False  # Nothing changes that the planner would read.


@dataclass
class Assessment:
    proposal: Proposal = field(default_factory=Proposal)
    booked: dict[str, tuple[str, ...]] = field(default_factory=dict)
    started: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rehearsal: Proposal | None = None  # The moves that a future lease would take today.


def assess(case: Case) -> Assessment:
    _validate(case)
    found = Assessment()
    if case.same_needs:
        return found
    _book(case, found)
    after = _with_leases(case, found)
    _refuse_contradictions(case, after, found)
    mending = guarded.repair(after, case.before, case.force)
    found.warnings += [f"{e.resource} cannot move into line: {e.reason}" for e in mending.unplaced]
    found.proposal = replace(mending, unplaced=())
    if case.starts and not mending.refused and any(host.up for host in after.hosts.values()):
        hints = {name: host for name in case.starts if (host := after.spec.resources[name].host)}
        mended = moved_once(after, mending.steps)
        starts = guarded.start(mended, case.starts, case.force, hints, case.before)
        steps = one_after_another(mending.steps, starts.steps)
        found.proposal = Proposal(steps, (), starts.refused, mending.proven and starts.proven)
    result = situation_after(after, found.proposal.steps)
    found.warnings += _out_of_reach(case.before, result) + _no_room(result, case.protected)
    return found


def _no_room(after: PlannerInput, protected: Collection[str]) -> list[str]:
    """One failure is tried. For the guests of several hosts, `tolerance` is the question."""
    hosts = {after.homes[name] for name in protected if name in after.homes}
    if len(hosts) != 1:
        return []
    return [
        f"if {listing(hosts)} failed now, {each.resource} would stay down: {each.reason}"
        for each in plan_failure(after, hosts, FULL).unplaced
        if each.resource in protected
    ]


def _out_of_reach(before: PlannerInput, after: PlannerInput) -> list[str]:
    """A higher `tolerate` lowers no tolerance, so the guard passes it even when it is not met."""
    tolerate = after.spec.settings.tolerate
    if tolerate <= before.spec.settings.tolerate or not before.homes:
        return []
    if (most := tolerance(after).at_most) >= tolerate:
        return []
    return [f"tolerate is {tolerate}, but the pool survives only {counted(most, 'host failure')}"]


def _validate(case: Case) -> None:
    """A rule that was accepted once is only ever set aside, and an ended lease is in no way."""

    def as_judged(spec: PoolSpec, rules: Collection[str]) -> PoolSpec:
        leases = {
            name: lease
            if name in case.bookings or name in case.leases
            else replace(lease, start=None, end=case.now)
            for name, lease in spec.leases.items()
        }
        return replace(spec, rules={name: spec.rules[name] for name in rules}, leases=leases)

    new, old = as_judged(case.after.spec, case.rules), as_judged(case.before.spec, ())
    problems = validate.problems(new, case.now, since=old) + power.problems(new.hosts, old.hosts)
    if problems and all(problem.code == "lease-overlap" for problem in problems):
        raise Refused("lease-overlap", "; ".join(map(str, problems)))
    if problems:
        raise InvalidPool(problems)


def _book(case: Case, found: Assessment) -> None:
    """Named hosts first, so that a `count` lease chooses among the rest."""
    specs = case.after.spec.leases
    others = {name: hosts for name, hosts in case.bookings.items() if name not in case.leases}
    for name in sorted(case.leases, key=lambda name: specs[name].count is not None):
        booked = {**others, **found.booked}
        keep = _still_matching(case, name)
        _refuse_overlap(case, name, keep, booked)
        hosts = choose(case.expected, booked | {name: ()}, name, keep)
        if not isinstance(hosts, Refusal):
            found.booked[name] = hosts
        elif hosts.code == "lease-overlap":
            raise Refused(hosts.code, hosts.message)
        else:
            _cannot_honour(case, found, name, hosts)


def _still_matching(case: Case, name: str) -> tuple[str | None, ...]:
    spec = case.after.spec
    wanted = spec.leases[name].match.items()
    return tuple(
        host if host in spec.hosts and wanted <= spec.hosts[host].labels.items() else None
        for host in case.before.leases.get(name, ())[: spec.leases[name].count or 0]
    )


def _refuse_overlap(case: Case, name: str, hosts: Collection[str | None], booked: Bookings) -> None:
    specs = case.after.spec.leases
    for other, theirs in booked.items() if hosts else ():
        if (shared := [h for h in theirs if h in hosts]) and overlap(specs[name], specs[other]):
            raise Refused("lease-overlap", f"{name} would overlap {other} on {listing(shared)}")


def _is_due(lease: LeaseSpec, now: float) -> bool:
    return (lease.start or 0.0) <= now


def _cannot_honour(case: Case, found: Assessment, name: str, why: Refusal) -> None:
    message = f"lease {name} cannot be honoured: {why.message}"
    must = case.insist or _is_due(case.after.spec.leases[name], case.now)
    if name in case.before.leases or (must and not case.force):
        raise Refused(why.code, message)
    found.warnings.append(f"{message}; it waits until it can be")


def _with_leases(case: Case, found: Assessment) -> PlannerInput:
    """The pool with those of the new leases in force that are due and can be honoured."""
    after, specs = case.after, case.after.spec.leases
    due = {name: hosts for name, hosts in found.booked.items() if _is_due(specs[name], case.now)}
    # A lease in force whose hosts and terms stay the same has nothing to prove.
    same = {name: hosts for name, hosts in due.items() if _only_end_differs(case, name, hosts)}
    after = replace(after, leases=after.leases | same)
    fresh = {name: hosts for name, hosts in due.items() if name not in same}
    refusals = honour(after, fresh, case.settling)[1] if fresh else {}
    for name, why in refusals.items():
        _cannot_honour(case, found, name, why)
    found.started = [name for name in due if name not in refusals]
    if case.insist:
        for name in found.booked.keys() - due.keys():
            _rehearse(case, found, name)
    return replace(after, leases=after.leases | {name: due[name] for name in found.started})


def _only_end_differs(case: Case, name: str, hosts: tuple[str, ...]) -> bool:
    if case.before.leases.get(name) != hosts:
        return False
    old, new = case.before.spec.leases[name], case.after.spec.leases[name]
    return replace(old, start=new.start, end=new.end) == new


def _rehearse(case: Case, found: Assessment, name: str) -> None:
    specs, lease = case.after.spec.leases, {name: found.booked[name]}
    beside = {n: hosts for n, hosts in case.after.leases.items() if overlap(specs[n], specs[name])}
    then = replace(case.after, leases=beside)
    if why := honour(then, lease, case.settling)[1].get(name):
        _cannot_honour(case, found, name, why)
        return
    found.rehearsal = guarded.repair(replace(then, leases=beside | lease), then, case.force)


def _refuse_contradictions(case: Case, after: PlannerInput, found: Assessment) -> None:
    old, verdict = case.before.spec, check(after.spec, after.leases)
    aside = model_of(old, case.before.leases).set_aside
    for conflict in verdict.conflicts:
        if all(rule in aside and rule not in case.rules for rule in conflict.rules):
            continue
        message = f"rules {listing(conflict.rules)} cannot all hold: {conflict.reason}"
        if len(conflict.rules) == 1:
            message = f"rule {conflict.rules[0]} cannot hold: {conflict.reason}"
        shrinks = not old.hosts.keys() <= after.spec.hosts.keys()
        if not (shrinks and case.force):
            raise Refused("rule", message + ("; --force sets them aside" if shrinks else ""))
        found.warnings.append(f"set aside, as {message}")
    if old.rules is not after.spec.rules:
        found.warnings += verdict.warnings
