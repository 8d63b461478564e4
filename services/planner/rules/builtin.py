"""The three built-in rule types, written against the same interface as a plugin's."""

from collections.abc import Iterator

from reberth.events.spec import PoolSpec
from reberth.events.support.text import unknown
from reberth.services.planner.rules import (
    Allow,
    Apart,
    Options,
    Prefer,
    Primitive,
    Problem,
    RuleType,
    Together,
)


class ApartOptions(Options, frozen=True):
    by: str | None = None


class LocationOptions(Options, frozen=True):
    hosts: tuple[str, ...] | dict[str, int]


def _compile_location(
    resources: tuple[str, ...], options: LocationOptions, _: PoolSpec
) -> Iterator[Primitive]:
    yield Allow(resources, tuple(options.hosts))
    if isinstance(options.hosts, dict):
        yield Prefer(resources, options.hosts)


def _check_location(
    _: tuple[str, ...], options: LocationOptions, spec: PoolSpec
) -> Iterator[Problem]:
    if not options.hosts:
        yield Problem("hosts", "name at least one host")
    for host in options.hosts:
        if host not in spec.hosts:
            yield Problem("hosts", unknown("host", host, spec.hosts).message, "unknown-host")


together = RuleType(compile=lambda resources, _, __: [Together(resources)], min_resources=2)
apart = RuleType(
    options=ApartOptions,
    compile=lambda resources, options, _: [Apart(resources, options.by)],
    min_resources=2,
)
location = RuleType(
    options=LocationOptions, compile=_compile_location, check=_check_location, host_keys=("hosts",)
)
