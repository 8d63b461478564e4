"""What each driver can do. The controller and the projector know drivers by this alone."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Driver = Literal["libvirt", "ocf", "process"]


class Capabilities(NamedTuple):
    # A hypervisor: it lists its domains, whoever started them, and a worker can ask it for that
    # list when the agent is silent. People start and move its guests by hand.
    lists_guests: bool = False
    # It finds a resource that the agent did not start only when it is asked about that one.
    needs_probe: bool = False
    migrates_live: bool = False  # Unless the resource says otherwise.
    acts_on_arrival: bool = False  # The destination runs the second half of a migration.
    # Its monitor can say "not running" while a failed stop has left something behind.
    stop_can_leave_remains: bool = False


DRIVERS: dict[Driver, Capabilities] = {
    "libvirt": Capabilities(lists_guests=True, migrates_live=True),
    "ocf": Capabilities(needs_probe=True, acts_on_arrival=True, stop_can_leave_remains=True),
    "process": Capabilities(),
}


def hypervisor_among(drivers: Iterable[str]) -> Driver | None:
    return next((name for name in DRIVERS if DRIVERS[name].lists_guests and name in drivers), None)
