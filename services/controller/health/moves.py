"""Plans the way off a host that alone has lost a storage or its uplinks. Nothing here acts."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from reberth.events.steps import Proposal, Step, Unplaced
from reberth.services.planner import moves
from reberth.services.planner.effort import FULL
from reberth.services.planner.place import place
from reberth.services.planner.situation import PlannerInput

Bars = Mapping[str, Mapping[str, str]]  # By resource: where it may not go, and why.


def live_migrations(situation: PlannerInput, host: str) -> Proposal:
    specs = situation.spec.resources
    fixed = {
        name: "cannot live-migrate"
        for name, home in situation.homes.items()
        if home == host and specs[name].mobility != "live"
    }
    return moves.drain(replace(situation, pinned=fixed | situation.pinned), [host], FULL)


def restarts(situation: PlannerInput, host: str, names: Collection[str], bars: Bars) -> Proposal:
    """Stop only those that can start elsewhere."""
    closed = {host: replace(situation.hosts[host], closed="has lost a storage")}
    barred = {name: {**bars[name], **situation.barred.get(name, {})} for name in names}
    situation = replace(situation, hosts=situation.hosts | closed, barred=situation.barred | barred)
    leaving, staying = set(names), list[Unplaced]()
    while True:  # What stays may be in the way of the rest, by a rule.
        homes = {name: at for name, at in situation.homes.items() if name not in leaving}
        found = place(replace(situation, homes=homes), sorted(leaving), FULL)
        left = [each for each in found.unplaced if each.resource in leaving]
        if not left:
            return Proposal(_with_stops(found.steps, host), tuple(staying))
        staying += left
        leaving.difference_update(each.resource for each in left)


def _with_stops(steps: tuple[Step, ...], host: str) -> tuple[Step, ...]:
    """The migrations that make room, then the stops, then the starts."""
    making_room = [number for number, step in enumerate(steps) if step.op != "start"]
    starts = [number for number, step in enumerate(steps) if step.op == "start"]
    place_of = {old: new for new, old in enumerate(making_room)}
    first_stop, first_start = len(making_room), len(making_room) + len(starts)
    place_of |= {old: first_start + new for new, old in enumerate(starts)}

    def waits(old: int) -> tuple[int, ...]:
        return tuple(place_of[each] for each in steps[old].after)

    def stop(old: int) -> Step:
        room = tuple(each for each in waits(old) if each < first_stop)
        return Step("stop", steps[old].resource, source=host, after=room)

    return (
        *(replace(steps[old], after=waits(old)) for old in making_room),
        *map(stop, starts),
        *(
            replace(steps[old], after=(*waits(old), first_stop + new))
            for new, old in enumerate(starts)
        ),
    )
