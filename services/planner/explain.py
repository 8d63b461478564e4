"""Say why a host can or cannot take a resource, with numbers and the names of rules."""

from collections.abc import Iterator

from msgspec import Struct

from reberth.events.steps import Refusal, Unplaced
from reberth.events.support.text import counted, listing, size, unknown
from reberth.services.planner.clauses import Colocation, Preference
from reberth.services.planner.hosts import runs, why_closed
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.vectors import UNLIMITED, Vector

_SHOWN = 3  # Hosts that one reason speaks of; `why` has them all.


def amount(dimension: str, number: int) -> str:
    if dimension == "memory":
        return f"{size(number)} of memory"
    return counted(number, "vCPU") if dimension == "cpus" else f"{number:,} {dimension}"


def shortage(dimensions: tuple[str, ...], need: Vector, room: Vector) -> str | None:
    """What a host lacks, as the rest of a sentence about it."""
    lacks = [
        f"has {amount(name, has)} free of the {size(needs) if name == 'memory' else needs} needed"
        for name, needs, has in zip(dimensions, need, room, strict=True)
        if needs > has
    ]
    return ", and ".join(lacks) or None


def objections(layout: Layout, unit: Unit, host: int) -> Iterator[Refusal]:
    """All that keeps the unit off the host, each as the rest of a sentence about the host."""
    model, condition = layout.model, layout.conditions[host]
    if closed := why_closed(condition):
        yield Refusal("host-unavailable", closed)
    for name in _with_running_mates(layout, unit):
        if leased := model.tenancy.objection(name, host):
            whose = "" if unit.members == (name,) else f" (for {name}, of its together group)"
            yield Refusal("lease", leased + whose)
            break
    yield from (Refusal("rule", text) for text in _rule_objections(layout, unit, host))
    for name in unit.members:
        driver = layout.spec.resources[name].driver
        if not runs(condition, driver):
            yield Refusal("no-driver", f"has no working {driver} driver")
        if why := layout.situation.barred.get(name, {}).get(model.hosts[host]):
            yield Refusal("banned", f"is ruled out for {name}: {why}")
    incoming = [name for name in unit.members if layout.host.get(name) != host]
    need = layout.unit(incoming).need if incoming else model.zero
    if lacks := shortage(model.dimensions, need, layout.room[host]):
        yield Refusal("no-capacity", lacks)


def _with_running_mates(layout: Layout, unit: Unit) -> list[str]:
    group = unit.traits.group or unit.members
    return [name for name in group if name in unit.members or name in layout.host]


def _rule_objections(layout: Layout, unit: Unit, host: int) -> Iterator[str]:
    model = layout.model
    for limit in model.traits_of(_with_running_mates(layout, unit)).limits:
        if not limit.hosts >> host & 1:
            yield f"is not allowed by rule {limit.rule}"
    if not layout.anchor(unit) >> host & 1:
        mate = next(n for n in unit.traits.group if n in layout.host and n not in unit.members)
        rules, there = listing(model.groups.between(unit.members[0], mate)), layout.host[mate]
        yield f"does not hold {mate} (on {model.hosts[there]}), as rule {rules} requires"
    for separation in unit.traits.apart:
        for partner, there in layout.partners(unit, separation):
            if separation.domains[there] >> host & 1:
                nearby = f"shares its {separation.by} with {partner} on {model.hosts[there]}"
                clash = f"holds {partner}" if there == host else nearby
                yield f"{clash}, which rule {separation.rule} keeps apart from it"
                break


def unplaced(layout: Layout, unit: Unit, hosts: int) -> list[Unplaced]:
    why = obstacle(layout, unit, hosts)
    return [Unplaced(name, why.code, why.message) for name in unit.members]


