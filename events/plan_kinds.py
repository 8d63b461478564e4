"""The kinds of plan, and how each is treated."""

from typing import Literal, NamedTuple

PlanKind = Literal[
    "recovery",
    "start",
    "restart",
    "stop",
    "migrate",
    "drain",
    "standby",
    "escalation",
    "undrain",
    "repair",
    "lease",
    "rebalance",
    "balance",
    "shutdown",
    "startup",
    "storage",
    "uplink",
]


class Traits(NamedTuple):
    optional: bool = True  # Nothing is down for want of it, so a recovery may take its room.
    stops_for_good: bool = False  # In any other plan a stop is the first half of a move.
    empties_hosts: bool = False  # It is extended until they are empty, and `undrain` undoes it.
    cancellable: bool = False  # Any other would be made again at once.
    waits_for_jobs: bool = True  # For a backup that has the guest, however long it takes.


PLAN_KINDS: dict[PlanKind, Traits] = {
    "recovery": Traits(optional=False),
    "start": Traits(optional=False),
    "restart": Traits(optional=False, stops_for_good=True),
    "stop": Traits(optional=False, stops_for_good=True),
    "migrate": Traits(cancellable=True),
    "drain": Traits(empties_hosts=True, cancellable=True),
    "standby": Traits(empties_hosts=True),
    "escalation": Traits(empties_hosts=True),
    "undrain": Traits(cancellable=True),
    "repair": Traits(),
    "lease": Traits(),
    "rebalance": Traits(cancellable=True),
    "balance": Traits(cancellable=True, waits_for_jobs=False),
    "shutdown": Traits(optional=False),
    "startup": Traits(optional=False),
    "storage": Traits(optional=False),
    "uplink": Traits(),
}
