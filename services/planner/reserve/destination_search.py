"""Find other destinations for resources whose first choice would break the reserve."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from reberth.services.planner import preferences
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits, mask_of
from reberth.services.planner.reserve.allowance import Allowance
from reberth.services.planner.reserve.guard import Guard, Shortfall
from reberth.services.planner.situation import PlannerInput

Destinations = dict[str, str]  # Resource to host.


class DestinationSearch:
    """Tries hosts for one unit after another, and asks the guard after each.

    Adding a resource never helps the reserve, so a partial choice that fails is not extended.
    """

    def __init__(
        self, guard: Guard, after: PlannerInput, movers: Iterable[str], origins: Mapping[str, str]
    ) -> None:
        """`after` has the movers on their first choices. None is sent back to its origin."""
        self._guard = guard
        self._origins = origins
        self._first = {name: after.homes[name] for name in movers}
        homes = {name: host for name, host in after.homes.items() if name not in self._first}
        self._bare = replace(after, homes=homes)
        self._layout = Layout(self._bare)
        self._allowance = Allowance(after)
        self._doubted = False
        self.units = sorted(self._layout.units(self._first), key=self._importance)

    @property
    def may_go_on(self) -> bool:
        return self._allowance.share_left > 0

    @property
    def exhaustive(self) -> bool:
        return self.may_go_on and not self._doubted

    def is_reserved(self, unit: Unit) -> bool:
        return any(self._layout.spec.resources[name].ha == "restart" for name in unit.members)

    def _importance(self, unit: Unit) -> tuple[object, ...]:
        specs = [self._layout.spec.resources[name] for name in unit.members]
        tier = min(("restart", "best-effort", "none").index(each.ha) for each in specs)
        return tier, -max(each.priority for each in specs), [-amount for amount in unit.need]

    def first_choices(self, units: Iterable[Unit]) -> Destinations:
        return {name: self._first[name] for unit in units for name in unit.members}

    def shortfall(self, chosen: Destinations) -> Shortfall | None:
        trial = replace(self._bare, homes=self._bare.homes | chosen)
        with self._allowance.trial() as budget:
            short = self._guard.shortfall(trial, budget)
        self._doubted |= bool(short and not short.proven)
        return short

    def find(self, units: Sequence[Unit], beside: Destinations) -> Destinations | None:
        """Hosts for these units that pass the guard, with those of `beside`, which stay."""
        for name, host in beside.items():
            self._layout.put(name, self._layout.model.index[host])
        found = None if self.shortfall(beside) else self._extend(units, beside)
        for name in beside:
            self._layout.lift(name)
        return found

    def _extend(self, units: Sequence[Unit], chosen: Destinations) -> Destinations | None:
        if not units:
            return chosen
        layout, unit = self._layout, units[0]
        for host in self._candidates(unit):
            more = chosen | dict.fromkeys(unit.members, layout.model.hosts[host])
            if not self.may_go_on:
                break
            if self.shortfall(more):
                continue
            for name in unit.members:
                layout.put(name, host)
            found = self._extend(units[1:], more)
            for name in unit.members:
                layout.lift(name)
            if found is not None:
                return found
        return None

    def _candidates(self, unit: Unit) -> list[int]:
        layout = self._layout
        origins = layout.model.mask(self._origins.get(name, "") for name in unit.members)
        roomy = mask_of(h for h in bits(layout.options(unit)) if layout.fits(unit.need, h))
        tiers = preferences.tiers(preferences.gains(layout, unit), roomy & ~origins)
        return [host for tier in tiers for host in sorted(bits(tier), key=layout.load)]


def steered(situation: PlannerInput, chosen: Destinations) -> PlannerInput:
    """A situation in which the planner has no choice but these destinations."""
    refused = dict.fromkeys(situation.spec.hosts, "it would break the reserve")
    barred = {name: {h: why for h, why in refused.items() if h != chosen[name]} for name in chosen}
    return replace(situation, barred=situation.barred | barred)
