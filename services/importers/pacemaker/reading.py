"""What every part of the conversion shares: options, scores and what an id stands for."""

import re
from collections.abc import Callable, Iterable

from reberth.events.errors import BadInput
from reberth.events.support.units import parse_duration, shown
from reberth.services.importers.draft import Draft
from reberth.services.importers.pacemaker.cib import Cib, Element

INFINITY = 1_000_000


class Reading(Draft):
    def __init__(self, cib: Cib) -> None:
        super().__init__()
        self.cib = cib
        self.nodes: dict[str, str] = {}  # Pacemaker's name for a node to ours.
        self.node_ids: dict[str, str] = {}  # By Pacemaker's name.
        self.members: dict[str, list[str]] = {}  # A primitive's or group's id to our resources.
        self.top_level: list[str] = []  # The ids of those that are in no group.
        self.aliases: dict[str, list[str]] = {}  # A tag's or template's id to the ids it covers.
        self.stickiness: dict[str, int] = {}
        self.transports: set[tuple[str, str]] = set()  # For migration, each with its name suffix.
        self.properties = self.options(self.section("crm_config"), "cluster_property_set")
        self.op_defaults = self.options(self.section("op_defaults"), "meta_attributes")
        self.rsc_defaults = self.options(self.section("rsc_defaults"), "meta_attributes")

    def options(self, parents: Iterable[Element], tag: str) -> dict[str, str]:
        """Name-value pairs. An earlier parent wins, and within one the set with the best score."""
        found: dict[str, str] = {}
        for parent in parents:
            for block in sorted(self.cib.each(parent, tag), key=self._precedence):
                if _is_conditional(block):
                    self.warn(block.id, "depends on a rule expression and was left out")
                    continue
                for pair in block.children:
                    source = self.cib.referent(pair) if "id-ref" in pair.attributes else pair
                    if source.tag == "nvpair" and source.get("value", "#default") != "#default":
                        found.setdefault(pair.get("name", source.get("name")), source.get("value"))
        return found

    def conditional(self, parents: Iterable[Element], tag: str) -> set[str]:
        """The names of the options that `options` leaves out."""
        return {
            pair.get("name") or self.cib.referent(pair).get("name")
            for parent in parents
            for block in filter(_is_conditional, self.cib.each(parent, tag))
            for pair in block.children
            if pair.tag == "nvpair" and pair.attributes.keys() & {"name", "id-ref"}
        }

    def ignore(self, resource: str, why: str) -> None:
        self.warn(resource, f"is imported as ignored, so it is never touched: {why}")
        self.change(resource, state="ignored")

    def section(self, tag: str) -> list[Element]:
        return list(self.cib.each(self.cib.configuration, tag))

    def score(self, element: Element, written: str) -> int:
        word = written.strip().upper()
        if word.lstrip("+-") in ("INFINITY", "INF"):
            return -INFINITY if word.startswith("-") else INFINITY
        if not re.fullmatch(r"[+-]?[0-9]{1,30}", word):
            raise self.cib.wrong(element, f"{shown(written)} is not a score")
        return max(-INFINITY, min(INFINITY, int(word)))

    def number(self, element: Element, options: dict[str, str], key: str) -> int:
        """Takes the option. The schema does not check these, so a live CIB may hold anything."""
        try:
            return self.score(element, options.pop(key, "0"))
        except BadInput:
            self.warn(element.id, f"{key} is not a number and was left out")
            return 0

    def seconds(self, element: Element, options: dict[str, str], key: str) -> float | None:
        try:
            seconds = parse_duration(options.pop(key, 0))
        except BadInput as error:
            self.warn(element.id, f"{key} was left out: {error}")
            return None
        return seconds if seconds >= 0.001 else None

    def leave_out(self, subject: str, options: Iterable[str]) -> None:
        if names := ", ".join(name[:60] for name in options):
            self.warn(subject, f"no equivalent, and left out: {names}")

    def reference(self, owner: str, param: str) -> str:
        variable = re.sub(r"[^A-Z0-9]", "_", f"{owner}_{param}".upper())
        variable = f"_{variable}" if variable[0].isdigit() else variable
        self.warn(owner, f"its {param} is now read from the environment variable {variable}")
        return f"env:{variable}"

    def _precedence(self, block: Element) -> tuple[bool, int]:
        return block.id != "cib-bootstrap-options", -self.score(block, block.get("score", "0"))


def _is_conditional(block: Element) -> bool:
    return any(child.tag == "rule" for child in block.children)


def truth(written: str | None, default: bool) -> bool:
    word = (written or "").strip().lower()
    if word in ("true", "yes", "y", "on", "1"):
        return True
    return default and word not in ("false", "no", "n", "off", "0")


def matcher(pattern: str) -> Callable[[str], bool] | None:
    """None for a pattern that Python would read differently, or could take for ever over."""
    if len(pattern) > 256 or re.search(r"\)[*+{]|\[\[|\(\?", pattern):
        return None
    if len(re.findall(r"[*+{?]", pattern)) > 3:
        return None
    try:
        compiled = re.compile(pattern.removeprefix("!"))
    except (re.error, OverflowError):
        return None
    return lambda name: bool(compiled.search(name[:128])) != pattern.startswith("!")
