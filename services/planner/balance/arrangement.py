"""A growing list of live migrations, in which each resource moves at most once."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from reberth.events.load import Advice, Cause
from reberth.services.planner import preferences
from reberth.services.planner.balance.usage import Usage
from reberth.services.planner.layout import Layout, Unit
from reberth.services.planner.masks import bits
from reberth.services.planner.reserve.allowance import Allowance
from reberth.services.planner.reserve.guard import Guard
from reberth.services.planner.situation import PlannerInput

COOL_DOWN = 1800.0  # After a guest's migration, for any that the pool chooses by itself.
STEPS = 1_000_000

Move = tuple[Unit, int]


class Arrangement:
    def __init__(
        self, situation: PlannerInput, moves: Iterable[Move] = (), resting: Collection[str] = ()
    ) -> None:
        self.situation = situation
        self.layout = Layout(situation)
        self.usage = Usage(self.layout)
        self.moves: list[Move] = []
        self.advice: list[Advice] = []
        self.guard: Guard | None = None  # If set, it is asked about each move.
        self._allowance = Allowance(situation, STEPS)
        self._staying = {*resting, *situation.pinned, *situation.arrivals}
        for move in moves:
            self._make(move)

    def outcome(self, *more: Move) -> PlannerInput:
        hosts = self.layout.model.hosts
        ends = {name: hosts[host] for unit, host in (*self.moves, *more) for name in unit.members}
        return replace(self.situation, homes=self.situation.homes | ends)

    def home(self, unit: Unit) -> int:
        return self.layout.host[unit.members[0]]

    def movable(self, host: int) -> list[Unit]:
        layout = self.layout

        def may_move(name: str) -> bool:
            live = self.situation.mobility(name) == "live"
            return live and name not in self._staying and name not in layout.model.unsure

        return [
            unit
            for unit in layout.units(sorted(layout.residents[host]))
            if all(map(may_move, unit.members)) and layout.anchor(unit) == layout.model.everywhere
        ]

    def is_rested(self, unit: Unit) -> bool:
        return all(
            not guest.new and (guest.migrated is None or guest.migrated >= COOL_DOWN)
            for guest in self.usage.guests(unit)
        )

    def targets(self, unit: Unit) -> list[int]:
        """A resource with `failback` would only come back from a host that it prefers less."""
        layout, here, host_scores = self.layout, self.home(unit), unit.traits.host_scores
        hosts = [h for h in bits(layout.options(unit) & ~(1 << here)) if layout.fits(unit.need, h)]
        if any(layout.spec.resources[name].failback for name in unit.members):
            return [
                h
                for h in hosts
                if preferences.worth(host_scores, h) >= preferences.worth(host_scores, here)
            ]
        return hosts

    def suits(self, unit: Unit, host: int) -> bool:
        """It may go there, and meets its soft rules no worse."""
        layout = self.layout
        if not (layout.options(unit) >> host & 1 and layout.fits(unit.need, host)):
            return False
        here = preferences.score(layout, unit, self.home(unit))
        return preferences.score(layout, unit, host) >= here

    def make_first_safe(self, moves: Iterator[Move], cause: Cause | None = None) -> bool:
        for move in moves:
            if self._is_safe(move):
                if cause:
                    self.advice.append(self._explained(move, cause))
                self._make(move)
                return True
        return False

    def _is_safe(self, move: Move) -> bool:
        if self.guard is None:
            return True
        if not self._allowance.share_left:
            return False
        with self._allowance.trial() as budget:
            return self.guard.shortfall(self.outcome(move), budget) is None

    def _explained(self, move: Move, cause: Cause) -> Advice:
        (unit, to), usage, names = move, self.usage, self.layout.model.hosts
        source = self.home(unit)
        own = round(usage.demand_of(unit), 2), usage.memory_of(unit)
        ends = usage.figures(source), usage.figures(to)
        return Advice(unit.members, names[source], names[to], cause, *own, *ends)

    def _make(self, move: Move) -> None:
        unit, host = move
        self.usage.shift(unit, host)
        for name in unit.members:
            self.layout.lift(name)
            self.layout.put(name, host)
        self._staying.update(unit.members)
        self.moves.append(move)
