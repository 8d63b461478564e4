"""What the leader knows beyond the log. A new leader begins with none of it.

Each field of `LeaderState` belongs to the module of the same name, and no other touches it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from reberth.events.definitions import Protection, Summary
from reberth.events.drivers import Driver
from reberth.events.facts import Reach
from reberth.events.jobs import ClaimAsked
from reberth.events.load import Advice
from reberth.events.orders import Protect, SlotDuties
from reberth.events.plan_kinds import PlanKind
from reberth.events.reports import Heartbeat, Inspected
from reberth.events.spec import PoolSpec
from reberth.events.steps import Tolerance, Unplaced
from reberth.services.controller.fencing.device_proof import OffReading
from reberth.services.controller.timers import POOL, Clock, Timer

FIRST_RETRY = 2.0  # Of a check of fence devices.


class PeriodicTask:
    """Background planning that is run again when the pool changes, one run at a time."""

    def __init__(self, clock: Clock, name: str, *, urgent: bool = True) -> None:
        self.name, self.urgent = name, urgent
        self.running = False
        self._pause = Timer(clock)
        self._last: Hashable = None

    def is_due(self, revision: int, pause: float, occasion: Hashable = None) -> bool:
        """A new `occasion` does not wait for the pause."""
        if self.running or (revision, occasion) == self._last:
            return False
        if not self._pause.every(POOL, pause, occasion):
            return False
        self._last = revision, occasion
        return True


# Hosts


class Membership:
    def __init__(self) -> None:
        self.spec = PoolSpec()  # As last followed.


class AgentReports:
    def __init__(self, clock: Clock) -> None:
        self.inventory_asked = Timer(clock)
        self.contest_quiet = Timer(clock, "host")
        self.retired_boot_heard = Timer(clock)


class Heartbeats:
    def __init__(self, clock: Clock) -> None:
        self.last_boot = float("-inf")  # When any host last came back from a reboot.
        self.silence = Timer(clock)
        self.next_mark = Timer(clock)


class Probes:
    def __init__(self, clock: Clock) -> None:
        self.asked = Timer(clock)  # By host and kind of job.


class Witnesses:
    def __init__(self, clock: Clock) -> None:
        self.returned: dict[str, None] = {}  # The hosts whose return has no witness yet.
        self.none_heard = False  # Of the hosts that could be one.
        self.told = Timer(clock)


class LogLoss:
    def __init__(self, clock: Clock) -> None:
        self.doubt: int | None = None
        self.survey = 0  # The first that every host has to answer.
        self.asked = Timer(clock)


class Remembering:
    def __init__(self, clock: Clock) -> None:
        self.wanted = 0  # The position that every host is to remember.
        self.untold = False
        self.positions: list[float] | None = None  # What the hosts remember, sorted.
        self.waiting: dict[str, int] = {}  # For which position, by host.
        self.unsure: dict[str, None] = {}
        self.unvouched: dict[str, int] = {}  # Boots, by host.
        self.vouching = Timer(clock, "host")
        self.told = Timer(clock, "nobody")


# Storage


class Duties:
    def __init__(self, clock: Clock) -> None:
        self.changed = False
        self.basis: object = None
        self.told: dict[str, SlotDuties] = {}
        self.count = 0
        self.formatter = 0
        self.next_formatter = Timer(clock)
        self.sent = Timer(clock, "nobody")


class Readers:
    def __init__(self, clock: Clock) -> None:
        self.chosen: dict[str, dict[str, tuple[str, ...]]] = {}  # By the slot's host and storage.
        self.turns = Counter[str]()
        self.fruitless = Timer(clock, "host")


class Evidence:
    def __init__(self, clock: Clock) -> None:
        self.unread = Timer(clock)


class Echoes:
    def __init__(self, clock: Clock) -> None:
        self.storage: object = None  # As declared when `epoch` last rose.
        self.epoch = 0
        self.rounds = Counter[str]()
        self.again: dict[str, dict[str, None]] = {}  # Storage that is to be echoed again, by host.
        self.next_round = Timer(clock, "host")
        self.failing = Timer(clock, "host")


# Fencing


class SilentHosts:
    def __init__(self, clock: Clock) -> None:
        self.braked = False
        self.grace_until = float("-inf")  # After the brake is released.
        self.verdict_due = Timer(clock)
        self.proof_too_old = Timer(clock)


class Attempts:
    def __init__(self, clock: Clock) -> None:
        self.claims_asked: list[ClaimAsked] = []
        self.last_error: dict[str, str] = {}  # By host.
        self.failed_rounds: dict[str, tuple[int, float]] = {}  # How many, and when the last ended.
        self.job_sent = Timer(clock, "host")
        self.progress = Timer(clock, "host")  # Until the attempt's next stage is overdue.
        self.claim_open = Timer(clock, "host")


@dataclass
class DeviceCheck:
    occasion: tuple[int, tuple[str, ...]] | None = None  # The boot, and the devices' keys.
    round: int = 0  # Only the first answer of the latest round counts.
    awaited: bool = False
    failed: bool = False
    retry: float = FIRST_RETRY
    read_off: dict[str, OffReading | None] = field(default_factory=dict)


class DeviceChecks:
    def __init__(self, clock: Clock) -> None:
        self.by_host = defaultdict[str, DeviceCheck](DeviceCheck)
        self.next_check = Timer(clock, "host")
        self.off_reading = Timer(clock, "host")


class PowerOn:
    def __init__(self, clock: Clock) -> None:
        self.tries = Counter[str]()
        self.sent = Timer(clock, "host")
        self.back_off = Timer(clock, "host")


class SecondOpinion:
    def __init__(self, clock: Clock) -> None:
        self.misses: dict[str, int] = {}  # Checks in a row that had no answer.
        self.asked = Timer(clock, "host")


class Watchdog:
    def __init__(self, clock: Clock) -> None:
        self.remembered_at: dict[str, tuple[int, float]] = {}  # Which revocation, and when.
        self.due = Timer(clock, "host")
        self.overdue = Timer(clock, "host")


class WatchdogTerms:
    def __init__(self, clock: Clock) -> None:
        self.renewed = Timer(clock, "nobody")
        self.reset = Timer(clock, "nobody")
        self.release = Timer(clock, "host")


class Escalation:
    def __init__(self, clock: Clock) -> None:
        self.evacuation = Timer(clock, "host")
        self.rested = Timer(clock, "host")


# Resources


class Pacing:
    def __init__(self, clock: Clock) -> None:
        self.watches = 0  # Asked for in the spell that ends at `counted_until`.
        self.counted_until = float("-inf")
        self.new: dict[str, None] = {}  # Resources whose search has been put off.
        self.unwatched: dict[str, None] = {}  # And those whose `watch` has.
        self.pause = Timer(clock)
        self.patience = Timer(clock)


class Failures:
    def __init__(self, clock: Clock) -> None:
        self.back_off = Timer(clock, "resource")
        self.stop_again = Timer(clock, "resource")
        self.expiry = Timer(clock, "resource")


class Retries:
    def __init__(self, clock: Clock) -> None:
        self.due = Timer(clock, "resource")
        self.calm = Timer(clock, "resource")  # Until its failures are no longer recent.


class Renaming:
    def __init__(self, clock: Clock) -> None:
        self.patience = Timer(clock)


class Dependents:
    def __init__(self) -> None:
        self.basis: object = None  # The declared resources that `of` was made from.
        self.of: dict[str, list[str]] = {}


@dataclass
class SearchRound:
    """Resources that wait for the same answers."""

    number: int
    reach: Reach
    driver: Driver
    moved: bool
    began: float
    names: dict[str, None] = field(default_factory=dict)
    close_gate: dict[str, list[str]] = field(default_factory=dict)  # Of those, by host.


class Locate:
    def __init__(self, clock: Clock) -> None:
        self.number = 0  # Of the latest survey. An answer to one is an answer to all before it.
        self.unasked: dict[str, None] = {}
        self.reasons: dict[str, object] = {}
        self.round_of: dict[str, SearchRound] = {}
        self.rounds: list[SearchRound] = []
        self.surveyed = Timer(clock)
        self.survey_again = Timer(clock)


class QueuedWrites:
    def __init__(self, clock: Clock) -> None:
        self.landing = Timer(clock)


class Migrations:
    def __init__(self, clock: Clock) -> None:
        self.discarded = Timer(clock, "resource")
        self.fetching = Timer(clock, "resource")
        self.waiting: set[str] = set()  # For a job on their source.
        self.try_again = Timer(clock)
        self.told_waiting = Timer(clock)


# Guests


class Definitions:
    def __init__(self, clock: Clock) -> None:
        self.by_host = defaultdict[str, dict[str, Summary]](dict)  # By UUID.
        self.places: dict[str, tuple[tuple[str, str], ...]] = {}  # Host and UUID, by UUID or name.
        self.unreviewed: dict[str, None] = {}  # Resources.
        self.unasked = defaultdict[str, dict[str, None]](dict)  # Resources, by a host that is away.
        self.changed_hosts: dict[str, None] = {}
        self.first_found_on: dict[str, str] = {}  # For those that have never run.
        self.logged: dict[tuple[str, str], object] = {}  # By resource and host.
        self.blocked_on: dict[str, object] = {}  # What each last failed to boot from.
        self.asked = Timer(clock, "resource")
        self.autostart_asked = Timer(clock, "host")


class Unprotected:
    def __init__(self) -> None:
        self.basis: object = None  # The declared resources that the lists were made for.


class ProtectNew:
    def __init__(self, clock: Clock) -> None:
        self.tried = Timer(clock)  # By host and domain.


@dataclass
class InspectionRound:
    id: str
    answers: dict[str, Inspected] = field(default_factory=dict)  # By host.


class Inspections:
    def __init__(self, clock: Clock) -> None:
        self.command: object = None  # The one that the rounds are for.
        self.rounds: dict[str, InspectionRound] = {}  # By topic.
        self.number = 0
        self.asked = Timer(clock)
        self.patience = Timer(clock)
        self.listing = Timer(clock)  # For the hosts to list their domains.


class StartGate:
    def __init__(self, clock: Clock) -> None:
        self.known: dict[str, str] = {}  # The digest of each host's list of protected guests.
        self.behind: dict[str, None] = {}
        self.basis: object = None
        self.digest = ""  # Of the latest list.
        self.lists = {"": Protection()}  # By digest.
        self.changes: dict[str, Protect] = {}  # To the latest, by `since`.
        self.open_on: dict[str, dict[str, int]] = {}  # Guest, host that may start it, and boot.
        self.told = Timer(clock)
        self.pause = Timer(clock)
        self.told_to_close = Timer(clock, "resource")


# Health


class Readings:
    def __init__(self, clock: Clock) -> None:
        self.by_host: dict[str, Heartbeat] = {}
        self.with_hangs: dict[str, None] = {}  # Hosts.
        self.changes = 0
        self.told = Timer(clock)


class Troubles:
    def __init__(self, clock: Clock) -> None:
        self.basis: object = None  # What the latest verdicts were made from.
        self.any = False
        self.passing = False  # Some host waits for its storage.
        self.lost: list[str] = []  # The hosts that alone have lost a storage or their uplinks.
        self.lasted = Timer(clock)  # By host and storage.
        self.uplinks_returning = Timer(clock)


class Relief:
    def __init__(self, clock: Clock) -> None:
        self.tasks: dict[tuple[str, PlanKind], PeriodicTask] = {}  # By host and what it has lost.
        self.staying: dict[tuple[str, PlanKind], list[Unplaced]] = {}
        self.withheld: dict[tuple[str, PlanKind], list[str]] = {}
        self.tried = Timer(clock)


class HungGuests:
    def __init__(self, clock: Clock) -> None:
        self.counted = Timer(clock)
        self.allowed_again = Timer(clock)


# Scheduling


class Recovery:
    def __init__(self, clock: Clock) -> None:
        self.names: dict[str, None] = {}  # The resources that need a place.
        self.fresh = False  # Some have not been tried yet.
        self.batch = 0
        self.tried_at = -1  # The revision of the pool at the last try.
        self.searching = False  # In the background.
        self.urgent = False
        self.try_again = Timer(clock)
        self.gather = Timer(clock)
        self.unproven = False  # The last search left some out, and ran out of budget.
        self.depth = 0  # How many longer searches those have had.
        self.deepening = False  # The search that is under way is one.
        self.deepen = Timer(clock)


class Preempting:
    def __init__(self, clock: Clock) -> None:
        self.kept = Timer(clock)  # Both by the resource for which others were stopped.
        self.again = Timer(clock)
        self.waits: dict[tuple[Timer, str], None] = {}


class Drain:
    def __init__(self) -> None:
        self.tasks: dict[Hashable, PeriodicTask] = {}  # One for each job.


class Repair:
    def __init__(self, clock: Clock) -> None:
        self.repair = PeriodicTask(clock, "repair of placements")
        self.retry = PeriodicTask(clock, "retry of a migration")
        self.withheld: set[str] = set()


class Wishes:
    def __init__(self, clock: Clock) -> None:
        self.basis: object = None  # The declared rules.
        self.any = False  # Some of them are soft.
        self.review = PeriodicTask(clock, "review of soft rules", urgent=False)


class Balancing:
    def __init__(self, clock: Clock) -> None:
        self.review = PeriodicTask(clock, "balancing", urgent=False)
        self.pause = Timer(clock)
        self.advice: tuple[Advice, ...] = ()
        self.wishes: set[str] = set()  # The soft rules that are timed.
        self.wish_broken = Timer(clock)
        self.moved: set[str] = set()  # The resources that are timed.
        self.cool_down = Timer(clock, "nobody")


class Leasing:
    def __init__(self, clock: Clock) -> None:
        self.starts = PeriodicTask(clock, "start of leases")
        self.healing = PeriodicTask(clock, "healing of leases")
        self.waiting: set[str] = set()  # Due, and could not be honoured.
        self.next_date = Timer(clock)


class Reserve:
    def __init__(self, clock: Clock) -> None:
        self.review = PeriodicTask(clock, "tolerance", urgent=False)
        self.tolerance: Tolerance | None = None


# The whole site


class Deadline:
    def __init__(self, clock: Clock) -> None:
        self.basis: object = None  # The declared resources that `shares` was made from.
        self.shares: dict[str, float] = {}
        self.due = Timer(clock, "resource")


class Quorum:
    def __init__(self, clock: Clock) -> None:
        self.asked = Timer(clock)  # By host.


class Startup:
    def __init__(self, clock: Clock) -> None:
        self.wait = Timer(clock)  # For the hosts that are still dark.


# Execution and alerts


class Steps:
    def __init__(self) -> None:
        # The log's position, the count of changes in liveness, and the migrations that wait.
        self.seen_at = (0, 0, frozenset[str]())


class Orders:
    def __init__(self, clock: Clock) -> None:
        self.unsent: dict[int, int] = {}  # For each plan, the position of its first new order.
        self.sent = Timer(clock)  # By plan.
        self.in_time = Timer(clock)  # By resource and host: its agent lately said so.
        self.forget_sent = Timer(clock)  # By resource and host.
        self.cut_short = Timer(clock, "resource")
        self.unsure = Timer(clock, "resource")  # A host has just said that it cannot tell.
        self.reviewed = Timer(clock)


class Conditions:
    def __init__(self, clock: Clock) -> None:
        self.pending: dict[str, None] = {}  # The resources that have nowhere to run.
        self.pending_changed = True
        self.copies = Timer(clock, "resource")


class Delivery:
    def __init__(self, clock: Clock) -> None:
        self.tries = Counter[int]()  # By the alert's position.
        self.sent = Timer(clock)


class LeaderState:
    def __init__(self, clock: Clock) -> None:
        self.membership = Membership()
        self.agent_reports = AgentReports(clock)
        self.heartbeats = Heartbeats(clock)
        self.probes = Probes(clock)
        self.witnesses = Witnesses(clock)
        self.log_loss = LogLoss(clock)
        self.remembering = Remembering(clock)
        self.duties = Duties(clock)
        self.readers = Readers(clock)
        self.evidence = Evidence(clock)
        self.echoes = Echoes(clock)
        self.silent_hosts = SilentHosts(clock)
        self.attempts = Attempts(clock)
        self.device_checks = DeviceChecks(clock)
        self.power_on = PowerOn(clock)
        self.second_opinion = SecondOpinion(clock)
        self.watchdog = Watchdog(clock)
        self.watchdog_terms = WatchdogTerms(clock)
        self.escalation = Escalation(clock)
        self.pacing = Pacing(clock)
        self.failures = Failures(clock)
        self.retries = Retries(clock)
        self.renaming = Renaming(clock)
        self.dependents = Dependents()
        self.locate = Locate(clock)
        self.migrations = Migrations(clock)
        self.queued_writes = QueuedWrites(clock)
        self.definitions = Definitions(clock)
        self.unprotected = Unprotected()
        self.protect_new = ProtectNew(clock)
        self.inspections = Inspections(clock)
        self.start_gate = StartGate(clock)
        self.readings = Readings(clock)
        self.troubles = Troubles(clock)
        self.relief = Relief(clock)
        self.hung_guests = HungGuests(clock)
        self.recovery = Recovery(clock)
        self.preempting = Preempting(clock)
        self.drain = Drain()
        self.repair = Repair(clock)
        self.wishes = Wishes(clock)
        self.balancing = Balancing(clock)
        self.leasing = Leasing(clock)
        self.reserve = Reserve(clock)
        self.deadline = Deadline(clock)
        self.quorum = Quorum(clock)
        self.startup = Startup(clock)
        self.steps = Steps()
        self.orders = Orders(clock)
        self.conditions = Conditions(clock)
        self.delivery = Delivery(clock)
