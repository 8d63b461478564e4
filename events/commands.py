"""What operators and outside programs append to the command stream, and the answer to each."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from reberth.events.load import AdviceView
from reberth.events.orders import Need
from reberth.events.slots import Watch
from reberth.events.spec import DEFAULTS, LeaseSpec, Op, PoolSpec, RuleSpec, Settings, Tier
from reberth.events.steps import Proposal, Refusal
from reberth.events.support.text import suggestion


class _Command(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    tag_field="type",
):
    id: str = ""  # Repeated within 24 hours, it counts once. Left out, the client makes one.
    actor: str = ""
    reason: str = ""
    force: bool = False
    dry_run: bool = False


class Apply(_Command, frozen=True, kw_only=True, tag="apply"):
    """A setting that is left out keeps its live value."""

    pool: PoolSpec
    prune: bool = False
    # Settings to put back to their defaults, since `Settings` cannot tell a default from a gap.
    reset: tuple[str, ...] = ()
    packed_xml: dict[str, bytes] = {}  # By resource, in place of its `xml`. The client packs.

    def __post_init__(self) -> None:
        for key in self.reset:
            if key not in DEFAULTS:
                raise ValueError(f"reset cannot take {key[:64]}{suggestion(key, DEFAULTS)}")
            if key in self.pool.settings.chosen():
                raise ValueError(f"reset: {key} is also given a value; keep one of the two")

    def settings_over(self, live: Settings) -> Settings:
        defaults = {key: DEFAULTS[key] for key in self.reset}
        return structs.replace(live, **defaults, **self.pool.settings.chosen())


class Remove(_Command, frozen=True, kw_only=True, tag="remove"):
    resources: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()


class Protect(_Command, frozen=True, kw_only=True, tag="protect"):
    """Take domains into the pool as they are, running or shut off."""

    domains: tuple[str, ...] = ()
    all: bool = False
    host: str | None = None  # Only its domains.
    ha: Tier = "restart"
    tenant: str | None = None

    def __post_init__(self) -> None:
        if bool(self.domains) == self.all:
            raise ValueError("give either domains or all")


class Arm(_Command, frozen=True, kw_only=True, tag="arm"):
    disable_autostart: bool = False


class Disarm(_Command, frozen=True, kw_only=True, tag="disarm"):
    pass


class _ForResources(_Command, frozen=True, kw_only=True):
    """Exactly one of these says which. A tenant and `all` pass over ignored resources."""

    resource: str = ""
    resources: tuple[str, ...] = ()
    tenant: str | None = None  # "acme" covers "acme/prod".
    all: bool = False

    def __post_init__(self) -> None:
        given = sum(map(bool, (self.resource, self.resources, self.tenant, self.all)))
        if given != 1:
            what = "give only one of resource," if given else "resource is missing; or give"
            raise ValueError(f"{what} resources, tenant or all")

    @property
    def named(self) -> tuple[str, ...]:
        return (self.resource,) if self.resource else tuple(dict.fromkeys(self.resources))


class Start(_ForResources, frozen=True, kw_only=True, tag="start"):
    as_is: bool = False  # Even on an old image, or on blank NVRAM or TPM state.


class Stop(_ForResources, frozen=True, kw_only=True, tag="stop"):
    pass


class Restart(_ForResources, frozen=True, kw_only=True, tag="restart"):
    pass


class Rename(_Command, frozen=True, kw_only=True, tag="rename"):
    resource: str
    to: str


class Migrate(_Command, frozen=True, kw_only=True, tag="migrate"):
    resource: str
    host: str | None = None
    allow_restart: bool = False


class Cleanup(_Command, frozen=True, kw_only=True, tag="cleanup"):
    resource: str | None = None
    host: str | None = None
    op: Op | None = None


class Cordon(_Command, frozen=True, kw_only=True, tag="cordon"):
    host: str


class Drain(_Command, frozen=True, kw_only=True, tag="drain"):
    hosts: tuple[str, ...]
    partial: bool = False
    allow_restart: bool = False
    stop_pinned: bool = False


class Undrain(_Command, frozen=True, kw_only=True, tag="undrain"):
    """Also ends a cordon, a standby and the rest of a host that kept failing."""

    host: str
    stay: bool = False


class Shutdown(_Command, frozen=True, kw_only=True, tag="shutdown"):
    deadline: Annotated[float, Meta(gt=0, le=86400)] | None = None  # Seconds from its acceptance.


class Startup(_Command, frozen=True, kw_only=True, tag="startup"):
    wait: Annotated[float, Meta(ge=0, le=86400)] = 120.0  # For a host, before its work goes on.


class Rebalance(_Command, frozen=True, kw_only=True, tag="rebalance"):
    pass


class Cancel(_Command, frozen=True, kw_only=True, tag="cancel"):
    plan: int


class Fence(_Command, frozen=True, kw_only=True, tag="fence"):
    host: str
    drill: bool = False


class ConfirmOff(_Command, frozen=True, kw_only=True, tag="confirm-off"):
    host: str


class ReleaseClaims(_Command, frozen=True, kw_only=True, tag="release-claims"):
    host: str


class AddRule(_Command, frozen=True, kw_only=True, tag="rule.add"):
    name: str
    rule: RuleSpec


class EnableRule(_Command, frozen=True, kw_only=True, tag="rule.enable"):
    name: str


class DisableRule(_Command, frozen=True, kw_only=True, tag="rule.disable"):
    name: str


class RemoveRule(_Command, frozen=True, kw_only=True, tag="rule.remove"):
    name: str


class AddLease(_Command, frozen=True, kw_only=True, tag="lease.add"):
    name: str
    lease: LeaseSpec


class ExtendLease(_Command, frozen=True, kw_only=True, tag="lease.extend"):
    name: str
    end: float | None = None  # None: until released.


class ReleaseLease(_Command, frozen=True, kw_only=True, tag="lease.release"):
    name: str


class Inspect(_Command, frozen=True, kw_only=True, tag="inspect"):
    """Send these hosts an `Inspection` with this command's id. They need not be declared yet."""

    hosts: tuple[str, ...]
    describe: bool = False
    shut_off: bool = False
    needs: dict[str, Need] = {}
    storage: str | None = None
    slots: tuple[Watch, ...] = ()
    by_workers: bool = False  # Instead, have the workers try each host's fence devices and URI.


