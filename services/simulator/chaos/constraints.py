"""Check capacity, strict rules and leases without the planner, to share none of its mistakes."""

from collections.abc import Collection, Iterator

from reberth.events.spec import RuleSpec
from reberth.services.projector.state import State
from reberth.services.simulator.world.hosts import Guest


class Constraints:
    """The capacities, strict rules and leases that are in force at one moment."""

    def __init__(self, state: State) -> None:
        self.spec = state.spec
        self._leases = [(state.spec.leases[n], hosts) for n, hosts in state.active_leases().items()]
        self._rules = {
            name: rule
            for name, rule in state.spec.rules.items()
            if rule.strict and rule.enabled and f"rule-set-aside {name}" not in state.alerts
        }

    def set_aside(self, rule: str) -> None:
        self._rules.pop(rule, None)

    def rules(self, kind: str, resource: str) -> Iterator[tuple[str, RuleSpec]]:
        return (
            (n, r) for n, r in self._rules.items() if r.type == kind and resource in r.resources
        )

    def partners(self, kind: str, resource: str) -> list[str]:
        rules = self.rules(kind, resource)
        return [other for _, rule in rules for other in rule.resources if other != resource]

    def objection(self, resource: str, host: str, neighbours: Collection[Guest]) -> str | None:
        """Why the resource may not join these others on the host, `together` aside."""
        names = [each.name for each in neighbours]
        used = self.spec.resources[resource].memory + sum(each.spec.memory for each in neighbours)
        if used > (self.spec.hosts[host].memory or used):
            return f"it overfills {host} beside {', '.join(names)}"
        for name, rule in self.rules("location", resource):
            if host not in rule.options["hosts"]:
                return f"rule {name} keeps it off {host}"
        for other in self.partners("apart", resource):
            if other in names:
                return f"a rule keeps it apart from {other}"
        return self._lease_objection(resource, host)

    def _lease_objection(self, resource: str, host: str) -> str | None:
        tenant = self.spec.resources[resource].tenant
        own = [(lease, hosts) for lease, hosts in self._leases if tenant in lease.tenants]
        if any(host in hosts for _, hosts in own):
            return None
        if any(host in hosts for _, hosts in self._leases):
            return f"{host} is leased to another tenant"
        return "a lease confines it elsewhere" if any(lease.confine for lease, _ in own) else None
