"""Proxmox's section files: a `type: id` header, then `key value` lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from reberth.events.errors import BadInput
from reberth.events.support.text import suggestion
from reberth.events.support.units import shown, valid_name
from reberth.services.importers.draft import malformed
from reberth.services.poolfile import values

RULES = ("node-affinity", "resource-affinity", "location", "colocation")
GUESTS = ("vm", "ct")
TYPES = (*RULES, *GUESTS, "group")

_HEADER = re.compile(r"([\w-]+)\s*:\s*(\S*)")
_PROPERTY = re.compile(r"([A-Za-z][\w-]*)(?:\s+(.*))?")
_EARLIER_KEYS = {"services": "resources"}


@dataclass
class Section:
    """Keys are taken as they are understood, so that what is left can be reported."""

    type: str
    id: str
    source: str
    line: int
    keys: dict[str, tuple[str, int]] = field(default_factory=dict)  # Each value and its line.
    taken: set[str] = field(default_factory=set)

    def text(self, key: str) -> str | None:
        self.taken.add(key)
        return self.keys[key][0] if key in self.keys else None

    def flag(self, key: str, default: bool) -> bool:
        value = self.text(key)
        try:
            return default if value is None else values.flag(value or True)
        except BadInput:
            raise self.wrong(key, f"{key} is 0 or 1, not {shown(value)}") from None

    def number(self, key: str, default: int) -> int:
        value = self.text(key)
        if value is not None and not re.fullmatch("[0-9]{1,9}", value):
            raise self.wrong(key, f"{key} is a whole number, not {shown(value)}")
        return default if value is None else int(value)

    def choice(self, key: str, options: tuple[str, ...], default: str = "") -> str:
        value = (self.text(key) or default).lower()
        if value not in options:
            given = f", not {shown(value)}{suggestion(value, options)}" if value else ""
            raise self.wrong(key, f"{self.id} needs {key} to be one of {', '.join(options)}{given}")
        return value

    def members(self, key: str) -> list[str]:
        members = re.findall(r"[^,;\s]+", self.text(key) or "")
        if not members:
            raise self.wrong(key, f"{self.id} lists no {key}")
        return members

    def name(self, key: str, name: str) -> str:
        try:
            return valid_name(name)
        except BadInput as error:
            raise self.wrong(key, error.message) from None

    def wrong(self, key: str, cause: str) -> BadInput:
        return malformed(self.source, self.keys[key][1] if key in self.keys else self.line, cause)


def parse(text: str, source: str) -> Iterator[Section]:
    """Sections are told apart by their headers, so indentation does not matter."""
    section = None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("#"):
            continue
        header = _HEADER.fullmatch(line)
        if header or not line:
            if section:
                yield section
            section = _opened(header[1].lower(), header[2], source, number) if header else None
        elif section and (pair := _PROPERTY.fullmatch(line)):
            key = _EARLIER_KEYS.get(pair[1].lower(), pair[1].lower())
            if key in section.keys:
                raise malformed(source, number, f"{section.id} has {key} twice")
            section.keys[key] = (pair[2] or "", number)
        else:
            expected = "`key value`" if section else "a header such as `vm: 100`"
            raise malformed(source, number, f"expected {expected}, not {shown(line)}")
    if section:
        yield section


def _opened(kind: str, name: str, source: str, line: int) -> Section:
    if kind not in TYPES:
        hint = suggestion(kind, TYPES) or "; expected rules.cfg, resources.cfg or groups.cfg"
        raise malformed(source, line, f"{shown(kind)} is no type of HA section{hint}")
    section = Section(kind, name, source, line)
    if kind in GUESTS and not re.fullmatch("[0-9]{1,9}", name):
        raise malformed(source, line, f"a guest's id is a number, not {shown(name)}")
    section.id = f"{kind}:{name}" if kind in GUESTS else section.name("", name)
    return section
