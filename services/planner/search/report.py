"""Turn a finished draft into a proposal: its steps, and a reason for each unmet goal."""

from collections.abc import Iterator

from reberth.events.steps import Proposal, Refusal, Unplaced
from reberth.events.support.text import listing
from reberth.services.planner.explain import objections, obstacle
from reberth.services.planner.layout import Unit
from reberth.services.planner.schedule import steps_of
from reberth.services.planner.search.draft import Draft
from reberth.services.planner.search.greedy import wanted


def proposal(draft: Draft, proven: bool) -> Proposal:
    task = draft.task
    free = {name for name in draft.moves if name in task.goals and task.frees_nothing(name)}
    first = [name for name in draft.moves if name not in free]
    # What frees nothing for others can always go last, and in its turn.
    last = sorted(free, key=lambda name: (task.turn[name], name))
    steps = steps_of(task.layout, ((name, draft.moves[name]) for name in [*first, *last]))
    unplaced = sorted(_unplaced(draft), key=lambda each: (task.rank(each.resource), each.resource))
    return Proposal(steps, tuple(unplaced), proven=proven)


def _unplaced(draft: Draft) -> Iterator[Unplaced]:
    task, layout = draft.task, draft.layout
    alike: dict[object, Refusal] = {}  # Thousands may be left for a handful of reasons.
    for group in layout.units(sorted(draft.left())):
        for name in group.members:
            unit = group if name in layout.host else layout.unit([name])
            if not (why := _own_reason(draft, unit, name)):
                hosts = wanted(task, unit)
                if name in layout.host:
                    hosts &= ~(1 << layout.host[name])
                plain = name not in layout.situation.barred and not unit.traits.group
                key = (unit.need, unit.allowed, unit.traits, hosts, plain or name)
                why = alike[key] = alike.get(key) or _no_host(draft, unit, hosts)
            yield Unplaced(name, why.code, _breach(draft, name) + why.message)


def _no_host(draft: Draft, unit: Unit, hosts: int) -> Refusal:
    if (
        draft.task.repairing
    ):  # Its goal is its rules, so the hosts that they exclude are part of why.
        hosts = ~(1 << draft.layout.host[unit.members[0]])
    return obstacle(draft.layout, unit, hosts)


def _own_reason(draft: Draft, unit: Unit, name: str) -> Refusal | None:
    task, layout = draft.task, draft.layout
    if stuck := task.why_stuck(name):
        return Refusal("not-migratable", f"{name} {stuck}")
    if awaited := [other for other in task.awaits(name) if other not in layout.host]:
        return Refusal("after", f"it starts after {listing(awaited)}, which must run first")
    for mate in unit.members:
        if stuck := task.why_stuck(mate):
            rules = listing(layout.model.groups.between(name, mate))
            return Refusal("rule", f"rule {rules} keeps it with {mate}, which {stuck}")
    return None


def _breach(draft: Draft, name: str) -> str:
    """What is wrong where it is, when that is the reason to move it."""
    layout = draft.layout
    if not draft.task.repairing:
        return ""
    host = layout.host[name]
    broken = (
        o for o in objections(layout, layout.unit([name]), host) if o.code in ("rule", "lease")
    )
    why = next((each.message for each in broken), "holds only a part of its together group")
    return f"{layout.model.hosts[host]} {why}, but it has to stay: "