class SetReach(_Command, frozen=True, kw_only=True, tag="reach"):
    """What `doctor` found: resource, then host, then what it lacks there, or None for nothing."""

    lacks: dict[str, dict[str, str | None]]


class ReportFailure(_Command, frozen=True, kw_only=True, tag="op.failed"):
    """A failure seen by somebody's own monitoring. It climbs the ladder like any other."""

    host: str
    resource: str
    op: Literal["start", "stop", "monitor"] = "monitor"
    message: str = ""


class ReportAlive(_Command, frozen=True, kw_only=True, tag="heartbeat"):
    """A heartbeat from somebody's own agent. It ends a silence, and proves nothing."""

    host: str


Command = (
    Apply
    | Remove
    | Protect
    | Arm
    | Disarm
    | Start
    | Stop
    | Restart
    | Rename
    | Migrate
    | Cleanup
    | Cordon
    | Drain
    | Undrain
    | Shutdown
    | Startup
    | Rebalance
    | Cancel
    | Fence
    | ConfirmOff
    | ReleaseClaims
    | AddRule
    | EnableRule
    | DisableRule
    | RemoveRule
    | AddLease
    | ExtendLease
    | ReleaseLease
    | Inspect
    | SetReach
    | ReportFailure
    | ReportAlive
)


class Outcome(Struct, frozen=True, kw_only=True):
    """The controller's answer. The work is over once `plan` has ended and the rest has settled."""

    id: str = ""
    position: int = 0  # The answer holds once the state is published up to here.
    message: str = ""
    refused: Refusal | None = None
    bad_input: bool = False  # The refusal is of the request itself, such as an unknown name.
    changes: tuple[str, ...] = ()  # A diff, one line each.
    warnings: tuple[str, ...] = ()
    proposal: Proposal | None = None
    advice: tuple[AdviceView, ...] = ()  # The reasons for a rebalance's moves.
    plan: int | None = None
    resources: tuple[str, ...] = ()
    fences: tuple[str, ...] = ()
    releases: tuple[str, ...] = ()  # The hosts whose watchdogs are to be disarmed.
    left_out: dict[str, Refusal] = {}  # By name, when the rest of the command was carried out.
