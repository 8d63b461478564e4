"""Parse steps by their usage lines, such as `fail RESOURCE OP [TIMES] [on HOST]`."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from reberth.events.facts import Service
from reberth.events.spec import Escalation, Op
from reberth.events.support.text import unknown
from reberth.events.support.units import parse_duration
from reberth.events.views import HostState, ResourceState
from reberth.services.simulator.scenarios.traces import parse_cpus

Names = Mapping[str, Collection[str]]  # The hosts, resources and leases that a step may name.
Handler = TypeVar("Handler", bound=Callable[..., Any])

_PATTERNS = {
    "OP": "|".join(get_args(Op)),
    "TIMES": r"[1-9]\d{0,8}|always",
    "N": r"\d{1,9}",
    "STATE": "|".join(get_args(ResourceState)),
    "HOST_STATE": "|".join(get_args(HostState)),
    "LEASE_STATE": "future|waiting|active|ended",
    "SERVICE": "|".join(get_args(Service)),
    "ACTIONS": "(?:start|stop|migration|fence|reset|pause|resume|action)s?",
    "RUNG": "|".join((*get_args(Escalation), "restart", "retry")),
    "DURATION": ".+?",
    "TEXT": ".+",
    "FILE": ".+",
}
_READERS: dict[str, Callable[[str], object]] = {
    "times": lambda text: math.inf if text.lower() == "always" else int(text),
    "n": int,
    "words": str.split,
    "duration": parse_duration,
    "cpus": parse_cpus,
    "file": str,
}


@dataclass
class Form:
    usage: str
    handler: Callable[..., Any]
    _pattern: re.Pattern[str] = field(init=False)

    def __post_init__(self) -> None:
        parts = re.findall(r"\[|\]|[^\s\[\]]+", self.usage)
        self._pattern = re.compile("".join(map(_pattern_of, parts)), re.IGNORECASE)

    @property
    def verb(self) -> str:
        return self.usage.split()[0]

    def read(self, line: str, names: Names) -> dict[str, object] | None:
        """The handler's arguments, or None if the line has another form."""
        match = self._pattern.fullmatch(f" {line}")
        if match is None:
            return None
        given = {key: text for key, text in match.groupdict().items() if text is not None}
        return {key: _value(key, text, names) for key, text in given.items()}


class Grammar(list[Form]):
    def form(self, usage: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append(Form(usage, handler))
            return handler

        return register


def _pattern_of(part: str) -> str:
    if part in "[]":
        return "(?:" if part == "[" else ")?"
    if part.endswith("..."):
        return f" (?P<{part[:-3].lower()}s>.+)"
    if part.isupper():
        pattern = _PATTERNS.get(part, r"\S+")
        return f" (?P<{part.lower()}>{pattern})"
    return f" {re.escape(part)}"


def _value(key: str, text: str, names: Names) -> object:
    if key == "hosts":
        return [_value("host", each, names) for each in text.split()]
    if key in names and text not in names[key]:
        raise unknown(key, text, names[key])
    if key in _READERS:
        return _READERS[key](text)
    return text.lower() if key.upper() in _PATTERNS and key != "text" else text
