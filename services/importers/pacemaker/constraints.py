"""Location, colocation and order constraints, as rules and `after` links."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product
from typing import NamedTuple

from reberth.events.spec import RuleSpec
from reberth.services.importers.pacemaker import expressions
from reberth.services.importers.pacemaker.cib import Element
from reberth.services.importers.pacemaker.locations import Locations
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


class Constraints:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.locations = Locations(reading)
        self.after: dict[str, dict[str, str]] = defaultdict(dict)  # Then, first, constraint.

    def add(self, element: Element) -> None:
        handlers = {"rsc_colocation": self._colocation, "rsc_order": self._order}
        if element.tag == "rsc_location":
            self._location(element)
        elif element.tag not in handlers:
            self._drop(element, f"{element.tag} has no equivalent")
        elif any(child.tag in ("rule", "lifetime") for child in element.children):
            self._drop(element, "a rule expression has no equivalent")
        elif _has_role(element, *element.children):
            self._drop(element, "a role has no equivalent")
        else:
            handlers[element.tag](element)

    def finish(self) -> None:
        self.locations.finish()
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
        reading, pattern = self.reading, element.get("rsc-pattern")
        parts = list(reading.cib.each(element, "rule")) or [element]
        if not pattern:
            units = [unit for each in self._sets(element, "rsc") for unit in each.units]
        elif matches := matcher(pattern):
            units = [reading.members[name] for name in reading.top_level if matches(name)]
        else:
            if any(map(_may_allow, parts)):
                self.locations.unsure.update(reading.resources)
            return self._drop(element, "its pattern is not understood")
        if not (resources := _flat(units)):
            return self._drop(element, "it binds no imported resource")
        for part in parts:  # Each rule of a constraint counts by itself.
            subject = element if len(parts) == 1 else part
            hosts = self._hosts(element, part)
            if isinstance(hosts, str):
                self._drop(subject, hosts)
                if _may_allow(part):
                    self.locations.unsure.update(resources)
            else:
                score = reading.score(part, reading.cib.need(part, "score"))
                self.locations.add(subject.id, resources, hosts, score)
        return None

    def _hosts(self, element: Element, part: Element) -> list[str] | str:
        """The hosts that a location or one of its rules gives a score, or why that is not known."""
        reading = self.reading
        if _has_role(element, part, *reading.cib.each(element, "resource_set")):
            return "a role has no equivalent"
        if element.within("lifetime"):
            return "a lifetime has no equivalent"
        if part is element:
            node = reading.cib.need(element, "node")
            known = [host for name, host in reading.nodes.items() if name.lower() == node.lower()]
            return known or f"{node} is not among the hosts"
        nodes = expressions.nodes_of(reading, part) if part.get("score") else None
        if nodes is None:
            return "a rule that does more than name nodes has no equivalent"
        return [host for name, host in reading.nodes.items() if name in nodes] or "it names no host"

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


def _has_role(*parts: Element) -> bool:
    roles = (v for part in parts for key, v in part.attributes.items() if key.endswith("role"))
    return any(role.lower() != "started" for role in roles)


def _may_allow(part: Element) -> bool:
    return not part.get("score").strip().startswith("-")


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
