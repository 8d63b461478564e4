"""The events of the log. Wire names and fields are a stored format: add to them, never change."""

from typing import Literal

from msgspec import Struct

from reberth.events.definitions import GuestSnapshot
from reberth.events.devices import Verdict
from reberth.events.health import Standing
from reberth.events.jobs import Claimant
from reberth.events.load import Advice
from reberth.events.orders import OrderOp
from reberth.events.plan_kinds import PlanKind
from reberth.events.proofs import Proof
from reberth.events.reports import Domain, Machine, MigrationFault, Presence, Result
from reberth.events.slots import SlotVerdict
from reberth.events.spec import (
    Escalation,
    HostSpec,
    LeaseSpec,
    Mode,
    Op,
    ResourceSpec,
    RuleSpec,
    Settings,
    StorageSpec,
    Wanted,
)
from reberth.events.steps import BrokenWish, Step, StepOp, Unplaced
from reberth.events.stored_xml import StoredXml

FORMAT_VERSION = 2

# `draining` and `standby` are being emptied and still protected. `resting` failed too often.
Service = Literal["open", "cordoned", "draining", "maintenance", "standby", "resting"]
FenceKind = Literal["silence", "escalation", "operator", "afresh", "drill"]
# `nearby` asks the hosts that are up. `everywhere` waits for every host not proven off.
Reach = Literal["nearby", "everywhere"]
DefinitionAction = Literal["make-persistent", "replace", "undefine"]
StepOutcome = Literal["done", "failed", "dropped"]
PlanOutcome = Literal["done", "incomplete", "cancelled"]
Until = Literal["undrain", "startup"]