def obstacle(layout: Layout, unit: Unit, hosts: int) -> Refusal:
    """Why none of the hosts takes the unit. It is `no-capacity` only when none has the room."""
    model, candidates = layout.model, hosts & layout.open
    if not candidates:
        closed = [
            f"{model.hosts[h]} {why_closed(layout.conditions[h])}"
            for h in bits(hosts & model.everywhere)
        ]
        return Refusal(
            "no-capacity",
            "no host is open to it" + (f": {listing(closed, _SHOWN)}" if closed else ""),
        )
    roomy = mask_of(host for host in bits(candidates) if layout.fits(unit.need, host))
    options = layout.options(unit)
    if roomy & options:
        where = listing(model.names(roomy & options), _SHOWN)
        return Refusal("no-capacity", f"the room on {where} is needed for others")
    # The nearest misses come first: those that lack only room, then those that have it.
    near = sorted(bits(candidates & options), key=lambda h: layout.room[h], reverse=True)
    blocked = list(bits(roomy or candidates & ~options))
    shown = (near[: _SHOWN - bool(blocked)] + blocked)[:_SHOWN]
    first = {host: next(objections(layout, unit, host)) for host in [*shown, *blocked[:_SHOWN]]}
    code = first[blocked[0]].code if roomy else "no-capacity"
    facts = [f"{model.hosts[host]} {first[host].message}" for host in shown]
    lacks = shortage(model.dimensions, unit.need, layout.room[shown[0]])
    if lacks and not roomy and first[shown[0]].code != code:
        facts[0] += f", and {lacks}"  # Changing the rule alone would not help.
    if rest := candidates.bit_count() - len(shown):
        facts.append(f"{counted(rest, 'more host')} cannot take it either")
    group = f"{listing(unit.members)} go together: " if len(unit.members) > 1 else ""
    return Refusal(code, group + "; ".join(facts))


def explain(situation: PlannerInput, resource: str) -> dict[str, str]:
    """For each host, the rest of a sentence about it, such as "holds it"."""
    return {each.host: each.standing for each in destinations(situation, resource)}


class Destination(Struct, frozen=True):
    host: str
    standing: str
    against: str | None  # The code of the first thing that keeps the resource off this host.


def destinations(situation: PlannerInput, resource: str) -> list[Destination]:
    if resource not in situation.spec.resources:
        raise unknown("resource", resource, situation.spec.resources)
    layout = Layout(situation)
    mates = [name for name in layout.model.groups.of(resource) if name in layout.host]
    unit = layout.unit(mates if resource in mates else [resource])
    soft_rules = _soft_rule_notes(layout, unit)
    return [
        Destination(
            name,
            "; ".join([*_host_notes(layout, unit, resource, host), *soft_rules.get(host, ())]),
            next((each.code for each in objections(layout, unit, host)), None),
        )
        for host, name in enumerate(layout.model.hosts)
    ]


def _host_notes(layout: Layout, unit: Unit, resource: str, host: int) -> list[str]:
    against = list(dict.fromkeys(each.message for each in objections(layout, unit, host)))
    if layout.leaving.get(resource) == host:
        return ["holds it until its move ends"]
    if layout.host.get(resource) == host:
        holds = "is about to hold it" if resource in layout.situation.arrivals else "holds it"
        return [f"{holds}, but {against[0]}", *against[1:]] if against else [holds]
    measures = zip(layout.model.dimensions, unit.need, layout.room[host], strict=True)
    free = [amount(name, room) for name, need, room in measures if need and room < UNLIMITED // 2]
    return against or ["could take it" + (f", with {listing(free)} free" if free else "")]


def _soft_rule_notes(layout: Layout, unit: Unit) -> dict[int, list[str]]:
    own = unit.traits.group or unit.members
    found: dict[int, list[str]] = {}
    for clause in layout.model.clauses:
        if isinstance(clause, Preference) and any(name in own for name in clause.resources):
            for host in bits(clause.hosts):
                found.setdefault(host, []).append(clause.phrase)
    for soft in (*unit.traits.spread, *unit.traits.near):
        wanted = "beside" if isinstance(soft, Colocation) else "apart from"
        for name in soft.resources:
            if name in layout.host and name not in own:
                text = f"holds {name}, which rule {soft.rule} would like {wanted} it"
                found.setdefault(layout.host[name], []).append(text)
    return found
