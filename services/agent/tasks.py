"""What the agent's core asks of the world, and the answers that it expects."""

from typing import Literal

from msgspec import Struct

from reberth.events.definitions import Definition, Launch, Protection, Summary
from reberth.events.orders import (
    CutShort,
    Define,
    DisableAutostart,
    EnableAutostart,
    Inspection,
    Undefine,
)
from reberth.events.reports import Cause, Domain, MigrationFault, Presence, Result, Severity
from reberth.events.spec import ResourceSpec, StorageSpec
from reberth.services.agent.ledger import Ledger
from reberth.services.agent.slots.operations import SlotOutcome, SlotTask

# `probe` only looks. `monitor` also runs the health command. `watch` first waits out any migration.
WorkOp = Literal["start", "stop", "migrate", "watch", "probe", "monitor"]


class Work(Struct, frozen=True, gc=False):
    """One driver operation on one resource. Answered by a `Finding`."""

    serial: int
    op: WorkOp
    resource: str
    spec: ResourceSpec
    ran: bool = False  # Seen running since it was last stopped, or found absent.
    peer: str | None = None
    uri: str | None = None
    unsafe: bool = False
    launch: Launch = Launch()
    address: str | None = None
    bandwidth: int = 0
    discard: bool = False


class Silence(Struct, frozen=True, gc=False):
    """A guest's qemu-ga has answered before, and has no reason not to now."""

    requests: int  # That its disks have served so far.
    # The RBD pool of each disk that the host cannot read for itself, or "" for another kind.
    unread: frozenset[str] = frozenset()


class Finding(Struct, frozen=True, gc=False):
    """How the resource is now. `result` is `failed` only if a start, stop or migration was."""

    state: Presence
    result: Result = "ok"
    message: str = ""
    severity: Severity = "soft"
    cause: Cause | None = None
    paused: bool = False
    unhealthy: bool = False  # It runs, and only its `health` command failed.
    no_secret: bool = False  # `unreachable`, but for this resource alone.
    fault: MigrationFault | None = None
    silence: Silence | None = None
    excused: bool = False  # A monitor that says nothing, as the host is in trouble.


RUNNING = Finding("running")
STOPPED = Finding("stopped")
VANISHED = Finding("stopped", cause="vanished")


def unreachable(why: str) -> Finding:
    return Finding("unknown", "unreachable", why)


class Look(Struct, frozen=True):
    """See whether a driver answers, and list libvirt's domains. Answered by a `DriverListing`."""

    serial: int
    driver: str
    expected: tuple[str, ...] = ()  # Domains believed to be here: say why any is gone.
    protection: Protection = Protection()
    storage: dict[str, StorageSpec] = {}  # Say which of these each guest's disks are on.


class Reading(Struct, frozen=True):
    """One domain's definition, as it was last read."""

    summary: Summary
    definition: Definition


class DriverListing(Struct, frozen=True):
    """All mappings but `definitions` are by domain name."""

    blind: str | None = None
    domains: dict[str, Domain] = {}  # Every active one.
    findings: dict[str, Finding] = {}  # Those not simply running, and the expected that are gone.
    hazards: dict[str, tuple[str, ...]] = {}
    definitions: dict[str, Reading] = {}  # Of every domain, by UUID.
    no_gate: str = ""


class ListProcesses(Struct, frozen=True):
    """Look for guests without libvirt. Answered by a `ProcessListing`."""

    serial: int


class ProcessListing(Struct, frozen=True):
    guests: dict[str, str] | None = None  # Names by UUID. None: it cannot tell.


class CloseGate(Struct, frozen=True):
    """After a failed `Save`, withdraw all other permits. Answered by None, or by why not."""

    write: int  # Which write of the ledger failed.
    ledger: Ledger  # What of it is written in place, and so needs no room, is stored too.


class Save(Struct, frozen=True):
    """Make the ledger durable. Answered by None, or by why that failed."""

    ledger: Ledger


class Feed(Struct, frozen=True):
    """Feed the watchdog at once, arming it if need be. Answered by `Armed`, or by why not."""

    timeout: float


class Disarm(Struct, frozen=True):
    """Stop the watchdog at once. Answered by None."""


class NoteCover(Struct, frozen=True):
    """Leave word for the next agent of how long it may feed. Answered by None."""

    until: float


class Armed(Struct, frozen=True):
    timeout: float  # The device's real one.
    nowayout: bool = False


class Freeze(Struct, frozen=True):
    """Freeze every guest, cut its path to storage and check both. Answered by None, or why not."""

    guests: dict[str, ResourceSpec]
    storage: tuple[StorageSpec, ...]


class Thaw(Struct, frozen=True):
    """Undo `Freeze`. Answered by None, or by why not."""


class Inspect(Struct, frozen=True):
    """Answered by an `InspectionResult`."""

    question: Inspection


class InspectionResult(Struct, frozen=True):
    domains: dict[str, str] = {}
    local: dict[str, tuple[str, ...]] = {}
    lacks: dict[str, tuple[str, ...]] = {}
    unshared_state: dict[str, str] = {}
    error: str | None = None
    shut_off: tuple[str, ...] = ()
    datastores: dict[str, tuple[str, ...]] = {}


Chore = DisableAutostart | EnableAutostart | Define | Undefine | CutShort  # Answered by None.
SelfFencing = Feed | Disarm | NoteCover | Freeze | Thaw
Task = Work | Look | ListProcesses | Save | CloseGate | Inspect | Chore | SelfFencing | SlotTask
Outcome = (
    Finding | DriverListing | ProcessListing | InspectionResult | Armed | SlotOutcome | str | None
)
