"""Reads a CIB. The status section, which is most of a large one, is summarised as it is read."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from reberth.events.errors import BadInput
from reberth.events.support.units import shown
from reberth.services.importers.draft import malformed
from reberth.services.poolfile.source import read_text

MOST_CIB_MIB = 512
MOST_DEPTH = 64
MOST_ELEMENTS = 2_000_000  # Outside the status section.

_SUCCESS = ("0", "190")
_NOT_THERE = ("5", "6", "7")  # Not installed, not configured, not running.


@dataclass(slots=True, eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.attributes.get("id") or f"{self.tag} at line {self.line}"

    def get(self, attribute: str, default: str = "") -> str:
        return self.attributes.get(attribute, default)

    def within(self, tag: str) -> list["Element"]:
        """The children of every child with this tag."""
        return [inner for child in self.children if child.tag == tag for inner in child.children]


@dataclass
class Cib:
    source: Path
    configuration: Element
    by_id: dict[tuple[str, str], Element]  # By tag and id.
    active: dict[str, list[str]]  # Resource to the nodes that may run it, online ones first.
    transient: dict[str, dict[str, str]]  # Each node's attributes that last until it restarts.

    def each(self, parent: Element, tag: str) -> Iterator[Element]:
        """The children with this tag, following `id-ref`."""
        for child in parent.children:
            if child.tag == tag:
                yield self.referent(child) if "id-ref" in child.attributes else child

    def referent(self, element: Element) -> Element:
        target = self.by_id.get((element.tag, element.get("id-ref")))
        if target is None:
            raise self.wrong(element, f"id-ref {shown(element.get('id-ref'))} refers to nothing")
        return target

    def need(self, element: Element, attribute: str) -> str:
        if not element.get(attribute):
            raise self.wrong(element, f"<{element.tag}> needs the attribute {attribute}")
        return element.get(attribute)

    def wrong(self, element: Element, cause: str) -> BadInput:
        return malformed(self.source, element.line, cause)


def read(path: Path) -> Cib:
    reader = _Reader(path)
    try:
        reader.parser.Parse(read_text(path, MOST_CIB_MIB), True)
    except expat.ExpatError as error:
        cause = f"{expat.ErrorString(error.code)}; expected the XML of `cibadmin --query`"
        raise malformed(path, error.lineno, cause) from None
    [root] = reader.open[0].children
    for element in (root, *root.children) if root.tag == "cib" else (root,):
        if element.tag == "configuration":
            status = reader.status
            return Cib(path, element, reader.by_id, dict(status.active), dict(status.transient))
    cause = f"{shown(root.tag)} is not a CIB with a configuration; save `cibadmin --query` whole"
    raise malformed(path, root.line, cause)


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.open = [Element("", {}, 0)]
        self.by_id: dict[tuple[str, str], Element] = {}
        self.status = _Status()
        self.depth = self.elements = self.status_depth = 0
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.StartDoctypeDeclHandler = self._doctype

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > MOST_DEPTH:
            raise self._refusal(f"nested more than {MOST_DEPTH} deep")
        if self.status_depth:
            self.status.start(tag, attributes)
        elif tag == "status" and self.depth == 2:
            self.status_depth = self.depth
        else:
            self._keep(Element(tag, attributes, self.parser.CurrentLineNumber))

    def _keep(self, element: Element) -> None:
        self.elements += 1
        if self.elements > MOST_ELEMENTS:
            raise self._refusal(f"the configuration has over {MOST_ELEMENTS:,} elements")
        self.open[-1].children.append(element)
        self.open.append(element)
        if "id" in element.attributes:
            self.by_id.setdefault((element.tag, element.id), element)

    def _end(self, tag: str) -> None:
        if not self.status_depth:
            self.open.pop()
        elif tag == "lrm_resource":
            self.status.end_resource()
        if self.depth == self.status_depth:
            self.status_depth = 0
        self.depth -= 1

    def _doctype(self, *_: object) -> None:
        raise self._refusal("a CIB has no DOCTYPE, and entities are never expanded")

    def _refusal(self, cause: str) -> BadInput:
        return malformed(self.path, self.parser.CurrentLineNumber, cause)


class _Status:
    """On each node, a resource's latest finished operation says whether it is there."""

    def __init__(self) -> None:
        self.active: dict[str, list[str]] = defaultdict(list)
        self.transient: dict[str, dict[str, str]] = defaultdict(dict)
        self.node: dict[str, str] = {}
        self.resource, self.call, self.there = "", -1, False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "lrm_rsc_op":
            call = attributes.get("call-id", "")
            if call.isdecimal() and len(call) < 20 and int(call) >= self.call:
                self.call, self.there = int(call), _leaves_it_there(attributes)
        elif tag == "lrm_resource":
            self.resource, self.call, self.there = attributes.get("id", ""), -1, False
        elif tag == "node_state":
            self.node = attributes
        elif tag == "nvpair":
            own = self.transient[self.node.get("uname", "")]
            own[attributes.get("name", "")] = attributes.get("value", "")

    def end_resource(self) -> None:
        online = self.node.get("crmd", "online") not in ("offline", "0")
        if self.there and (online or self.node.get("expected") != "down"):
            nodes = self.active[self.resource]
            nodes.insert(0 if online else len(nodes), self.node.get("uname", ""))


def _leaves_it_there(operation: dict[str, str]) -> bool:
    code = operation.get("rc-code")
    if operation.get("operation") in ("stop", "migrate_to"):
        return code not in _SUCCESS
    if operation.get("operation") == "monitor":
        return code not in _NOT_THERE
    return code in _SUCCESS
