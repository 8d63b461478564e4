"""A pool under construction, and everything that could not be carried into it."""

import re
from collections.abc import Container
from typing import Any, NamedTuple

from msgspec import structs

from reberth.events.errors import BadInput
from reberth.events.spec import HostSpec, PoolSpec, ResourceSpec, RuleSpec, Settings
from reberth.events.support.text import printable
from reberth.services.poolfile import validate
from reberth.services.poolfile.problems import InvalidPool


class Imported(NamedTuple):
    spec: PoolSpec
    warnings: list[str]


class Draft:
    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        self.hosts: dict[str, HostSpec] = {}
        self.resources: dict[str, ResourceSpec] = {}
        self.rules: dict[str, RuleSpec] = {}
        self._warnings: dict[str, None] = {}

    def warn(self, subject: str, message: str) -> None:
        self._warnings[printable(f"{subject[:200]}: {message}")] = None

    def name(self, wanted: str, taken: Container[str]) -> str:
        """The source's own name wherever that is valid and free."""
        stem = re.sub(r"[^A-Za-z0-9_.:-]", "_", wanted)[:128] or "_"
        name, number = stem, 1
        while name in taken:
            number += 1
            name = f"{stem[:120]}-{number}"
        if name != wanted:
            self.warn(wanted, f"is named {name} here")
        return name

    def add_rule(self, wanted: str, rule: RuleSpec) -> None:
        self.rules[self.name(wanted, self.rules)] = rule

    def change(self, resource: str, **fields: Any) -> None:
        self.resources[resource] = structs.replace(self.resources[resource], **fields)

    def finish(self) -> Imported:
        spec = PoolSpec(Settings(**self.settings), self.hosts, self.resources, self.rules)
        if problems := validate.problems(spec):
            raise InvalidPool(problems, "the imported pool")
        return Imported(spec, list(self._warnings))


def malformed(source: object, line: int, cause: str) -> BadInput:
    return BadInput("bad-import", printable(f"{source}, line {line}: {cause}"))
