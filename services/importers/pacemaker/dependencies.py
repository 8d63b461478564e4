"""Find resources that need one that was left out. Failing them over alone could lose data."""

from collections import defaultdict, deque
from itertools import pairwise

from reberth.services.importers.pacemaker.cib import Element
from reberth.services.importers.pacemaker.reading import INFINITY, Reading, truth

_UP = {"start", "promote"}
_DOWN = {"stop", "demote"}

Vertex = str | object  # An id in the CIB, or a joint between two lists of them.


class Dependencies:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.needed_by: dict[Vertex, list[Vertex]] = defaultdict(list)
        self.groups: dict[str, list[str]] = {}
        self.missing: dict[str, None] = {}  # The ids that were left out.

    def group(self, id: str, members: list[str], chained: bool) -> None:
        self.groups[id] = members
        for first, then in pairwise(members if chained else ()):
            self.needed_by[first].append(then)

    def constraint(self, element: Element) -> None:
        if element.tag == "rsc_colocation":
            self._colocation(element)
        elif element.tag == "rsc_order":
            self._order(element)
        elif element.tag == "rsc_ticket":
            ticket = f"the ticket {element.get('ticket')}"
            self.missing[ticket] = None
            for block in self._sets(element) or [element]:
                self.needed_by[ticket] += self._ids(block, "rsc")

    def finish(self) -> None:
        reading = self.reading
        causes: dict[Vertex, str] = {id: id for id in self.missing}
        waiting = deque(causes)
        while waiting:
            needed = waiting.popleft()
            for dependent in self.needed_by.get(needed, ()):
                if dependent not in causes:
                    causes[dependent] = causes[needed]
                    waiting.append(dependent)
        for id, names in reading.members.items():
            for name in names if id in causes and id not in self.groups else ():
                reading.ignore(name, f"it depends on {causes[id][:200]}, which was left out")

    def _colocation(self, element: Element) -> None:
        """In a set each member follows the one before it, but a set follows the one after it."""

        def binds(part: Element) -> bool:
            written = part.get("score") or element.get("score") or "0"
            return self.reading.score(part, written) == INFINITY

        sets = self._sets(element)
        for block in filter(binds, sets):
            self._chain(block, forwards=True)
        if not binds(element):
            return
        if not sets:
            self._link(self._ids(element, "with-rsc"), self._ids(element, "rsc"))
        for then, first in pairwise(sets):
            self._link(self._ids(first), self._ids(then))

    def _order(self, element: Element) -> None:
        optional = self.reading.score(element, element.get("score", "1")) == 0
        if element.get("kind", "Optional" if optional else "Mandatory").lower() != "mandatory":
            return
        sets, first = self._sets(element), element.get("first-action", "start")
        actions = {block.get("action", "start") for block in sets}
        actions = actions or {first, element.get("then-action", first)}
        forwards = actions <= _UP  # An order of stops also orders the starts, in reverse.
        if not (forwards or (actions <= _DOWN and truth(element.get("symmetrical"), True))):
            return
        if not sets:
            needed, dependent = ("first", "then") if forwards else ("then", "first")
            self._link(self._ids(element, needed), self._ids(element, dependent))
        for block in sets:
            self._chain(block, forwards)
        for earlier, later in pairwise(sets if forwards else reversed(sets)):
            self._link(self._ids(earlier), self._ids(later))

    def _chain(self, block: Element, forwards: bool) -> None:
        if truth(block.get("sequential"), True):
            for first, then in pairwise(block.children if forwards else reversed(block.children)):
                self._link(self._expanded(first.id), self._expanded(then.id))

    def _link(self, needed: list[str], dependents: list[str]) -> None:
        """Through one vertex, so that two large sets do not make a link for every pair."""
        joint = object()
        for id in needed:
            self.needed_by[id].append(joint)
        self.needed_by[joint] += dependents

    def _sets(self, element: Element) -> list[Element]:
        return list(self.reading.cib.each(element, "resource_set"))

    def _ids(self, part: Element, attribute: str = "") -> list[str]:
        is_set = part.tag == "resource_set"
        named = [ref.id for ref in part.children] if is_set else [part.get(attribute)]
        return [id for name in named for id in self._expanded(name)]

    def _expanded(self, name: str) -> list[str]:
        ids = self.reading.aliases.get(name, [name])
        return [member for id in ids for member in self.groups.get(id, [id])]
