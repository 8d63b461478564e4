"""Move resources to where they meet more of their soft rules."""

from collections.abc import Collection, Iterator

from reberth.services.planner import preferences
from reberth.services.planner.balance.arrangement import Arrangement, Move
from reberth.services.planner.layout import Unit
from reberth.services.planner.masks import bits


def mend(plan: Arrangement, only: Collection[str] | None = None) -> None:
    """With `only`, just those resources move, and only once their cool-down is over."""
    layout, made = plan.layout, -1
    hosts = list(bits(layout.up))
    if only is not None:
        hosts = sorted({layout.host[name] for name in only if name in layout.host} & {*hosts})
    while made < len(plan.moves):
        made = len(plan.moves)
        units = [
            unit
            for host in hosts
            for unit in plan.movable(host)
            if only is None or (any(name in only for name in unit.members) and plan.is_rested(unit))
        ]
        for unit in sorted(units, key=lambda unit: (-_gain(plan, unit), unit.need)):
            if _gain(plan, unit) > 0:
                plan.make_first_safe(_to_preferred_hosts(plan, unit), "soft-rule")


def _targets(plan: Arrangement, unit: Unit) -> list[int]:
    return [host for host in plan.targets(unit) if plan.usage.can_take(host, unit)]


def _gain(plan: Arrangement, unit: Unit) -> int:
    if not unit.traits.has_preferences:
        return 0
    gains = list(preferences.gains(plan.layout, unit))
    best = max((preferences.worth(gains, host) for host in _targets(plan, unit)), default=None)
    return 0 if best is None else best - preferences.worth(gains, plan.home(unit))


def _to_preferred_hosts(plan: Arrangement, unit: Unit) -> Iterator[Move]:
    layout = plan.layout
    gains = list(preferences.gains(layout, unit))
    now = preferences.worth(gains, plan.home(unit))
    ranked = sorted((-preferences.worth(gains, h), layout.load(h), h) for h in _targets(plan, unit))
    return ((unit, host) for score, _, host in ranked if -score > now)
