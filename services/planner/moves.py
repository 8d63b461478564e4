"""Plan moves of running resources: drain, migrate, repair, and return after maintenance."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from reberth.events.steps import Proposal, Refusal
from reberth.events.support.text import listing, unknown
from reberth.services.planner import preferences
from reberth.services.planner.breaches import breaches
from reberth.services.planner.effort import Budget, Effort
from reberth.services.planner.explain import objections
from reberth.services.planner.hosts import condition_of, why_closed
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.model import model_of
from reberth.services.planner.place import known_hosts
from reberth.services.planner.search import plan, search
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.report import proposal
from reberth.services.planner.search.task import Task
from reberth.services.planner.situation import PlannerInput


def drain(
    situation: PlannerInput,
    hosts: Collection[str],
    effort: Effort,
    allow_restart: bool = False,
) -> Proposal:
    """Move every resource off these hosts, whatever its tier."""
    closed = {
        host: replace(condition_of(situation, host), closed="is being drained")
        for host in known_hosts(situation, hosts)
    }
    layout = Layout(replace(situation, hosts=situation.hosts | closed))
    drained = layout.model.mask(hosts)
    leavers = sorted(name for host in bits(drained) for name in layout.residents[host])
    goals = dict.fromkeys(leavers, layout.model.everywhere & ~drained)
    make_room = situation.spec.settings.make_room
    return plan(Task(layout, goals, make_room=make_room, allow_restart=allow_restart), effort)


def migrate(
    situation: PlannerInput,
    resource: str,
    to: str | None,
    effort: Effort,
    allow_restart: bool = False,
) -> Proposal:
    """Move a resource and its together group to a host, or to the best other one."""
    if resource not in situation.spec.resources:
        raise unknown("resource", resource, situation.spec.resources)
    known_hosts(situation, [] if to is None else [to])
    layout = Layout(situation)
    model = layout.model
    if resource not in layout.host:
        return Proposal(refused=Refusal("not-running", f"{resource} is not running"))
    unit = layout.unit(name for name in model.groups.of(resource) if name in layout.host)
    here = layout.host[resource]
    asked = model.everywhere & ~(1 << here) if to is None else model.mask([to])
    hosts = asked & ~_worse_for_failback(layout, unit, here)
    task = Task(layout, dict.fromkeys(unit.members, hosts or asked), allow_restart=allow_restart)
    planned = plan(task, effort)
    if planned.unplaced:
        own = (each for each in planned.unplaced if each.resource == resource)
        left = next(own, planned.unplaced[0])
        why = Refusal(left.code, left.reason)
        if to is not None and not any(map(task.why_stuck, unit.members)):
            first = next(objections(layout, unit, model.index[to]), why)
            why = Refusal(first.code, f"{to} {first.message}")
    elif not hosts:
        why = Refusal(
            "failback", f"failback would bring it back to {model.hosts[here]}, which it prefers"
        )
    else:
        return planned
    where = "" if to is None else f" to {to}"
    # That reason already opens with what cannot be done.
    complete = unit.members == (resource,) and task.needs_allow_restart(resource)
    message = (
        why.message if complete else f"{listing(unit.members)} cannot move{where}: {why.message}"
    )
    return Proposal(unplaced=planned.unplaced, refused=Refusal(why.code, message))


def _worse_for_failback(layout: Layout, unit: Unit, here: int) -> int:
    """Nothing fails back to a host that is closed, or that it may not be on."""
    if not any(layout.spec.resources[name].failback for name in unit.members):
        return 0
    if not (layout.open & unit.allowed) >> here & 1:
        return 0
    host_scores = unit.traits.host_scores
    now = preferences.worth(host_scores, here)
    return mask_of(
        host for host in bits(layout.model.everywhere) if preferences.worth(host_scores, host) < now
    )


def repair(situation: PlannerInput, effort: Effort) -> Proposal:
    """The fewest migrations that bring strict rules, leases and `failback` into line."""
    broken, failing_back = breaches(situation), _failback_due(situation)
    if not broken and not failing_back:
        return Proposal()
    layout = Layout(situation)
    model = layout.model
    goals = {name: model.traits_of(model.present(name, layout.host)).allowed for name in broken}
    task = Task(layout, goals, repairing=True, make_room=situation.spec.settings.make_room)
    draft, proven = search(task, Budget(effort))
    failing_back.sort(key=task.rank)
    while sum(_fail_back(draft, name) for name in failing_back):
        pass  # One that goes may leave room for another.
    planned = proposal(draft, proven)
    # What is on its way is judged when it has arrived.
    left = tuple(each for each in planned.unplaced if each.resource not in situation.arrivals)
    return replace(planned, unplaced=left)


def _failback_due(situation: PlannerInput) -> list[str]:
    """Resources with `failback` that prefer some open host to their own."""
    model = model_of(situation.spec, situation.leases)
    placed = [name for name in model.failback if situation.homes.get(name) in model.index]
    if not placed:
        return []
    open_hosts = model.mask(h for h, state in situation.hosts.items() if not why_closed(state))
    found = []
    for name in placed:
        traits = model.traits_of(model.present(name, situation.homes))
        here = 1 << model.index[situation.homes[name]]
        if not preferences.tiers(traits.host_scores, traits.allowed & open_hosts | here)[0] & here:
            found.append(name)
    return found


def _fail_back(draft: Draft, resource: str) -> bool:
    layout, model = draft.layout, draft.layout.model
    unit = layout.unit(name for name in model.groups.of(resource) if name in layout.host)
    if any(n in draft.moves or n in model.unsure or draft.task.why_stuck(n) for n in unit.members):
        return False
    here = 1 << layout.host[resource]
    for tier in preferences.tiers(unit.traits.host_scores, layout.open | here):
        if tier & here:
            break
        if (host := draft.best_host(unit, tier)) is not None:
            draft.send(unit.members, host)
            return True
    return False


def go_home(situation: PlannerInput, homes: Mapping[str, str], effort: Effort) -> Proposal:
    """Bring running resources back to their hosts, each with its together group."""
    layout = Layout(situation)
    model = layout.model
    goals: dict[str, int] = {}
    for name in sorted(homes):
        away = name in layout.host and model.hosts[layout.host[name]] != homes[name]
        if away and homes[name] in model.index and name not in goals:
            group = [mate for mate in model.groups.of(name) if mate in layout.host]
            goals.update(dict.fromkeys(group, model.mask([homes[name]])))
    return plan(Task(layout, goals), effort)
