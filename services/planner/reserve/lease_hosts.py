"""Plan the start of leases, and replace a leased host that is drained or lost."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.steps import Proposal, Refusal, Step
from reberth.services.planner import moves
from reberth.services.planner.breaches import breaches
from reberth.services.planner.effort import FULL
from reberth.services.planner.leases import choose_hosts, covers
from reberth.services.planner.model import model_of
from reberth.services.planner.reserve.moves_under_way import moved_once, one_after_another, settled
from reberth.services.planner.situation import PlannerInput

Bookings = Mapping[str, tuple[str, ...]]  # The hosts of every lease that has not ended.


class Takeover(NamedTuple):
    """The hosts that replace lost ones in `count` leases, and the moves that free them."""

    leases: dict[str, tuple[str, ...]]  # Those whose hosts change.
    steps: tuple[Step, ...]  # They clear the stand-ins of other tenants.
    refusals: dict[str, Refusal]


def choose(
    situation: PlannerInput, bookings: Bookings, name: str, keep: tuple[str | None, ...] = ()
) -> tuple[str, ...] | Refusal:
    """Hosts that no other lease has booked for any part of this one's time."""
    spec = situation.spec
    current = {other: spec.leases[other] for other in bookings}
    booked = {other: hosts for other, hosts in bookings.items() if hosts and other != name}
    if current.keys() != spec.leases.keys():
        spec = replace(spec, leases=current)
    view = replace(situation, spec=spec, leases=booked)
    return choose_hosts(view, name, situation.spec.leases[name], keep)


def honour(
    situation: PlannerInput, leases: Bookings, settling: Collection[str]
) -> tuple[Proposal, dict[str, Refusal]]:
    """The moves that put as many of these leases in force as can be, and why not the rest.

    A resource that is `settling`, such as one that is starting, must fit too, but moves later.
    """
    found = _start(situation, leases, settling)
    if isinstance(found, Proposal):
        return found, {}
    if len(leases) == 1:
        return Proposal(), dict.fromkeys(leases, found)
    proposal, refusals, honoured = Proposal(), {}, dict[str, tuple[str, ...]]()
    for name, hosts in leases.items():
        found = _start(situation, honoured | {name: hosts}, settling)
        if isinstance(found, Refusal):
            refusals[name] = found
        else:
            proposal, honoured[name] = found, hosts
    return proposal, refusals


def _start(
    situation: PlannerInput, leases: Bookings, settling: Collection[str]
) -> Proposal | Refusal:
    leased = replace(situation, leases={**situation.leases, **leases})
    aside = model_of(situation.spec, situation.leases).set_aside
    for rule, why in model_of(leased.spec, leased.leases).set_aside.items():
        if rule not in aside:
            return Refusal("lease", why)
    proposal = moves.repair(leased, FULL)
    at_rest = settled(leased, settling) if settling else leased
    hosts = {host for each in leases.values() for host in each}
    tenants = {tenant for name in leases for tenant in leased.spec.leases[name].tenants}
    for each in (moves.repair(at_rest, FULL) if settling else proposal).unplaced:
        home, tenant = at_rest.homes.get(each.resource), leased.spec.resources[each.resource].tenant
        if home in hosts or covers(tenants, tenant) or each.resource not in breaches(situation):
            return Refusal("lease", f"{each.resource} cannot leave {home}: {each.reason}")
    return proposal


def takeover(situation: PlannerInput, gone: Collection[str], bookings: Bookings) -> Takeover:
    """`gone` are closed in `situation`. Each stand-in takes the same reservation's number."""
    leases: dict[str, tuple[str, ...]] = {}
    steps: tuple[Step, ...] = ()
    refusals = {}
    for name, hosts in sorted(situation.leases.items()):
        for old in hosts if situation.spec.leases[name].count else ():
            if old not in gone:
                continue
            keep = tuple(None if host == old else host for host in situation.leases[name])
            chosen = choose(situation, {**bookings, **leases}, name, keep)
            if isinstance(chosen, Refusal):
                refusals[name] = chosen
                continue
            replaced = replace(situation, leases=situation.leases | {name: chosen})
            clearing = _clearing(replaced, name, chosen[keep.index(None)])
            if isinstance(clearing, Refusal):
                refusals[name] = clearing
                continue
            leases[name], steps = chosen, one_after_another(steps, clearing)
            situation = moved_once(replaced, clearing)
    return Takeover(leases, steps, refusals)


def _clearing(situation: PlannerInput, lease: str, host: str) -> tuple[Step, ...] | Refusal:
    spec = situation.spec
    tenants = spec.leases[lease].tenants
    own = {
        name: "belongs there"
        for name, home in (situation.homes | situation.arrivals).items()
        if home == host and covers(tenants, spec.resources[name].tenant)
    }
    proposal = moves.drain(replace(situation, pinned=situation.pinned | own), [host], FULL)
    if stuck := next((each for each in proposal.unplaced if each.resource not in own), None):
        return Refusal("lease", f"{stuck.resource} cannot leave {host}: {stuck.reason}")
    return proposal.steps
