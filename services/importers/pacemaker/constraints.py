"""Location, colocation and order constraints, as rules and `after` links."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product
from typing import NamedTuple

from reberth.events.spec import RuleSpec
from reberth.services.importers.pacemaker.cib import Element
from reberth.services.importers.pacemaker.reading import INFINITY, Reading, matcher, truth

MOST_PAIRS = 10_000

Unit = list[str]  # One primitive, or a group's members in their order.


class _Set(NamedTuple):
    units: list[Unit]
    sequential: bool
    element: Element

    def ends(self, which: int) -> list[Unit]:
        """What a neighbouring set is tied to: one end of a chain, or else every member."""
        return [self.units[which]] if self.sequential and self.units else self.units


class _Place(NamedTuple):
    id: str
    resources: tuple[str, ...]
    host: str
    score: int


class Constraints:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.places: list[_Place] = []
        self.after: dict[str, dict[str, str]] = defaultdict(dict)  # Then, first, constraint.

    def add(self, element: Element) -> None:
        handlers = {
            "rsc_location": self._location,
            "rsc_colocation": self._colocation,
            "rsc_order": self._order,
        }
        roles = (
            value
            for part in (element, *element.children)
            for key, value in part.attributes.items()
            if key.endswith("role")
        )
        if element.tag not in handlers:
            self._drop(element, f"{element.tag} has no equivalent")
        elif any(child.tag in ("rule", "lifetime") for child in element.children):
            self._drop(element, "a rule expression has no equivalent")
        elif any(role.lower() != "started" for role in roles):
            self._drop(element, "a role has no equivalent")
        else:
            handlers[element.tag](element)

    def finish(self) -> None:
        self._finish_locations()
        while cycle := _cycle(self.after):
            constraint = self.after[cycle[1]].pop(cycle[0])
            self.reading.warn(constraint, f"{cycle[1]} after {cycle[0]} closes a cycle; left out")
        for then, firsts in self.after.items():
            self.reading.change(then, after=tuple(firsts))

    def chain(self, constraint: str, links: Iterable[tuple[Unit, Unit]]) -> None:
        for first, then in links:
            for earlier, later in product(first, then):
                self.after[later].setdefault(earlier, constraint)

    def _drop(self, element: Element, why: str) -> None:
        self.reading.warn(element.id, f"{why}; the constraint was left out")

    def _units(self, element: Element, name: str) -> list[Unit]:
        """A tag or a template stands for each of its resources."""
        found = []
        for member in self.reading.aliases.get(name, [name]):
            if self.reading.members.get(member):
                found.append(self.reading.members[member])
            else:
                self.reading.warn(element.id, f"does not apply to {member}, which was not imported")
        return found

    def _sets(self, element: Element, *attributes: str) -> list[_Set]:
        sets = [
            _Set(
                [unit for ref in block.children for unit in self._units(element, ref.id)],
                truth(block.get("sequential"), True),
                block,
            )
            for block in self.reading.cib.each(element, "resource_set")
        ]
        return sets or [
            _Set(self._units(element, self.reading.cib.need(element, key)), False, element)
            for key in attributes
        ]

    def _location(self, element: Element) -> None:
        reading, node = self.reading, self.reading.cib.need(element, "node")
        score = reading.score(element, reading.cib.need(element, "score"))
        if not element.get("rsc-pattern"):
            units = [unit for each in self._sets(element, "rsc") for unit in each.units]
        elif matches := matcher(element.get("rsc-pattern")):
            units = [reading.members[name] for name in reading.top_level if matches(name)]
        else:
            return self._drop(element, "its pattern is not understood")
        if node not in reading.nodes:
            return self._drop(element, f"{node} is not among the hosts")
        if not any(units):
            return self._drop(element, "it binds no imported resource")
        self.places.append(_Place(element.id, _flat(units), reading.nodes[node], score))
        return None

    def _finish_locations(self) -> None:
        """Pacemaker adds up scores. No positive sum binds, and any negative one forbids."""
        reading = self.reading
        scores: dict[str, Counter[str]] = defaultdict(Counter)
        for place in self.places:
            for name in place.resources:
                scores[name][place.host] += place.score
        for place in self.places:
            forbids = place.score == -INFINITY or all(
                scores[name][place.host] + self._stickiness(name, place.host) < 0
                for name in place.resources
            )
            if place.score < 0:
                self._avoid(place, forbids)
            else:
                options = {"hosts": {place.host: place.score}}
                reading.add_rule(
                    place.id, RuleSpec("location", place.resources, False, options=options)
                )
        for name, by_host in scores.items():
            if max(by_host.values()) > max(0, reading.stickiness[name]) < INFINITY:
                reading.change(name, failback=True)
        if not truth(reading.properties.get("symmetric-cluster"), True):
            self._opt_in(scores)

    def _stickiness(self, name: str, host: str) -> int:
        return self.reading.stickiness[name] if self.reading.resources[name].host == host else 0

    def _avoid(self, place: _Place, strict: bool) -> None:
        others = [host for host in self.reading.hosts if host != place.host]
        if others:
            hosts = others if strict else dict.fromkeys(others, -place.score)
            rule = RuleSpec("location", place.resources, strict, options={"hosts": hosts})
            self.reading.add_rule(place.id, rule)
        elif strict:
            self._ground(place.id, place.resources)
        else:
            self.reading.warn(place.id, "avoids the only node, and was left out")

    def _opt_in(self, scores: dict[str, Counter[str]]) -> None:
        for name, unit in ((name, self.reading.members[name]) for name in self.reading.top_level):
            named = {host for member in unit for host in scores[member]}
            if hosts := [host for host in self.reading.hosts if host in named]:
                rule = RuleSpec("location", tuple(unit), options={"hosts": hosts})
                self.reading.add_rule(f"{name}-opt-in", rule)
            elif unit:
                self._ground(name, unit)

    def _ground(self, subject: str, resources: Iterable[str]) -> None:
        for name in resources:
            self.reading.warn(subject, f"{name} may run on no node, so it is declared stopped")
            self.reading.change(name, state="stopped")

    def _colocation(self, element: Element) -> None:
        reading, sets = self.reading, self._sets(element, "rsc", "with-rsc")
        score = reading.score(element, element.get("score") or sets[0].element.get("score", "0"))
        bonds = []
        for each in sets:
            if each.sequential:
                bonds.append(
                    (each.units, reading.score(element, each.element.get("score") or str(score)))
                )
        if _pairs(sets) > MOST_PAIRS:
            return self._drop(element, f"it ties more than {MOST_PAIRS:,} pairs")
        for left, right in pairwise(sets):
            bonds += [(list(pair), score) for pair in product(left.ends(0), right.ends(-1))]
        if score > 0 and all(own == score for _, own in bonds) and all(s.units for s in sets):
            bonds = [([unit for units, _ in bonds for unit in units], score)]
        by = element.get("node-attribute", "#uname")
        if by not in ("#uname", "#id") and any(own > 0 for _, own in bonds):
            return self._drop(element, "keeping together by a node attribute has no equivalent")
        rules = list(filter(None, (_bond(units, own, by) for units, own in bonds)))
        for rule in rules:
            reading.add_rule(element.id, rule)
        return None if rules else self._drop(element, "it ties no two imported resources")

    def _order(self, element: Element) -> None:
        optional = self.reading.score(element, element.get("score", "1")) == 0
        kind = element.get("kind", "Optional" if optional else "Mandatory")
        sets = self._sets(element, "first", "then")
        first = element.get("first-action", "start")
        actions = {each.element.get("action", first) for each in sets}
        actions |= {element.get("then-action")} - {""}
        if kind.lower() != "mandatory":
            return self._drop(element, f"kind {kind} has no equivalent, as `after` is binding")
        if not all(truth(each.element.get("require-all"), True) for each in sets):
            return self._drop(element, "require-all=false has no equivalent")
        if _pairs(sets) > MOST_PAIRS:
            return self._drop(element, f"it ties more than {MOST_PAIRS:,} pairs")
        links = [link for each in sets if each.sequential for link in pairwise(each.units)]
        for left, right in pairwise(sets):
            links += product(left.ends(-1), right.ends(0))
        if actions == {"stop"} and truth(element.get("symmetrical"), True):
            links = [(then, first) for first, then in links]
        elif actions != {"start"}:
            return self._drop(element, "only an order of starts has an equivalent")
        return self.chain(element.id, links)


def _flat(units: Iterable[Unit]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for unit in units for name in unit))


def _pairs(sets: list[_Set]) -> int:
    return sum(len(left.ends(0)) * len(right.ends(0)) for left, right in pairwise(sets))


def _bond(units: list[Unit], score: int, by: str) -> RuleSpec | None:
    """A group's first member stands for it, since the others are bound to that one."""
    resources = _flat(unit[:1] for unit in units)
    if len(resources) < 2 or score == 0:
        return None
    options = {} if by in ("#uname", "#id") else {"by": by}
    kind = "together" if score > 0 else "apart"
    return RuleSpec(kind, resources, abs(score) == INFINITY, options=options)


def _cycle(after: dict[str, dict[str, str]]) -> list[str]:
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []
