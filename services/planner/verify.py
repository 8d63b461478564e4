"""Check a plan against rules, leases and capacity before it runs.

This shares only the compiled rules with the search, so that it can catch the search's mistakes.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from reberth.events.steps import Refusal, Step
from reberth.events.support.text import listing
from reberth.services.planner.explain import shortage
from reberth.services.planner.hosts import capacity_of, condition_of, runs, unmanaged, why_closed
from reberth.services.planner.model import model_of
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.vectors import Vector, clamped, minus, plus, total


def verify(situation: PlannerInput, steps: Sequence[Step]) -> Refusal | None:
    """Why these steps cannot be run one after another, if they cannot."""
    pool = _Pool(situation, steps, situation.homes, situation.arrivals)
    for number, step in enumerate(steps):
        if any(not 0 <= earlier < number for earlier in step.after):
            return _refuse(step, "bad-plan", "it waits for a step that does not come before it")
        if refusal := pool.out_of_date(step) or pool.objection(step):
            return refusal
        pool.take(step)
    return next(filter(None, map(pool.split, steps)), None)


def recheck(
    situation: PlannerInput, steps: Sequence[Step], under_way: Mapping[str, str] | None = None
) -> dict[int, Refusal]:
    """Which of these ready steps, by their place in `steps`, may no longer be taken.

    `arrivals` also holds later steps that wait for room, so a step need not fit beside them all.
    It must fit now, beside the arrivals that are `under_way`, and once every move has ended.
    """
    own = {step.resource: step.to for step in steps if step.to}
    now = _Pool(situation, steps, situation.homes, {**(under_way or {}), **own})
    in_the_end = _Pool(situation, steps, situation.staying() | situation.arrivals | own, {})

    def objection(step: Step) -> Refusal | None:
        # If a mate can no longer follow, taking this step would only split their group.
        following = (
            replace(step, resource=mate)
            for mate in now.model.groups.of(step.resource)
            if step.source
            and situation.homes.get(mate) == step.source
            and mate not in (under_way or {})
            and in_the_end.homes.get(mate) == step.to
        )
        theirs = (why for why in map(in_the_end.objection, following) if why and why.code == "rule")
        return now.objection(step) or in_the_end.objection(step) or next(theirs, None)

    found = enumerate(map(objection, steps))
    return {number: refusal for number, refusal in found if refusal}


def _refuse(step: Step, code: str, why: str) -> Refusal:
    where = {"start": f" on {step.to}", "migrate": f" to {step.to}", "stop": ""}[step.op]
    return Refusal(code, f"{step.resource} cannot {step.op}{where}: {why}")


class _Pool:
    """The pool as steps change it. Only destinations are measured, so a step is cheap."""

    def __init__(
        self,
        situation: PlannerInput,
        steps: Iterable[Step],
        homes: dict[str, str],
        arrivals: Mapping[str, str],
    ) -> None:
        self.situation, self.arrivals = situation, arrivals
        self.model = model = model_of(situation.spec, situation.leases)
        self.homes = ChainMap({}, homes)  # A resource that has been stopped maps to "".
        self.free = {
            host: minus(
                capacity_of(situation, host, model.dimensions),
                unmanaged(condition_of(situation, host), model.zero),
            )
            for host in {step.to for step in steps if step.to and step.to in model.index}
        }
        held: dict[str, list[Vector]] = {host: [] for host in self.free}
        arriving = {name: to for name, to in arrivals.items() if to != homes.get(name)}
        for name, host in chain(homes.items(), arriving.items()):
            if host in held:
                held[host].append(model.need.get(name, model.zero))
        for host, needs in held.items():
            self.free[host] = minus(self.free[host], total(needs, model.zero))

    def _ends(self, resource: str) -> list[str]:
        ends = (self.homes.get(resource), self.arrivals.get(resource))
        return [host for host in ends if host and host in self.model.index]

    def take(self, step: Step) -> None:
        need = self.model.need[step.resource]
        if step.source in self.free:
            self.free[step.source] = plus(self.free[step.source], need)
        if step.to:
            self.free[step.to] = minus(self.free[step.to], need)
        self.homes[step.resource] = step.to or ""

    def out_of_date(self, step: Step) -> Refusal | None:
        name, situation = step.resource, self.situation
        if name not in self.model.need:
            return _refuse(step, "stale-plan", "it is no longer in the pool")
        if name in self.arrivals:
            return _refuse(step, "stale-plan", f"it is on its way to {self.arrivals[name]}")
        if (home := self.homes.get(name) or None) != step.source:
            return _refuse(step, "stale-plan", f"it is on {home}" if home else "it is not running")
        if step.op == "migrate" and name in situation.pinned:
            return _refuse(step, "not-migratable", f"it {situation.pinned[name]}")
        if step.room_for and name in situation.pinned:
            return _refuse(step, "stale-plan", f"it {situation.pinned[name]}")
        if step.source and not condition_of(situation, step.source).up:
            return _refuse(step, "host-unavailable", f"{step.source} is not up")
        return None

    def objection(self, step: Step) -> Refusal | None:
        if step.room_for:
            return self._needless_stop(step, step.room_for)
        if step.to is None:
            return None
        if step.to not in self.free or step.resource not in self.model.need:
            return _refuse(step, "stale-plan", "one of them is no longer in the pool")
        found = next(iter(self._objections(step.resource, step.to)), None)
        return _refuse(step, found[0], f"{step.to} {found[1]}") if found else None

    def _needless_stop(self, step: Step, recovered: str) -> Refusal | None:
        spec = self.situation.spec.resources.get(recovered)
        to_beat = self.model.preemptible.get(step.resource)
        if spec is None or to_beat is None or to_beat <= spec.rank:
            return _refuse(step, "not-preemptible", f"it does not give way to {recovered}")
        return None

    def _objections(self, name: str, to: str) -> Iterable[tuple[str, str]]:
        model, situation = self.model, self.situation
        host, traits, condition = (
            model.index[to],
            model.traits_of([name]),
            condition_of(situation, to),
        )
        if closed := why_closed(condition):
            yield "host-unavailable", closed
        if not runs(condition, driver := situation.spec.resources[name].driver):
            yield "no-driver", f"has no working {driver} driver"
        if to in situation.barred.get(name, ()):
            yield "banned", f"is ruled out for it: {situation.barred[name][to]}"
        present = [name, *(mate for mate in traits.group if mate != name and self._ends(mate))]
        for member in present:
            if leased := model.tenancy.objection(member, host):
                yield "lease", leased
        for limit in model.traits_of(present).limits:
            if not limit.hosts >> host & 1:
                yield "rule", f"is not allowed by rule {limit.rule}"
        for separation in traits.apart:
            for other in separation.resources:
                near = separation.domains[host] & model.mask(self._ends(other))
                if near and other != name and other not in traits.group:
                    yield "rule", f"is too near {other}, which rule {separation.rule} keeps apart"
        need, free = model.need[name], self.free[to]
        room = clamped(plus(free, need) if to in self._ends(name) else free)
        if lacks := shortage(model.dimensions, need, room):
            yield "no-capacity", lacks

    def split(self, step: Step) -> Refusal | None:
        """A together group may be split while it moves, but must not end more so than it began."""
        group, was = self.model.traits[step.resource].group, self.situation.homes
        before = {self.arrivals.get(name) or was.get(name, "") for name in group} - {""}
        ends = {
            name: end for name in group if (end := self.arrivals.get(name) or self.homes.get(name))
        }
        if step.to is None or len(set(ends.values())) <= max(1, len(before)):
            return None
        mate = next(name for name in ends if ends[name] != step.to)
        rules = listing(self.model.groups.between(step.resource, mate))
        return _refuse(step, "rule", f"rule {rules} keeps it with {mate}, on {ends[mate]}")
