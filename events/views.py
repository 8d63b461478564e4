"""The state as it is published for workers, `status` and the dashboard."""

from collections.abc import Container, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from reberth.events.drivers import Driver
from reberth.events.facts import PlanOutcome, Service, StepOutcome
from reberth.events.jobs import Claimant
from reberth.events.load import STALE_AFTER, AdviceView, HostLoad
from reberth.events.orders import Order
from reberth.events.spec import FenceLevel, Mode, Notifier, Op, Tier, Wanted
from reberth.events.steps import Step, Tolerance, Unplaced

HostState = Literal["unknown", "up", "lost", "isolated", "quarantined", "fenced"]
ResourceState = Literal[
    "running",
    "starting",
    "stopping",
    "migrating",
    "paused",
    "stopped",
    "pending",
    "blocked",
    "unknown",
]
DomainState = Literal["running", "shut-off"]


class HostView(Struct, frozen=True, gc=False):
    state: HostState
    maintenance: bool
    service: Service
    reason: str | None
    fencing: bool  # An attempt, a drill or a watchdog's wait is under way.
    memory: int | None
    cpus: int | None
    memory_used: int
    cpus_used: int
    resources: int
    labels: dict[str, str]
    lease: str | None
    boot: int
    drivers: tuple[str, ...]
    version: str
    unprotected: dict[str, DomainState] = {}  # Its domains that are not in the pool.
    watchdog: Literal["armed", "released"] | None = None
    slots: tuple[str, ...] = ()  # The storage on which its slot is in use.


class ResourceView(Struct, frozen=True, gc=False):
    state: ResourceState
    host: str | None
    reason: str | None
    failures: dict[str, dict[Op, int]]
    wanted: Wanted
    settled: bool  # Nothing more happens to it until something else changes.
    to: str | None
    ha: Tier
    driver: Driver
    memory: int
    cpus: int
    tenant: str | None
    also_on: tuple[str, ...] = ()  # Where it runs as well, which it never should.
    last_failure: int = 0  # Its position in the log.
    former_names: dict[str, int] = {}  # Each with the position up to which it was the resource's.


class AlertView(Struct, frozen=True):
    code: str
    message: str
    subject: str = ""
    since: float = 0.0


class StepView(Struct, frozen=True, gc=False):
    step: Step
    state: Literal["waiting", "ordered"] | StepOutcome
    reason: str = ""


class PlanView(Struct, frozen=True):
    id: int
    kind: str
    why: str
    state: Literal["open"] | PlanOutcome
    made_at: float
    steps: tuple[StepView, ...]
    unplaced: tuple[Unplaced, ...]


class RuleView(Struct, frozen=True):
    type: str
    resources: tuple[str, ...]
    strict: bool
    state: Literal["enabled", "disabled", "ineffective", "contradictory"]
    comment: str
    broken: str | None = None  # How a soft rule is not met.


class LeaseView(Struct, frozen=True):
    state: Literal["future", "waiting", "active", "ended"]
    hosts: tuple[str, ...]
    tenants: tuple[str, ...]
    confine: bool
    start: float | None
    end: float | None


class Vitals(Struct, frozen=True):
    """What only the running leader knows. It is published about once a second, never logged."""

    leader: str
    at: float
    tolerance: Tolerance | None = None
    progress: dict[str, float] = {}  # Migrations under way.
    worst_gaps: dict[str, float] = {}  # The longest silences that ended, by host.
    malformed: dict[str, int] = {}  # Entries set aside, by inbox or stream.
    undeclared: tuple[str, ...] = ()  # Agents whose hosts are not in the pool.
    ends_in: dict[str, float] = {}  # The estimated seconds left of migrations under way.
    advice: tuple[AdviceView, ...] = ()  # What balancing would do now.
    load: dict[str, HostLoad] = {}  # By host. It is large, so only `status` fills it in.

    def with_load(self, stored: Mapping[str, HostLoad], hosts: Container[str]) -> "Vitals":
        fresh = (
            n for n, load in stored.items() if n in hosts and abs(self.at - load.at) <= STALE_AFTER
        )
        return replace(self, load={name: stored[name] for name in fresh})


class PoolView(Struct, frozen=True):
    mode: Mode
    position: int
    at: float
    tolerate: int
    heartbeat: float
    alerts: tuple[AlertView, ...]
    leases: dict[str, LeaseView]


class Unprotected(Struct, frozen=True):
    domain: str
    host: str


def unprotected_on(hosts: Mapping[str, HostView]) -> tuple[Unprotected, ...]:
    return tuple(
        Unprotected(domain, name) for name in sorted(hosts) for domain in hosts[name].unprotected
    )


def broken_among(rules: Mapping[str, RuleView]) -> tuple[str, ...]:
    return tuple(sorted(name for name, rule in rules.items() if rule.broken))


class Status(Struct, frozen=True):
    """`status --json`, and `replay --json` for any moment."""

    mode: Mode
    hosts: dict[str, HostView]
    resources: dict[str, ResourceView]
    alerts: tuple[AlertView, ...]
    position: int
    at: float
    tolerate: int
    plans: tuple[PlanView, ...]  # The open ones.
    rules: dict[str, RuleView]
    leases: dict[str, LeaseView]
    vitals: Vitals | None = None  # None in a replay, and when no controller has led yet.
    unprotected: tuple[Unprotected, ...] = ()
    broken_wishes: tuple[str, ...] = ()


class Target(Struct, frozen=True):
    """One host, as the workers need it."""

    boot: int
    incarnation: int
    fence: tuple[FenceLevel, ...]  # The power levels that may be called.
    uri: str | None
    timeout: float  # Per call of a fence agent.
    attempt: int | None  # The fence attempt that is wanted now and that nobody has claimed.
    claims: dict[str, Claimant]
    power_on: bool  # It is to be switched on again, and nobody has claimed that.
    trusted: tuple[str, ...] = ()  # The keys of the devices whose "off" counts.
    running: bool = False  # It ran when the attempt was ordered, so no device may read off yet.


class Message(Struct, frozen=True):
    """An alert, or its end, on its way to the notifiers."""

    alert: AlertView
    resolved: bool
    incident: int  # The position at which the alert was raised.
    notifiers: tuple[Notifier, ...]


class Publication(Struct, frozen=True):
    """What changed since the last one; None removes. With `whole`, it replaces everything."""

    pool: PoolView
    whole: bool
    hosts: dict[str, HostView | None]
    resources: dict[str, ResourceView | None]
    rules: dict[str, RuleView] | None  # All of them, when any changed.
    plans: dict[int, PlanView | None]  # Open plans, and the latest that ended.
    orders: dict[int, dict[str, Order | None]]  # By plan, then by "HOST/RESOURCE".
    targets: dict[str, Target | None]
    outbox: dict[int, Message | None]
