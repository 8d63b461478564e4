"""The planner's input: a copy of the pool's state, which another thread may safely read."""

from collections.abc import Mapping

from msgspec import Struct

from reberth.events.load import HostLoad
from reberth.events.spec import Mobility, PoolSpec, ResourceSpec
from reberth.services.domains.description import passed_through


class HostCondition(Struct, frozen=True, gc=False):
    """What is known of a host now, beyond its declaration."""

    up: bool = True  # False: no destination, not counted on, and nothing can be moved off it.
    closed: str | None = None  # Why it takes no new work, such as "is cordoned".
    maintenance: bool = False  # Closed, and out of service as well.
    memory: int | None = None  # As its agent reports; the spec's figure wins.
    cpus: int | None = None
    unmanaged_memory: int = 0
    unmanaged_cpus: int = 0
    drivers: frozenset[str] | None = None  # Those that work now. None: all of them.


class PlannerInput(Struct, frozen=True):
    """The declared pool, the condition of its hosts, and where its resources are."""

    spec: PoolSpec
    hosts: dict[str, HostCondition]
    # The host that holds each resource. A resource that is in neither mapping uses no room.
    homes: dict[str, str] = {}
    # Where a start or a move, planned or under way, takes it. It counts at both ends until then.
    arrivals: dict[str, str] = {}
    # Resources that may not be moved now, and why, such as "is blocked".
    pinned: dict[str, str] = {}
    # Resources that use room but need no reserve: ignored, or being stopped on purpose.
    unprotected: frozenset[str] = frozenset()
    # Hosts that a resource may not go to, and why, such as "banned after start failure 1".
    barred: dict[str, dict[str, str]] = {}
    # The leases in force, each with its hosts in the order of their reservations.
    leases: dict[str, tuple[str, ...]] = {}
    # Resources that would move live by their driver but cannot, and why.
    not_live: dict[str, str] = {}
    # Resources that are being stopped for a recovery, whose `arrivals` count on their room.
    giving_way: frozenset[str] = frozenset()
    # By host. It steers a choice among hosts, and never decides whether something fits.
    load: Mapping[str, HostLoad] = {}

    def staying(self) -> dict[str, str]:
        """The `homes` of all but those that are giving way."""
        if not self.giving_way:
            return self.homes
        return {name: host for name, host in self.homes.items() if name not in self.giving_way}

    def mobility(self, resource: str) -> Mobility:
        declared = self.spec.resources[resource].mobility
        return "never" if declared == "live" and resource in self.not_live else declared


def why_not_live(spec: ResourceSpec) -> str | None:
    """What its XML says against a live migration. A written `migrate` overrules that."""
    if spec.migrate:
        return None
    kind = spec.stored_xml.passed_through if spec.stored_xml else passed_through(spec.xml)
    return kind and f"it has a passed-through {kind} device"
