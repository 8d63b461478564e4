"""What an agent appends to its host's inbox. The inbox's key, not the report, names the host.

Reports state how things are, so a lost one costs nothing: every change raises `revision`, each
heartbeat repeats it, and the controller asks for the whole inventory when it finds a gap.
"""

from typing import Literal

from msgspec import Struct

from reberth.events.definitions import Definition, Summary
from reberth.events.health import HealthReport
from reberth.events.load import HostLoad
from reberth.events.orders import OrderOp
from reberth.events.slots import SlotFault, SlotReading, WatchdogTerms

# `failed`: unwell, and may still hold its disks. `incoming`: the paused end of a migration.
# `unknown`: the driver cannot be reached. Only `stopped` says that it is not here.
Presence = Literal["running", "stopped", "failed", "incoming", "unknown"]
# Why it stopped unordered. After `crashed` monitors go on failing; after the others they end.
Cause = Literal["crashed", "guest-shutdown", "migrated", "vanished", "quarantined"]
ENDED_HERE: tuple[Cause, ...] = ("crashed", "guest-shutdown")  # So it was not handed over.
# `hard`: this host cannot run it. `fatal`: no host can. `unsafe`: a start could lose data.
Severity = Literal["soft", "hard", "fatal", "unsafe"]
# `unreachable` (the driver) and `interrupted` (the agent) are no failures of the resource.
Result = Literal["ok", "failed", "unreachable", "interrupted"]
# Why a migration failed, where that is no fault of its destination. `busy`: a backup or a block
# job has the guest. `source`: its hypervisor will not let it go.
MigrationFault = Literal["busy", "source", "not-converging", "called-off", "guest-ended"]


class Seen(Struct, frozen=True, omit_defaults=True, gc=False):
    """One resource as its agent knows it. `op` and `result` belong to order `generation`."""

    state: Presence
    generation: int = 0  # The latest accepted in this boot; 0 if only a probe found it.
    op: OrderOp | None = None
    result: Result | None = None  # None while the order runs.
    peer: str | None = None  # The order's.
    failures: int = 0  # Failed monitors since that order.
    severity: Severity = "soft"
    message: str = ""  # Of the failed order, or else of the latest failed monitor.
    cause: Cause | None = None
    paused: bool = False  # By a disk error. It keeps its memory, so it counts as running.
    startable: bool = False  # It is stopped, and the start gate would let it through.
    awaiting_health: bool = False  # It is in its start period, and `health` has yet to pass.
    fault: MigrationFault | None = None  # Of the failed order.


class Domain(Struct, frozen=True, omit_defaults=True, gc=False):
    """An active libvirt domain that the agent has no record of."""

    memory: int
    cpus: int
    incoming: bool = False
    uuid: str = ""
    disk: str = ""  # Its first writable one.


class Machine(Struct, frozen=True, omit_defaults=True):
    memory: int | None = None
    cpus: int | None = None
    drivers: tuple[str, ...] = ()
    blind: dict[str, str] = {}  # Drivers that cannot be reached, and why.
    hazards: dict[str, tuple[str, ...]] = {}  # Domain to `autostart` and `managed-save`.
    watchdog: float | None = None  # The device's real timeout, while it is armed.
    version: str = ""
    no_gate: str = ""  # Why the start gate is not in force.
    still_seen: tuple[str, ...] = ()  # Of the `blind`: it cannot act, but can tell what is there.
    unreadable_secrets: dict[str, str] = {}  # The resources that it leaves alone for that, and why.
    nowayout: bool = False  # Its watchdog cannot be disarmed.
    terms: tuple[WatchdogTerms, ...] = ()  # All that it may act under: more than one until stored.
    quarantined: bool = False
    leaving: bool = False  # The agent is to stop, and waits for its watchdog to be released.
    unpacks: bool = False  # The agent reads `packed_xml`.

    @property
    def unseen(self) -> list[str]:
        """The drivers for which it cannot say what runs."""
        return [driver for driver in self.blind if driver not in self.still_seen]


class _Stamped(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    identity: str = ""  # Made with the state directory; tells apart two machines with one name.
    boot: int
    incarnation: int  # Rises when the agent restarts, and when Redis restarts or changes primary.
    seq: int  # Rises with each report of an incarnation.
    revision: int  # Rises by one with each `Inventory`, `Update` and `Redefined`.


class Heartbeat(_Stamped, frozen=True, kw_only=True, tag="heartbeat"):
    surveyed: str | None = None
    witnessed: int | None = None  # The latest `Witness` position since the agent started, or 0.
    progress: dict[str, float] = {}  # Migrations under way, from 0 to 1.
    ends_in: dict[str, float] = {}  # Seconds, for those of them that are seen to get there.
    in_time: tuple[str, ...] = ()  # Open orders, within a timeout that only the agent knows.
    remembered: int | None = None  # The latest `Remember` position that is on its disk, or 0.
    duties: tuple[int, int] | None = None  # The `stamp` of its latest `SlotDuties`.
    storage: dict[str, SlotFault | None] = {}  # How its last beat went on each. None: well.
    readings: tuple[SlotReading, ...] = ()
    health: HealthReport | None = None
    load: HostLoad | None = None  # Only when there is a new sample.


class Inventory(_Stamped, frozen=True, kw_only=True, tag="inventory"):
    """The first report of each incarnation. A resource in neither mapping is not here."""

    boot_id: str
    position: int  # The latest log position that the agent acted on.
    machine: Machine
    resources: dict[str, Seen] = {}
    others: dict[str, Domain] = {}
    definitions: dict[str, Summary] = {}  # Of every domain, by UUID.
    protection: str | None = None  # The digest of what its start gate knows, if it has one.


class Update(_Stamped, frozen=True, kw_only=True, tag="update"):
    """An order ended, a monitor failed, or the resource's state changed."""

    resource: str
    seen: Seen


class Redefined(_Stamped, frozen=True, kw_only=True, tag="redefined"):
    """A domain's definition changed, or with None went."""

    uuid: str
    summary: Summary | None


class Described(_Stamped, frozen=True, kw_only=True, tag="described"):
    """The answer to `Describe`."""

    uuid: str
    summary: Summary
    definition: Definition


class Inspected(_Stamped, frozen=True, kw_only=True, tag="inspected"):
    """Read from the inbox by whoever asked, who knows it by its `id`."""

    id: str
    domains: dict[str, str] = {}  # Domain to XML.
    shut_off: tuple[str, ...] = ()  # Of those.
    local: dict[str, tuple[str, ...]] = {}  # Domain to what ties it to this host.
    lacks: dict[
        str, tuple[str, ...]
    ] = {}  # By each need's key: what is missing, or the host's CPU.
    unshared_state: dict[str, str] = {}  # Domain to why a failover may lack NVRAM or TPM state.
    datastores: dict[str, tuple[str, ...]] = {}  # Shared mount point to the domains on it.
    beats: dict[str, tuple[int, int] | SlotFault] = {}  # The count in each host's slot.
    machine: Machine | None = None
    error: str | None = None


class Goodbye(_Stamped, frozen=True, kw_only=True, tag="goodbye"):
    """The agent is being stopped on purpose. Its resources run on."""


class ShuttingDown(_Stamped, frozen=True, kw_only=True, tag="shutting-down"):
    """The host itself is being shut down. Repeated while its agent waits for it to be emptied."""


Report = Heartbeat | Inventory | Update | Redefined | Described | Inspected | Goodbye | ShuttingDown
