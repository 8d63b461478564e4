"""The rule type `labelled`: its resources run only on hosts that have all the given labels."""

from collections.abc import Iterator

from reberth.events.spec import PoolSpec
from reberth.services.planner.rules import Allow, Options, Problem, RuleType


class Labelled(Options, frozen=True):
    labels: dict[str, str]


def compile_rule(resources: tuple[str, ...], options: Labelled, pool: PoolSpec) -> Iterator[Allow]:
    wanted = options.labels.items()
    hosts = tuple(name for name, host in pool.hosts.items() if wanted <= host.labels.items())
    yield Allow(resources, hosts)


def check_rule(_: tuple[str, ...], options: Labelled, pool: PoolSpec) -> Iterator[Problem]:
    for label in options.labels:
        if not any(label in host.labels for host in pool.hosts.values()):
            yield Problem("labels", f"no host has the label {label}")


labelled = RuleType(options=Labelled, compile=compile_rule, check=check_rule)
