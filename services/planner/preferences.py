"""Score hosts by soft rules and priorities. Higher is better."""

from collections.abc import Iterable, Iterator

from reberth.services.planner.clauses import SOFT_RULE_SCORE
from reberth.services.planner.layout import Layout, Unit

Gain = tuple[int, int]  # Hosts, and what each of them scores.

_GROUP_SCORE = (
    SOFT_RULE_SCORE << 20
)  # Leaving a stopped member able to start outweighs any soft rules.


def gains(layout: Layout, unit: Unit) -> Iterator[Gain]:
    traits = unit.traits
    yield from traits.host_scores
    own = traits.group or unit.members
    if traits.group_allowed:
        yield traits.group_allowed, _GROUP_SCORE
    for separations, cost in ((traits.spread, SOFT_RULE_SCORE), (traits.group_apart, _GROUP_SCORE)):
        for separation in separations:
            for name in separation.resources:
                if name in layout.host and name not in own:
                    yield separation.domains[layout.host[name]], -cost
    for colocation in traits.near:
        for name in colocation.resources:
            if name in layout.host and name not in own:
                yield 1 << layout.host[name], SOFT_RULE_SCORE


def worth(gained: Iterable[Gain], host: int) -> int:
    return sum(gain for hosts, gain in gained if hosts >> host & 1)


def score(layout: Layout, unit: Unit, host: int) -> int:
    return worth(gains(layout, unit), host)


def tiers(gained: Iterable[Gain], hosts: int) -> list[int]:
    """The hosts in sets of equal score, best first."""
    by_score = {0: hosts}
    for gaining, gain in gained:
        split: dict[int, int] = {}
        for before, tier in by_score.items():
            for after, part in ((before + gain, tier & gaining), (before, tier & ~gaining)):
                if part:
                    split[after] = split.get(after, 0) | part
        by_score = split
    return [by_score[each] for each in sorted(by_score, reverse=True)]
