"""What a rule plugin imports: it describes itself as a `RuleType` and compiles to primitives."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from reberth.events.spec import PoolSpec


class Allow(Struct, frozen=True):
    """Each of the resources runs only on these hosts."""

    resources: tuple[str, ...]
    hosts: tuple[str, ...]


class Prefer(Struct, frozen=True):
    """Higher is better, a host left out counts 0, and several preferences add up."""

    resources: tuple[str, ...]
    priorities: Mapping[str, int]


class Together(Struct, frozen=True):
    """Those of the resources that run share a host."""

    resources: tuple[str, ...]


class Apart(Struct, frozen=True):
    """No two of the resources share a host or, with `by`, a value of that host label."""

    resources: tuple[str, ...]
    by: str | None = None


Primitive = Allow | Prefer | Together | Apart


class Problem(Struct, frozen=True):
    """A mistake in a rule. Programs read `code`, and people read `message`."""

    key: str  # The key of the rule that is at fault, or "" for the rule as a whole.
    message: str
    code: Literal["bad-rule", "unknown-host", "unknown-key", "unknown-rule-type"] = "bad-rule"


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of a rule type's schema: one field for each key of its own."""


class RuleType(Struct, frozen=True, kw_only=True):
    """`compile` and `check` are pure, and get the rule's resources, its options and the pool.

    The planner applies `strict` and `enabled`, so a plugin never looks at them.
    """

    compile: Callable[[tuple[str, ...], Any, PoolSpec], Iterable[Primitive]]
    options: type[Options] = Options
    check: Callable[[tuple[str, ...], Any, PoolSpec], Iterable[Problem]] | None = None
    min_resources: int = 1  # With fewer, the rule is ineffective.
    host_keys: tuple[str, ...] = ()  # Options that are lists or tables of host names.
