"""What an agent reads from its host's order stream."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from reberth.events.definitions import GuestSnapshot, Launch
from reberth.events.errors import BadInput
from reberth.events.health import HealthDuties
from reberth.events.slots import Assignment, Watch, WatchdogTerms
from reberth.events.spec import ResourceSpec
from reberth.events.stored_xml import unpack

# Stands in `spec.xml`, so that an order whose `packed_xml` an old worker dropped is refused.
PACKED = "<packed/>"

OrderOp = Literal["start", "stop", "migrate", "watch", "forget"]


class _ToAgent(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    pass


class Order(_ToAgent, frozen=True, kw_only=True, tag="order"):
    """One operation on one resource, for one boot and incarnation of one host.

    `watch` changes nothing: once no earlier operation or migration job is running, it says
    whether the resource is here, and monitors it if so. `forget` leaves it running, unmanaged.
    """

    op: OrderOp
    resource: str
    host: str
    identity: str = ""  # Two machines that claim one name may have the same boot numbers.
    boot: int
    incarnation: int
    generation: int
    position: int  # Of the event that recorded the intent.
    spec: ResourceSpec
    packed_xml: bytes = b""  # In place of `spec.xml`.
    # For `migrate` the destination. For a `watch` the other end, if it may have run here unseen.
    peer: str | None = None
    uri: str | None = None  # The destination's libvirt.
    unsafe: bool = False
    address: str | None = None  # The destination's, on the migration network.
    bandwidth: int = 0  # MiB/s; 0 for no limit.
    launch: Launch = Launch()  # For `start`.
    discard: bool = False  # For `stop`: end the guest at once, and drop its queued writes.


class Survey(_ToAgent, frozen=True, kw_only=True, tag="survey"):
    """Look afresh, report what changed, then echo `nonce` in this and every later heartbeat."""

    nonce: str | None = None  # None: the heartbeats keep their echo.
    heartbeat: float | None = None  # The pool's interval.
    full: bool = False  # Send the whole inventory even if nothing changed.
    probe: dict[str, ResourceSpec] = {}  # Resources that only a probe can find.
    close_gate: tuple[str, ...] = ()  # Resources that may no longer be started here by hand.


class Witness(_ToAgent, frozen=True, kw_only=True, tag="witness"):
    """Repeat this position of the log in every heartbeat, until a later one comes."""

    boot: int
    incarnation: int
    position: int


class Renewal(_ToAgent, frozen=True, kw_only=True, tag="renewal"):
    """Feed the watchdog for `seconds` from the moment heartbeat `seq` was sent."""

    boot: int
    incarnation: int
    seq: int
    seconds: float
    device: str
    timeout: float | None = None  # To set on the device.
    terms: WatchdogTerms | None = None  # None: as before.
    resume: bool = False  # It has not been counted as off, so its quarantine may end.


class Reset(_ToAgent, frozen=True, kw_only=True, tag="reset"):
    """This boot is counted as off, or is about to be: let the watchdog end it."""

    identity: str
    boot: int


class Remember(_ToAgent, frozen=True, kw_only=True, tag="remember"):
    """Keep this position of the log on disk, through reboots, and repeat it in every heartbeat."""

    boot: int
    incarnation: int
    position: int


class SlotDuties(_ToAgent, frozen=True, kw_only=True, tag="slot-duties"):
    """All that the host is to do on shared storage, in place of whatever it was told before."""

    boot: int
    incarnation: int
    stamp: tuple[int, int]  # Orders them: a position of the log, and the leader's own count.
    assignment: Assignment
    nonce: str = ""  # To write with each beat.
    format: tuple[str, ...] = ()  # Storage to format, if it is blank.
    watches: tuple[Watch, ...] = ()
    unproven: tuple[str, ...] = ()  # Nothing rests on its slot there, so the medium may be new.


class CheckHealth(_ToAgent, frozen=True, kw_only=True, tag="check-health"):
    """Go by these duties, and repeat them in every heartbeat."""

    boot: int
    incarnation: int
    duties: HealthDuties


NeedKind = Literal[
    "disk",  # Its path.
    "file",  # Its path.
    "volume",  # Its storage pool, then its name.
    "secret",  # Its UUID, or its usage as `virsh secret-list` shows it.
    "network",
    "bridge",
    "interface",
    "device",  # What to call it, then a path that exists while it does.
    "usb",  # Vendor and product.
    "machine",  # Domain type, architecture and machine type.
    "cpu",  # Those three, then the <cpu> element.
    "host-cpu",  # Domain type and architecture. Answered with the host's model and features.
    # "disk" and a glob, "volume" and a storage pool, or "secret" and "". Answered with the names
    # there that the host is sure to have.
    "listing",
    "digest",  # The same, answered with the listing's digest.
]


class Need(Struct, frozen=True, array_like=True):
    """Something that a domain needs of its host."""

    kind: NeedKind
    names: tuple[str, ...]


def digest_of_listing(names: Iterable[str]) -> str:
    return sha256("\0".join(sorted(names)).encode()).hexdigest()


class Inspection(_ToAgent, frozen=True, kw_only=True, tag="inspection"):
    """A read-only question for `adopt`, `protect` and `doctor`, answered by `Inspected`."""

    id: str
    describe: bool = False  # Send the XML of every running domain.
    shut_off: bool = False  # And of those that are shut off.
    only: tuple[str, ...] | None = None  # Of these domains alone.
    # Each is answered in `Inspected.lacks` under its key, with nothing if the host has it.
    needs: dict[str, Need] = {}
    guest_state: str | None = None  # The pool's setting.
    storage: str | None = None  # Instead, read the host's own slot there, and `slots`.
    slots: tuple[Watch, ...] = ()


class DisableAutostart(_ToAgent, frozen=True, kw_only=True, tag="disable-autostart"):
    boot: int
    domains: tuple[str, ...]


class EnableAutostart(_ToAgent, frozen=True, kw_only=True, tag="enable-autostart"):
    boot: int
    uuid: str


class Protect(_ToAgent, frozen=True, kw_only=True, tag="protect"):
    """What the start gate is to know, as a change to the `Protection` whose digest is `since`."""

    since: str
    whole: bool = False  # `add` replaces what it knew.
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    guest_state: str | None = None


class Describe(_ToAgent, frozen=True, kw_only=True, tag="describe"):
    """Send this domain's definition."""

    uuid: str