class Fact(Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    """The controller fills in these fields as it records the event."""

    v: int = 0  # The format version.
    position: int = 0  # From 1, without gaps.
    at: float = 0.0  # The leader's wall clock. It runs backwards only after it was far ahead.
    cause: int | None = None  # The position of the event that led to this one.
    actor: str | None = None  # Who sent the command; None for the controller's own decisions.
    report: tuple[str, int] | None = None  # The host and `seq` of the report that told of it.


# The pool


class LeaderElected(Fact, kw_only=True, tag="leader.elected"):
    leader: str
    server: str  # Redis's run id.
    last_led: float | None = None  # When a leader was last seen at work, if that is known.


class HistoryDoubted(Fact, kw_only=True, tag="history.doubted"):
    reason: str
    kept: int = 0  # If it is known, the last position from before the loss.


class HistoryTrusted(Fact, kw_only=True, tag="history.trusted"):
    pass


class PoolRestored(Fact, kw_only=True, tag="pool.restored"):
    """The log was loaded from an export. Nothing is touched until history is trusted again."""


class PoolChanged(Fact, kw_only=True, tag="pool.changed"):
    """Only what changed; None removes. `mode` and `state` have events of their own."""

    settings: Settings | None = None
    hosts: dict[str, HostSpec | None] = {}
    resources: dict[str, ResourceSpec | None] = {}
    rules: dict[str, RuleSpec | None] = {}
    leases: dict[str, LeaseSpec | None] = {}
    storage: dict[str, StorageSpec | None] = {}
    redefined: tuple[str, ...] = ()  # The guests whose XML is now that of the file.
    changes: tuple[str, ...] = ()  # The first lines of the difference, for people.


class ModeSet(Fact, kw_only=True, tag="mode.set"):
    mode: Mode


class CommandAccepted(Fact, kw_only=True, tag="command.accepted"):
    id: str
    command: str  # As an operator would type it.
    reason: str = ""
    forced: bool = False
    hosts: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()


class CommandRefused(Fact, kw_only=True, tag="command.refused"):
    id: str
    command: str
    code: str
    message: str
    reason: str = ""
    hosts: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()


class Withheld(Fact, kw_only=True, tag="action.withheld"):
    """What an armed pool would do about a host or resource. None: nothing any more."""

    action: str | None
    host: str | None = None
    resource: str | None = None
    op: StepOp | None = None  # For a resource. Any move counts as `migrate`.


class AlertRaised(Fact, kw_only=True, tag="alert.raised"):
    """Raised again for the same code and subject, it only rewords the alert."""

    code: str
    subject: str
    message: str


class AlertCleared(Fact, kw_only=True, tag="alert.cleared"):
    code: str
    subject: str


class AlertDelivered(Fact, kw_only=True, tag="alert.delivered"):
    alert: int
    problem: str | None = None  # Why delivery was given up.


# Hosts


class HostJoined(Fact, kw_only=True, tag="host.joined"):
    """The first report of a boot. Boot 0 is a host known only from posted heartbeats."""

    host: str
    boot: int
    incarnation: int = 0
    boot_id: str = ""
    identity: str = ""
    was_away: bool = False  # The log had it as off, so it gets no work until that is witnessed.


class ReturnWitnessed(Fact, kw_only=True, tag="host.witnessed"):
    host: str
    by: str | None  # None: every other host is off.


class AgentRestarted(Fact, kw_only=True, tag="agent.restarted"):
    host: str
    incarnation: int


class AgentLeft(Fact, kw_only=True, tag="agent.left"):
    host: str


class HostInventoried(Fact, kw_only=True, tag="host.inventoried"):
    host: str
    machine: Machine | None = None  # None: as before.
    others: dict[str, Domain | None] = {}  # Only what changed.
    generation: int = 0  # The agent has accepted orders up to this one, beyond the log's.
    left_running: tuple[str, ...] = ()  # The log has lost that they were ever declared.


class HostSilent(Fact, kw_only=True, tag="host.silent"):
    """Silence so far, so that it adds up over leaders and their stalls. 0: it is heard again."""

    host: str
    seconds: float


class HostBooting(Fact, kw_only=True, tag="host.booting"):
    """It is silent after a cold start of the pool, so it may only be slow to boot."""

    host: str


class HostShuttingDown(Fact, kw_only=True, tag="host.shutting-down"):
    host: str


class HostLost(Fact, kw_only=True, tag="host.lost"):
    host: str
    silent_for: float
    last_heartbeat: float | None = None  # None: this leader never heard it.
    reads_off: bool = False


class HostReturned(Fact, kw_only=True, tag="host.returned"):
    host: str


class HostContested(Fact, kw_only=True, tag="host.contested"):
    """Whether a second machine reports under this host's name."""

    host: str
    contested: bool


class ServiceSet(Fact, kw_only=True, tag="host.service"):
    host: str
    service: Service
    why: str = ""


class HostCondemned(Fact, kw_only=True, tag="host.condemned"):
    """A failure escalated to `fence`; healthy resources may leave first. None lifts it."""

    host: str
    resource: str | None


class DeviceJudged(Fact, kw_only=True, tag="device.judged"):
    """Whether a fence device's "off" counts. The verdict ends with the device's declaration."""

    host: str
    device: str  # Its key.
    agent: str
    verdict: Verdict
    evidence: str


class FenceOrdered(Fact, kw_only=True, tag="fence.ordered"):
    """One attempt, known by this event's position."""

    host: str
    boot: int
    kind: FenceKind
    why: str
    tries: int = 1
    running: bool = False  # It was heard or its libvirt answered, so a device must read on first.
    was_on: bool = False  # It ran, or its devices read on.


class FenceClaimed(Fact, kw_only=True, tag="fence.claimed"):
    host: str
    claim: str
    claimant: Claimant
    power_on: bool = False  # The claim is to switch it on.


class ClaimEnded(Fact, kw_only=True, tag="fence.ended"):
    host: str
    claim: str
    off: bool
    message: str
    devices: tuple[str, ...] = ()  # The keys of the level that read back off.
    on: bool = False  # It was switched on.


class FenceDropped(Fact, kw_only=True, tag="fence.dropped"):
    """No further attempt is made: all have failed, or the reason for them has gone."""

    host: str
    why: str
    failed: bool = False


class WatchdogRevoked(Fact, kw_only=True, tag="watchdog.revoked"):
    host: str
    boot: int
    wait: float  # The most that the proof should take.
    why: str = ""
    withdrawable: bool = False  # If the host is heard again in time.


class RevocationWithdrawn(Fact, kw_only=True, tag="watchdog.restored"):
    host: str
    why: str


class WatchdogTermsSet(Fact, kw_only=True, tag="watchdog.terms"):
    host: str
    slots: tuple[str, ...]
    released: bool


class HostsVouchedFor(Fact, kw_only=True, tag="watchdog.vouched"):
    """Whatever the log has lost, it was nothing that bears on these hosts' watchdogs."""

    hosts: tuple[str, ...]


class QuarantineLifted(Fact, kw_only=True, tag="quarantine.lifted"):
    host: str


class SlotsAssigned(Fact, kw_only=True, tag="slots.assigned"):
    pool: str  # For the header of each storage.
    slots: dict[str, int]


class SlotEchoed(Fact, kw_only=True, tag="slot.echoed"):
    """Another host has read a nonce back from this one's slot. None: no longer."""

    host: str
    storage: str
    by: str | None


class SlotJudged(Fact, kw_only=True, tag="slot.judged"):
    host: str
    verdict: SlotVerdict | None  # None: nobody can read it any more.
    evidence: str = ""
    all_run: bool = False  # The slot says that its resources do.
    unread: bool = False  # The verdict is an old one, as no host can read the slot now.


class PoisonOrdered(Fact, kw_only=True, tag="slot.poisoned"):
    """From here on the revocation stands, as poison is never taken back."""

    host: str
    boot: int
    storage: tuple[str, ...]


class HostFenced(Fact, kw_only=True, tag="host.fenced"):
    """Proof that this boot, and every earlier one, holds nothing."""

    host: str
    boot: int
    proof: Proof
    evidence: str = ""
    since: int = 0  # The host was off at some moment after this position; 0 means just now.


class PowerOnOrdered(Fact, kw_only=True, tag="power-on.ordered"):
    host: str


class PowerOnDropped(Fact, kw_only=True, tag="power-on.dropped"):
    host: str


class DrillEnded(Fact, kw_only=True, tag="fence.drilled"):
    host: str
    passed: bool
    message: str


# Resources


class ResourceWanted(Fact, kw_only=True, tag="resource.wanted"):
    resource: str
    state: Wanted
    why: str = ""
    as_is: bool = False  # Its next start may use an old image, or blank NVRAM and TPM state.
    from_inside: bool = False  # It shut itself down.
    until: Until | None = None  # It is stopped only until this command.
    displaced: bool = False  # Its host's shutdown stopped it.


class RestartDue(Fact, kw_only=True, tag="resource.restart"):
    resource: str


class Ordered(Fact, kw_only=True, tag="order.issued"):
    """From here on the host may hold the resource, and for a migration so may `peer`."""

    op: OrderOp
    resource: str
    host: str
    boot: int
    incarnation: int
    generation: int
    peer: str | None = None
    plan: int = 0
    step: int = 0
    discard: bool = False  # A stop that also drops the guest's queued writes.


class OrderEnded(Fact, kw_only=True, tag="order.ended"):
    """Never a release by itself."""

    op: OrderOp
    resource: str
    host: str
    result: Result
    state: Presence
    message: str = ""
    fault: MigrationFault | None = None


class ResourceSeen(Fact, kw_only=True, tag="resource.seen"):
    """Seen without an order. The host holds it from here on, whatever the log had said."""

    resource: str
    host: str
    state: Presence
    generation: int = 0
    failures: int = 0  # The agent's count of failed monitors, as far as they are accounted for.
    paused: bool = False


class ResourceTraced(Fact, kw_only=True, tag="resource.traced"):
    """While history is in doubt, an agent says that it ran there under this order, and ended."""

    resource: str
    host: str
    generation: int


class ResourceReleased(Fact, kw_only=True, tag="resource.released"):
    resource: str
    host: str
    why: str
    vanished: bool = False  # Unless a search finds it elsewhere, this was a failure.
    shut_down: bool = False  # On purpose, so its next boot has only the disks of its definition.


class SearchBegan(Fact, kw_only=True, tag="search.began"):
    resource: str
    reach: Reach
    why: str


class SearchEnded(Fact, kw_only=True, tag="search.ended"):
    resources: tuple[str, ...]


class MigrationFound(Fact, kw_only=True, tag="migration.found"):
    """An agent is carrying out a migration that the log had lost."""

    resource: str
    source: str
    to: str


class MigrationEnded(Fact, kw_only=True, tag="migration.ended"):
    resource: str
    source: str
    to: str
    arrived: bool


class OpFailed(Fact, kw_only=True, tag="op.failed"):
    resource: str
    host: str
    op: Op
    message: str
    count: int
    action: Escalation | Literal["restart", "retry"]
    rung: str  # Such as "monitor failure 3 on kvm1: restart 1 of 4, then ban".
    posted: bool = False  # By somebody's own monitoring, so outside the agent's count.
    unsafe: bool = False  # The start was not tried, as it could have lost data.
    streak: int = 1  # Failures of this op here, each soon after the last.
    since: float = 0.0  # When the first of those was, if this is not it.
    fenced: bool = False  # An earlier one had the host fenced, and was not cleaned up.
    storage_lost: bool = False  # A stop that was to free it from a host without its storage.

    @property
    def streak_began(self) -> float:
        return self.since or self.at

    @property
    def cost_a_fence(self) -> bool:
        return self.fenced or self.action == "fence"


class FailuresCleared(Fact, kw_only=True, tag="failures.cleared"):
    resource: str
    host: str
    op: Op
    why: str


class FailuresForgiven(Fact, kw_only=True, tag="failures.forgiven"):
    """It has nowhere else to run, so these hosts are tried again. The counts stay."""

    resource: str
    failures: tuple[tuple[str, Op], ...]  # By host and op.


class RestartAllowed(Fact, kw_only=True, tag="resource.restart-allowed"):
    """This host had it after history was doubted, so it may start there again meanwhile."""

    resource: str
    host: str


class ResourcePending(Fact, kw_only=True, tag="resource.pending"):
    resource: str
    code: str
    reason: str


class ResourceRenamed(Fact, kw_only=True, tag="resource.renamed"):
    """Whoever held it under the old name holds it under the new."""

    resource: str
    was: str


class WishJudged(Fact, kw_only=True, tag="rule.judged"):
    rule: str
    broken: BrokenWish | None  # None: it is met again, or is no longer a wish.


class ReachSet(Fact, kw_only=True, tag="resource.reach"):
    resource: str
    lacks: dict[str, str]  # Host to what the resource would miss there.


# Health


class StorageJudged(Fact, kw_only=True, tag="storage.judged"):
    host: str
    storage: str
    standing: Standing
    evidence: str = ""


class UplinksJudged(Fact, kw_only=True, tag="uplinks.judged"):
    host: str
    standing: Standing
    evidence: str = ""


class StorageLearned(Fact, kw_only=True, tag="storage.learned"):
    """The storage that a guest's disks are on, as its holder sees them."""

    resource: str
    storage: tuple[str, ...]


class GuestHung(Fact, kw_only=True, tag="resource.hung"):
    resource: str
    host: str
    evidence: str
    reset: bool  # As against ignored by its failure policy.


class FailureExcused(Fact, kw_only=True, tag="failure.excused"):
    """An op failed for want of storage, which is not counted against the resource."""

    resource: str
    host: str
    op: Op
    why: str
    monitors: int = 0  # How many of the agent's failed monitors this accounts for.


# Definitions


class DefinitionStored(Fact, kw_only=True, tag="definition.stored"):
    """Domain XML that a later event names by its digest."""

    resource: str
    digest: str
    packed: bytes


class DefinitionLearned(Fact, kw_only=True, tag="definition.learned"):
    """This host has the guest's definition. None: that part is as the pool had it."""

    resource: str
    host: str
    domain: str
    uuid: str
    xml: StoredXml | str | None = None
    live_disks: str | None = None
    snapshots: tuple[GuestSnapshot, ...] | None = None
    missing_snapshots: tuple[str, ...] = ()  # The guest arrived without these, which are to follow.
    size: tuple[int, int] | None = None  # MiB and CPUs: the larger of now and its next boot.
    persistent: bool = False
    autostart: bool = False
    edited: bool = False  # Somebody changed the XML, as against libvirt spelling it out.
    replaces: str = ""  # The digest of the host's XML, while the pool's is still to replace it.
    overrules: bool = False  # The edit came before an applied XML had reached the host.
    changes: tuple[str, ...] = ()  # What was edited, for people.


class DefinitionOrdered(Fact, kw_only=True, tag="definition.ordered"):
    resource: str
    host: str
    action: DefinitionAction


class ShutOffListed(Fact, kw_only=True, tag="host.shut-off-domains"):
    """The host's domains that are shut off and not in the pool. Only what changed; None removes."""

    host: str
    domains: dict[str, Domain | None]


class AutostartRestored(Fact, kw_only=True, tag="autostart.restored"):
    """For a guest that was removed from the pool. Not `done`: there is no need any more."""

    host: str
    uuid: str
    domain: str
    done: bool


# Plans


class PlanMade(Fact, kw_only=True, tag="plan.made"):
    plan: int
    kind: PlanKind
    why: str
    steps: tuple[Step, ...] = ()
    unplaced: tuple[Unplaced, ...] = ()
    hosts: tuple[str, ...] = ()  # The hosts to empty, for a plan that goes on until they are.
    allow_restart: bool = False
    forced: bool = False
    to: str | None = None  # The host that a `migrate` named.
    may_stop: tuple[str, ...] | None = None  # With --stop-pinned: what was known to be pinned.
    advice: tuple[Advice, ...] = ()  # The figures behind its balancing moves.
    busy: dict[str, float] = {}  # Demand as a share of their CPUs, of the busiest hosts.


class PlanExtended(Fact, kw_only=True, tag="plan.extended"):
    """Planned again. `after` counts within these steps."""

    plan: int
    steps: tuple[Step, ...] = ()
    unplaced: tuple[Unplaced, ...] = ()


class StepEnded(Fact, kw_only=True, tag="step.ended"):
    plan: int
    step: int
    resource: str
    outcome: StepOutcome
    reason: str = ""


class StepDeferred(Fact, kw_only=True, tag="step.deferred"):
    """It was ordered too early, and waits again."""

    plan: int
    step: int
    resource: str
    reason: str


class PlanCancelled(Fact, kw_only=True, tag="plan.cancelled"):
    """Steps that wait are withdrawn. The plan ends when those under way have."""

    plan: int
    why: str


class PlanEnded(Fact, kw_only=True, tag="plan.ended"):
    plan: int
    outcome: PlanOutcome
    unplaced: tuple[Unplaced, ...] = ()


# The whole site


class ShutdownBegan(Fact, kw_only=True, tag="site.shutdown"):
    """From here on no host takes work, and none is fenced."""

    deadline: float | None = None  # Seconds from now.


class HostReadyForOff(Fact, kw_only=True, tag="host.ready-for-off"):
    """A shutdown has emptied it, so it may stay silent. Not `ready`: it is back at work."""

    host: str
    ready: bool


class StartupBegan(Fact, kw_only=True, tag="site.startup"):
    wait: float
    forced: bool = False


class SiteOpened(Fact, kw_only=True, tag="site.opened"):
    """Enough hosts have stored the startup's position, so work may begin."""

    by: tuple[str, ...]


class StartupEnded(Fact, kw_only=True, tag="site.started"):
    pass


# Leases


class LeaseReserved(Fact, kw_only=True, tag="lease.reserved"):
    """The lease's hosts were chosen, or one of them was replaced."""

    lease: str
    hosts: tuple[str, ...]
    why: str = ""


class LeaseStarted(Fact, kw_only=True, tag="lease.started"):
    lease: str
    hosts: tuple[str, ...]


class LeaseEnded(Fact, kw_only=True, tag="lease.ended"):
    lease: str
    why: str = ""
    expired: bool = False  # By the clock, as against released.


class LeaseReset(Fact, kw_only=True, tag="lease.reset"):
    """It started or ended by a clock that was ahead, and is a future lease again."""

    lease: str


Event = (
    LeaderElected
    | HistoryDoubted
    | HistoryTrusted
    | PoolRestored
    | PoolChanged
    | ModeSet
    | CommandAccepted
    | CommandRefused
    | Withheld
    | AlertRaised
    | AlertCleared
    | AlertDelivered
    | HostJoined
    | ReturnWitnessed
    | AgentRestarted
    | AgentLeft
    | HostInventoried
    | HostSilent
    | HostBooting
    | HostShuttingDown
    | HostLost
    | HostReturned
    | HostContested
    | ServiceSet
    | HostCondemned
    | DeviceJudged
    | FenceOrdered
    | FenceClaimed
    | ClaimEnded
    | FenceDropped
    | WatchdogRevoked
    | RevocationWithdrawn
    | WatchdogTermsSet
    | HostsVouchedFor
    | QuarantineLifted
    | SlotsAssigned
    | SlotEchoed
    | SlotJudged
    | PoisonOrdered
    | HostFenced
    | PowerOnOrdered
    | PowerOnDropped
    | DrillEnded
    | ResourceWanted
    | RestartDue
    | Ordered
    | OrderEnded
    | ResourceSeen
    | ResourceTraced
    | ResourceReleased
    | SearchBegan
    | SearchEnded
    | MigrationFound
    | MigrationEnded
    | OpFailed
    | FailuresCleared
    | FailuresForgiven
    | RestartAllowed
    | ResourcePending
    | ResourceRenamed
    | WishJudged
    | ReachSet
    | StorageJudged
    | UplinksJudged
    | StorageLearned
    | GuestHung
    | FailureExcused
    | DefinitionStored
    | DefinitionLearned
    | DefinitionOrdered
    | ShutOffListed
    | AutostartRestored
    | PlanMade
    | PlanExtended
    | StepEnded
    | StepDeferred
    | PlanCancelled
    | PlanEnded
    | ShutdownBegan
    | HostReadyForOff
    | StartupBegan
    | SiteOpened
    | StartupEnded
    | LeaseReserved
    | LeaseStarted
    | LeaseEnded
    | LeaseReset
)
