"""Describe what a plan must achieve. Recovery, drain, repair and migrate differ only in this."""

from collections.abc import Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from reberth.events.spec import Rank
from reberth.services.planner.hosts import why_closed
from reberth.services.planner.layout import Layout


class Task(Struct, frozen=True, dict=True):
    """The resources to start or move, called goals, and what may be done to place them."""

    layout: Layout  # The pool before the plan. It is never changed.
    goals: Mapping[str, int]  # The hosts that each resource should end on, by a start or a move.
    repairing: bool = False  # A goal also needs its together and apart rules to hold.
    make_room: bool = False
    allow_restart: bool = False
    prefer: Mapping[str, str] = {}
    persistent: bool = False  # Worth a longer search, as a start in the wrong place is final.

    def rank(self, resource: str) -> Rank:
        return self.layout.spec.resources[resource].rank

    @cached_property
    def ranks(self) -> list[Rank]:
        return sorted(set(map(self.rank, self.goals)))

    def awaits(self, resource: str) -> list[str]:
        """What must be started before this resource can be."""
        placed = self.layout.host
        after = () if resource in placed else self.layout.spec.resources[resource].after
        return [name for name in after if name not in placed]

    @cached_property
    def turn(self) -> dict[str, tuple[Rank, int]]:
        """Goals go by rank, except that whatever one waits for goes just before it."""
        rank = {name: self.rank(name) for name in self.goals}
        depth = dict.fromkeys(self.goals, 0)
        needs = {
            name: [other for other in after if other in self.goals]
            for name in self.goals
            if (after := self.layout.spec.resources[name].after)
        }
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError:  # The reader refuses these. Their members never find their turn.
            order = []
        for name in order:
            depth[name] = max((depth[other] + 1 for other in needs.get(name, ())), default=0)
        for name in reversed(order):
            for other in needs.get(name, ()):
                rank[other] = min(rank[other], rank[name])
        return {name: (rank[name], depth[name]) for name in self.goals}

    def why_stuck(self, resource: str) -> str | None:
        """Why a resource cannot leave its host, as the rest of a sentence about it."""
        layout = self.layout
        if resource not in layout.host:
            return None
        host = layout.host[resource]
        if resource in layout.situation.pinned:
            return layout.situation.pinned[resource]
        if resource in layout.situation.arrivals:
            return f"is still on its way to {layout.model.hosts[host]}"
        if not layout.up >> host & 1:
            return f"is on {layout.model.hosts[host]}, which {why_closed(layout.conditions[host])}"
        if self.needs_allow_restart(resource):
            why = layout.situation.not_live.get(resource)
            remedy = '--allow-restart or migrate = "restart" moves it by a restart'
            return f"cannot live-migrate{f', as {why}' if why else ''}; {remedy}"
        return None

    def needs_allow_restart(self, resource: str) -> bool:
        return self.layout.situation.mobility(resource) == "never" and not self.allow_restart

    def may_move(self, resource: str) -> bool:
        """Bystanders only ever live-migrate, and only where all their rules are known."""
        if resource not in self.goals:
            live = self.layout.situation.mobility(resource) == "live"
            if not (self.make_room and live) or resource in self.layout.model.unsure:
                return False
        return not self.why_stuck(resource)

    def frees_nothing(self, resource: str) -> bool:
        """Whether nobody else could gain from this resource leaving its host."""
        layout = self.layout
        if resource not in layout.host:
            return True
        shared_domain = any(separation.by for separation in layout.model.traits[resource].apart)
        return not (self.repairing or shared_domain or layout.open >> layout.host[resource] & 1)

    def is_met(self, layout: Layout, resource: str) -> bool:
        host = layout.host.get(resource)
        if host is None or not self.goals[resource] >> host & 1:
            return False
        if not self.repairing:
            return True
        unit = layout.unit([resource])
        return all(layout.host.get(mate, host) == host for mate in unit.traits.group) and not any(
            separation.domains[host] >> layout.host[partner] & 1
            for separation in unit.traits.apart
            for partner, _ in layout.partners(unit, separation)
        )
