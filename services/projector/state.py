"""The pool as the log describes it. Only the fold changes it; a snapshot stores it.

Dicts with None for values stand in for sets, so that equal logs give equal order.
"""

from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from reberth.events.definitions import GuestSnapshot
from reberth.events.devices import Verdict
from reberth.events.facts import (
    AlertRaised,
    FenceKind,
    FenceOrdered,
    OpFailed,
    Ordered,
    PlanOutcome,
    Reach,
    Service,
    SlotJudged,
    StepOutcome,
    StorageJudged,
    Until,
    UplinksJudged,
    WatchdogRevoked,
)
from reberth.events.jobs import Claimant
from reberth.events.plan_kinds import PlanKind
from reberth.events.proofs import Proof
from reberth.events.reports import Domain, Machine, MigrationFault, Presence
from reberth.events.slots import WatchdogTerms
from reberth.events.spec import Mode, Op, PoolSpec, Wanted
from reberth.events.steps import BrokenWish, Refusal, Step, StepOp, Unplaced
from reberth.events.stored_xml import StoredXml
from reberth.services.projector.changes import Changes


class Stored(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A key that is not known is refused: dropped in silence, it could take the holders with it."""


class Hold(Stored, gc=False):
    """A host that may have the resource. It ends only with a release or with proof."""

    state: Presence = "unknown"
    generation: int = 0
    order: Ordered | None = None
    watched: bool = True  # The agent has the current spec.
    failures: int = 0  # How many of the agent's failed monitors have been counted.
    # `evict`: stop it here. `block`: leave it untouched. `fence`: it goes with the host.
    verdict: Literal["evict", "block", "fence"] | None = None
    paused: bool = False  # By a disk error.
    restart_asked: bool = False  # By an operator, so it is to boot as it is defined.
    room_for: str | None = None  # It is being stopped only for the recovery of this resource.

    @property
    def present(self) -> bool:
        return self.state in ("running", "failed")

    @property
    def doing(self) -> str | None:
        return self.order.op if self.order else None


class Migration(Stored, gc=False):
    source: str
    to: str
    error: str | None = None
    fault: MigrationFault | None = None
    sent: bool = False  # The source says that it handed the guest over.
    sealed: int = 0  # The position from which the source can no longer hand the guest over.
    inspected: bool = False  # The destination was looked at, or proven off, after that.
    stalled: bool = False  # After that, the copy there was found still paused.
    source_rechecked: bool = False  # For queued writes, as the guest did not turn up.


class Search(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    reach: Reach
    why: str
    moved: bool = False  # It was seen to leave by migration, so it runs somewhere.
    since: float = 0.0  # When, if it was.


class LastRun(Stored, gc=False):
    generation: int
    seen_in: int | None = None  # The doubt in which it was seen running. None: it had ended.


class StoredDefinition(Stored, gc=False):
    """What the pool has learned of a guest from its holders. Its spec keeps what was applied."""

    host: str  # The last one that it was learned from.
    uuid: str = ""
    domain: str = ""
    xml: StoredXml | None = None  # None: as applied.
    live_disks: str = ""
    snapshots: tuple[GuestSnapshot, ...] = ()
    missing_snapshots: tuple[str, ...] = ()  # Those that `host` had yet to be given.
    size: tuple[int, int] = (0, 0)
    confirmed: bool = False  # Some host has had it as a persistent definition.
    edited: bool = False  # On a host, since the XML was last applied.
    replaces: str = ""  # The digest of the host's XML, until the applied one has replaced it.
    overruled: bool = False  # An edit came before the applied XML could.
    shut_down: bool = False  # So its next boot does without `live_disks`.
    autostart: bool = False  # As it was found.


class Resource(Stored, gc=False):
    wanted: Wanted = "started"
    wanted_why: str = ""
    wanted_by: str | None = None  # None: nobody asked; it shut itself down, or lost its host.
    holds: dict[str, Hold] = {}
    migration: Migration | None = None
    search: Search | None = None  # It gets no new holder until the hosts have been asked.
    steps: list[tuple[int, int]] = []  # Its unfinished steps, as plan and index.
    last_host: str | None = None
    last_run: LastRun | None = None  # Only if that host was learned of while in doubt.
    orphaned: bool = False  # Its host was proven off under it.
    vanished_from: str | None = None
    failures: dict[str, dict[Op, OpFailed]] = {}  # The latest, by host and op.
    missed: list[str] = []  # The destinations of its failed migrations.
    lacks: dict[str, str] = {}
    pending: Refusal | None = None
    withheld: str | None = None
    withheld_op: StepOp | None = None
    cause: int | None = None  # The latest event that bears on what happens to it next.
    definition: StoredDefinition | None = None
    as_applied: bool = False  # Its spec's XML is known to be a file's. Format 1 does not say.
    as_is: bool = False
    shut_down_at: float = 0.0  # When it shut itself down, if that is why it is stopped.
    restart_on: str | None = None  # Where it may start while history is in doubt.
    former_names: dict[str, int] = {}  # Each with the position at which it was given up.
    broken_wishes: list[str] = []
    refusals: int = 0  # Its migrations that failed for a cause on the source.
    not_live: str = ""  # Why live migration has been given up.
    until: Until | None = None  # It is stopped only until this command.
    storage: tuple[str, ...] | None = None  # That its disks are on. None: no agent has seen them.
    resets: list[float] = []  # When it was last restarted for a hang.
    gave_way_to: str | None = None  # The resource for whose recovery it was stopped.
    displaced: bool = False  # It lost its host, and has been wanted started anew since.

    @property
    def is_owed_recovery(self) -> bool:
        return self.orphaned or self.displaced

    @property
    def declared(self) -> Wanted:
        """Its `state` in a pool file, which a stop for maintenance does not change."""
        return "started" if self.until else self.wanted

    def forget_failed_migrations(self) -> None:
        self.missed, self.refusals, self.not_live = [], 0, ""

    def all_failures(self) -> list[OpFailed]:
        return [failure for ops in self.failures.values() for failure in ops.values()]

    @property
    def halted(self) -> OpFailed | None:
        """The failure that keeps it stopped."""
        if not self.failures:
            return None
        return next((each for each in self.all_failures() if each.action == "stop"), None)

    @property
    def is_new(self) -> bool:
        """Just declared, and not every host has said whether it runs there already."""
        return (
            self.search is not None and self.search.reach == "everywhere" and not self.search.moved
        )

    @property
    def should_run(self) -> bool:
        return self.wanted == "started" and not self.halted

    @property
    def seen_on(self) -> list[str]:
        return [host for host, hold in self.holds.items() if hold.present]

    def must_stop(self, hold: Hold) -> bool:
        if self.wanted == "ignored" or hold.verdict in ("block", "fence"):
            return False
        return not self.should_run or (hold.verdict == "evict" and not self.duplicated)

    @property
    def duplicated(self) -> bool:
        return len(self.holds) > 1 and self.migration is None and len(self.seen_on) > 1


class Fencing(Stored):
    order: FenceOrdered
    claim: str | None = None
    off: bool | None = None  # The claim's result.
    devices: tuple[str, ...] = ()  # The keys of the level that read back off.


class Claim(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    claimant: Claimant
    boot: int
    kind: FenceKind | Literal["power-on"]
    position: int
    at: float
    was_on: bool = False


class Host(Stored):
    state: Literal["unknown", "up", "lost", "fenced"] = "unknown"
    boot: int = 0
    incarnation: int = 0
    last_report: int = -1  # The latest `seq` of that incarnation that has led to an event.
    boot_id: str = ""
    identity: str = ""
    retired: list[str] = []  # The latest boot ids that were proven off.
    agent_left: bool = False
    contested: bool = False  # A second machine reports under its name.
    machine: Machine = Machine()
    others: dict[str, Domain] = {}
    shut_off: dict[str, Domain] = {}  # Like `others`, which are active.
    left_running: dict[str, None] = {}  # Removed resources that only a probe would find there.
    holds: dict[str, None] = {}
    expects: dict[str, None] = {}  # Unresolved migrations to it, which outlast its holds.
    service: Service = "open"
    service_why: str = ""
    away: dict[str, None] = {}  # What left to empty it, and comes home at `undrain`.
    condemned: str | None = None  # The resource whose failure escalated to `fence`.
    devices: dict[str, Verdict] = {}  # Of its fence devices as now declared, by key.
    fencing: Fencing | None = None
    fence_failed: str | None = None
    claims: dict[str, Claim] = {}
    revoked: WatchdogRevoked | None = None
    watchdog_armed: bool = False  # In this boot. It stays so through a restart of the agent.
    longest_lease: float = 0.0  # Of its watchdog, in this boot.
    terms: WatchdogTerms = WatchdogTerms()  # The latest. Its agent may still be under others.
    # After a loss of log, until that is ruled out: the last position kept, or 0 if not known.
    unsure: int | None = None
    resumed: bool = False  # It has been told to leave its present quarantine.
    slot: int = 0
    echoed: dict[str, None] = {}  # The storage on which another host has read it, in this boot.
    slot_verdict: SlotJudged | None = None  # While it is lost.
    poisoned: bool = False
    proof: Proof | None = None
    off_since: int = 0  # It was off at some moment after this position.
    losses: list[float] = []  # When it was last fenced for silence.
    power_on: bool = False  # It is to be switched on again.
    power_on_cause: int = 0  # The event that asked for that. Format 1 does not say.
    power_ons: list[float] = []  # When that was last ordered, other than after a drill.
    silent_for: float = 0.0
    booting: bool = False  # It has been silent since a cold start of the pool.
    shutting_down: bool = False
    ready_for_off: bool = False  # Emptied by a shutdown of the site, and not back since.
    returned: int = 0  # The position of its return, until another host has witnessed that.
    vouches_for: int = 0  # In doubt, if it was alive: the last position that the log kept.
    away_in_doubt: bool = False  # In doubt: the log had it as off, and still has.
    owed_autostart: dict[str, str] = {}  # The domains of removed guests, by UUID.
    storage: dict[str, StorageJudged] = {}  # The latest verdict on each.
    uplinks: UplinksJudged | None = None  # While they are down.
    withheld: str | None = None
    cause: int | None = None

    @property
    def alive(self) -> bool:
        """Heard from, and not proven off since."""
        return self.state in ("up", "lost")

    @property
    def is_guarded(self) -> bool:
        """Its watchdog would pause or reset it if it were cut off."""
        terms = self.machine.terms
        return self.watchdog_armed and not (terms and all(each.released for each in terms))

    @property
    def drained(self) -> bool:
        """Emptied for maintenance, or with the whole site: it may go silent."""
        emptied = self.service == "maintenance" or self.ready_for_off
        return emptied and not (self.holds or self.expects)


class PlanStep(Stored, gc=False):
    step: Step
    state: Literal["waiting", "ordered"] | StepOutcome = "waiting"
    reason: str = ""
    deferrals: int = 0


class Plan(Stored):
    id: int
    kind: PlanKind
    why: str
    position: int
    made_at: float
    hosts: tuple[str, ...] = ()
    allow_restart: bool = False
    forced: bool = False
    steps: list[PlanStep] = []
    unfinished: dict[int, None] = {}
    unplaced: tuple[Unplaced, ...] = ()
    cancelled: bool = False
    outcome: PlanOutcome | None = None
    to: str | None = None
    may_stop: tuple[str, ...] | None = None


class Lease(Stored):
    state: Literal["future", "active", "ended"] = "future"
    hosts: tuple[str, ...] = ()
    expired: bool = False


class Site(Stored):
    """From `shutdown` until `startup` has nothing left to start."""

    began: int  # The position of the first shutdown since the site was last open.
    hosts: dict[str, str]  # Those that were up then, each with its machine's identity.
    asked_at: float = 0.0
    deadline: float | None = None  # Seconds from `asked_at`.
    startup: int = 0  # Its position.
    wait: float = 0.0
    forced: bool = False
    opened: bool = False


class Unsent(Struct, frozen=True, forbid_unknown_fields=True):
    """An alert, or its end, that the notifiers have not had yet."""

    alert: AlertRaised
    resolved: bool


class State(Struct, dict=True, forbid_unknown_fields=True):
    position: int = 0
    at: float = 0.0
    server: str = ""
    spec: PoolSpec = field(default_factory=PoolSpec)
    mode: Mode = "armed"
    restored: bool = False
    doubt: int | None = None  # The position at which history was doubted.
    kept_generation: int | None = None  # Meanwhile, the log's latest from before the loss.
    generation: int = 0  # One counter for the pool, so that a name can be used again.
    hosts: dict[str, Host] = {}
    resources: dict[str, Resource] = {}
    leases: dict[str, Lease] = {}
    plans: dict[int, Plan] = {}  # The open ones.
    ended_plans: dict[int, Plan] = {}  # The latest.
    last_plan: int = 0
    alerts: dict[str, AlertRaised] = {}  # By "CODE SUBJECT".
    outbox: dict[int, Unsent] = {}
    broken_wishes: dict[str, BrokenWish] = {}  # By rule. Never changed in place.
    let_go: dict[str, None] = {}  # The UUIDs of removed guests, which `protect-new` leaves alone.
    removed_proven: bool = False  # A host that had been proven off has left the pool.
    slots_pool: str = ""  # As in the header of each storage.
    last_slot: int = 0
    site: Site | None = None
    # Packed domain XML, by digest. Entries are added in place, and dropped only from a copy.
    definitions: dict[str, bytes] = {}

    @cached_property
    def touched(self) -> Changes:
        return Changes()

    @property
    def armed(self) -> bool:
        return self.mode == "armed" and not self.restored

    @property
    def shut_down(self) -> bool:
        """The site is shut down, or on its way to be, and nobody has asked for its startup."""
        return self.site is not None and not self.site.startup

    def has_lost(self, generation: int) -> bool:
        """History is in doubt, and this order is later than all that the log kept."""
        return self.kept_generation is not None and generation > self.kept_generation

    def host(self, name: str) -> Host:
        """A host that is about to change."""
        self.touched.hosts[name] = None
        return self.hosts[name]

    def resource(self, name: str) -> Resource:
        """A resource that is about to change."""
        self.touched.resources[name] = None
        return self.resources[name]

    def plan(self, number: int) -> Plan:
        """An open plan that is about to change."""
        self.touched.plans[number] = None
        return self.plans[number]

    def touch_all(self) -> None:
        self.touched.hosts |= dict.fromkeys(self.hosts)
        self.touched.resources |= dict.fromkeys(self.resources)

    def active_leases(self) -> dict[str, tuple[str, ...]]:
        return {name: each.hosts for name, each in self.leases.items() if each.state == "active"}
