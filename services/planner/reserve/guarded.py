"""Plan drains, migrations and starts, choosing destinations that keep the failover reserve."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.steps import Proposal, Refusal, Unplaced
from reberth.services.planner import moves
from reberth.services.planner.effort import FULL
from reberth.services.planner.hosts import condition_of
from reberth.services.planner.layout import Unit
from reberth.services.planner.model import model_of
from reberth.services.planner.outcome import situation_after
from reberth.services.planner.place import known_hosts, place
from reberth.services.planner.reserve.destination_search import (
    Destinations,
    DestinationSearch,
    steered,
)
from reberth.services.planner.reserve.guard import BREAKS, UNPROVEN, Guard
from reberth.services.planner.reserve.lease_hosts import Bookings, takeover
from reberth.services.planner.reserve.moves_under_way import moved_once, one_after_another
from reberth.services.planner.situation import PlannerInput


class Evacuation(NamedTuple):
    proposal: Proposal
    leases: dict[str, tuple[str, ...]]  # The `count` leases that get other hosts for it.


def drain(
    situation: PlannerInput,
    hosts: Collection[str],
    allow_restart: bool = False,
    force: bool = False,
) -> Proposal:
    booked = {n: situation.leases.get(n, each.hosts) for n, each in situation.spec.leases.items()}
    return evacuation(situation, hosts, booked, allow_restart, force).proposal


def evacuation(
    situation: PlannerInput,
    hosts: Collection[str],
    bookings: Bookings,
    allow_restart: bool = False,
    force: bool = False,
) -> Evacuation:
    guard = None if force else Guard(situation)
    closed = out_of_service(situation, known_hosts(situation, hosts))
    leases, clearing, _ = takeover(closed, hosts, bookings)
    if not leases:
        return Evacuation(_drain_with_reserve(guard, closed, hosts, allow_restart), {})
    replaced = replace(moved_once(closed, clearing), leases=closed.leases | leases)
    proposal = _drain_with_reserve(guard, replaced, hosts, allow_restart)
    plain = (
        _drain_with_reserve(guard, closed, hosts, allow_restart) if _falls_short(proposal) else None
    )
    if plain and not _falls_short(plain):  # The lease's other hosts will do.
        return Evacuation(plain, {})
    return Evacuation(replace(proposal, steps=one_after_another(clearing, proposal.steps)), leases)


def out_of_service(situation: PlannerInput, hosts: Collection[str]) -> PlannerInput:
    closed = {
        host: replace(condition_of(situation, host), closed="is being drained", maintenance=True)
        for host in hosts
    }
    return replace(situation, hosts=situation.hosts | closed)


def migrate(
    situation: PlannerInput,
    resource: str,
    host: str | None = None,
    allow_restart: bool = False,
    force: bool = False,
) -> Proposal:
    def plan(view: PlannerInput) -> Proposal:
        return moves.migrate(view, resource, host, FULL, allow_restart)

    group = model_of(situation.spec, situation.leases).groups.of(resource)
    guard = None if force else Guard(situation)
    return _ReserveSearch(guard, situation, plan).run(group if host is None else ())


def start(
    situation: PlannerInput,
    resources: Sequence[str],
    force: bool = False,
    prefer: Mapping[str, str] = {},
    before: PlannerInput | None = None,
) -> Proposal:
    """`before` is the pool as it was, when the starts are part of a larger change."""

    def plan(view: PlannerInput) -> Proposal:
        return place(view, resources, FULL, prefer) if resources else Proposal()

    guard = None if force else Guard(before or situation)
    return _ReserveSearch(guard, situation, plan).run(resources)


def repair(situation: PlannerInput, before: PlannerInput, force: bool = False) -> Proposal:
    """The moves that bring a changed pool into line, judged together with the change."""
    guard = None if force else Guard(before)
    return _ReserveSearch(guard, situation, lambda view: moves.repair(view, FULL)).run(
        situation.homes
    )


def _drain_with_reserve(
    guard: Guard | None, situation: PlannerInput, hosts: Collection[str], allow_restart: bool
) -> Proposal:
    def plan(view: PlannerInput) -> Proposal:
        return moves.drain(view, hosts, FULL, allow_restart)

    leavers = {name for name, home in situation.homes.items() if home in hosts}
    return _ReserveSearch(guard, situation, plan).run(leavers, in_part=True)


def _falls_short(proposal: Proposal) -> bool:
    return bool(proposal.refused or proposal.unplaced)


def _why_it_stays(search: DestinationSearch, chosen: Destinations, unit: Unit) -> Refusal:
    remedy = "stop it, add a host, lower tolerate, or use --force"
    if not search.may_go_on:
        why = "the budget ran out before a host was found where it leaves the reserve whole"
        return Refusal(UNPROVEN, f"{why}; drain with --partial to move the rest first, {remedy}")
    short = search.shortfall(chosen | search.first_choices([unit]))
    harm = f": {short.harm()}" if short and short.proven else ""
    return Refusal(BREAKS, f"moving it would use room that is kept for failover{harm}; {remedy}")


class _ReserveSearch(NamedTuple):
    """Makes a plan and, if the guard refuses it, plans again with other destinations."""

    guard: Guard | None
    situation: PlannerInput
    plan: Callable[[PlannerInput], Proposal]

    def run(self, movers: Collection[str], in_part: bool = False) -> Proposal:
        """With `in_part`, `best-effort` and `none` resources may stay for the reserve's sake."""
        first = self._judged(self.plan(self.situation))
        if not (self.guard and first.refused and first.refused.code in (BREAKS, UNPROVEN)):
            return first
        moving = sorted({step.resource for step in first.steps if step.to}.intersection(movers))
        if not moving:
            return first
        after = situation_after(self.situation, first.steps)
        search = DestinationSearch(self.guard, after, moving, self.situation.homes)
        reserved = [unit for unit in search.units if search.is_reserved(unit)]
        other = None
        if (chosen := search.find(search.units, {})) is not None:
            other = self._judged(self.plan(steered(self.situation, chosen)))
            other = other if len(other.unplaced) <= len(first.unplaced) else None
        elif in_part and len(reserved) < len(search.units):
            other = self._in_part(
                DestinationSearch(self.guard, after, moving, self.situation.homes)
            )
        if other and not other.refused:
            return replace(other, proven=other.proven and (bool(chosen) or search.exhaustive))
        return replace(first, proven=first.proven and search.exhaustive)

    def _in_part(self, search: DestinationSearch) -> Proposal | None:
        reserved = [unit for unit in search.units if search.is_reserved(unit)]
        usual = search.first_choices(reserved)
        chosen = search.find(reserved, {}) if search.shortfall(usual) else usual
        if chosen is None:
            return None
        staying: dict[str, Refusal] = {}
        for unit in search.units[len(reserved) :]:
            if search.may_go_on and (more := search.find([unit], chosen)) is not None:
                chosen = more
            else:
                staying |= dict.fromkeys(unit.members, _why_it_stays(search, chosen, unit))
        view = steered(self.situation, chosen)
        pinned = view.pinned | dict.fromkeys(staying, "stays for the reserve")
        proposal = self._judged(self.plan(replace(view, pinned=pinned)))
        unplaced = (
            Unplaced(each.resource, why.code, why.message)
            if (why := staying.get(each.resource))
            else each
            for each in proposal.unplaced
        )
        proven = proposal.proven and search.exhaustive
        return replace(proposal, unplaced=tuple(unplaced), proven=proven)

    def _judged(self, proposal: Proposal) -> Proposal:
        if self.guard is None or proposal.refused:
            return proposal
        after = situation_after(self.situation, proposal.steps)
        return replace(proposal, refused=self.guard.refusal(after))