class _AboutDomain(_ToAgent, frozen=True, kw_only=True):
    """Void once the agent has accepted an order for the resource after `generation`."""

    resource: str
    uuid: str
    boot: int
    generation: int


class Define(_AboutDomain, frozen=True, kw_only=True, tag="define"):
    """This host has the guest's definition: make it persistent, and give it its snapshots."""

    xml: str | None
    packed_xml: bytes = b""  # In place of `xml`.
    confirmed: bool = False  # `xml` has been the persistent definition on some host.
    replaces: str = ""  # A definition with this digest gives way to `xml`.
    snapshots: tuple[GuestSnapshot, ...] = ()
    guest_state: str | None = None


class Undefine(_AboutDomain, frozen=True, kw_only=True, tag="undefine"):
    """Another host has the guest's definition. Disks, NVRAM and TPM state are left alone."""

    digest: str


class CutShort(_ToAgent, frozen=True, kw_only=True, tag="cut-short"):
    """End the order of this generation now: abort its migration, or power off what it stops."""

    resource: str
    boot: int
    generation: int


Notice = (
    Survey
    | Witness
    | Renewal
    | Reset
    | Remember
    | SlotDuties
    | CheckHealth
    | Inspection
    | DisableAutostart
    | EnableAutostart
    | Protect
    | Describe
    | Define
    | Undefine
    | CutShort
)
ToAgent = Order | Notice


def unpacked(message: ToAgent) -> ToAgent:
    if isinstance(message, Order) and message.spec.xml == PACKED:
        if not message.packed_xml:
            raise BadInput("bad-xml", "its XML was lost on the way; upgrade every worker")
        spec = replace(message.spec, xml=unpack(message.packed_xml))
        return replace(message, spec=spec, packed_xml=b"")
    if isinstance(message, Define) and message.packed_xml:
        return replace(message, xml=unpack(message.packed_xml), packed_xml=b"")
    return message
