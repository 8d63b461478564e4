"""What the operator declares. Memory is in MiB, durations in seconds, times in Unix seconds."""

from collections.abc import Container
from typing import Any, Literal

from msgspec import Struct, structs

from reberth.events.drivers import DRIVERS, Driver
from reberth.events.stored_xml import StoredXml

Mode = Literal["armed", "observe"]
Wanted = Literal["started", "stopped", "ignored"]
Tier = Literal["restart", "best-effort", "none"]
Op = Literal["start", "stop", "monitor", "migrate"]
Escalation = Literal["ignore", "ban", "stop", "block", "standby", "fence"]
Mobility = Literal["live", "restart", "never"]
Balance = Literal["off", "advise", "auto"]
Count = int | Literal["infinity"]
Rank = tuple[int, int]  # By tier, then by priority. Lower is more important.

_TIERS: dict[Tier, int] = {"restart": 0, "best-effort": 1, "none": 2}

MONITOR_INTERVAL = 10.0
TIMEOUTS: dict[Op, float] = {"start": 300.0, "stop": 120.0, "monitor": 20.0, "migrate": 1800.0}


class Spec(Struct, frozen=True, omit_defaults=True, gc=False):
    """Specs are never changed in place, so an unchanged object can key a cache."""


class Device(Spec, frozen=True):
    agent: str
    params: dict[str, str] = {}  # `env:` and `file:` references are resolved by the worker.


class FenceLevel(Spec, frozen=True):
    """Devices that must all read off, or else the path of the host's own watchdog."""

    devices: tuple[Device, ...] = ()
    watchdog: str | None = None


class Notifier(Spec, frozen=True):
    webhook: str | None = None  # A URL, or a reference to one.
    command: tuple[str, ...] = ()


class Settings(Spec, frozen=True):
    mode: Mode | None = None  # Left out: the live mode, and `armed` at first.
    tolerate: int = 0
    allow_overcommit: bool = False
    heartbeat: float = 1.0
    host_timeout: float = 30.0
    cpu_ratio: float = 4.0
    make_room: bool = True
    parallel_starts: int = 64  # Per host.
    parallel_migrations: int = 2  # Per host, counting both ends.
    unsafe_migration: bool = False
    migration_bandwidth: int = 0  # MiB/s for each migration; 0 for no limit.
    second_opinion: Literal["alert", "fence"] = "alert"  # For a silent host whose libvirt answers.
    agent_grace: float = 300.0  # For an agent that said it was stopping.
    fence_attempts: int = 3
    fence_timeout: float = 60.0  # Per call of a fence agent.
    fence_check: float = 3600.0  # Between checks of each fence device; 0 turns them off.
    watchdog_lease: float = 30.0
    lease_notice: float = 86400.0
    notify: tuple[Notifier, ...] = ()
    guest_state: str | None = None  # For NVRAM and TPM copies. None: beside the first file disk.
    power_on: bool = True  # After Reberth has switched a host off.
    boot_grace: float = 900.0  # After a cold start, for a powered host that has not reported.
    watchdog_timeout: float = 8.0  # Asked of each device. The wait rests on what it really has.
    protect_new: bool = False  # Protect each domain that is found running.
    balance: Balance = "advise"

    def chosen(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        values = structs.asdict(self)
        return {key: values[key] for key in DEFAULTS if values[key] != DEFAULTS[key]}

    def at_default(self, among: Container[str]) -> tuple[str, ...]:
        chosen = self.chosen()
        return tuple(key for key in DEFAULTS if key in among and key not in chosen)


# The mode is not stored with the settings: it has events of its own.
DEFAULTS = {key: value for key, value in structs.asdict(Settings()).items() if key != "mode"}


class HostSpec(Spec, frozen=True):
    memory: int | None = None
    cpus: int | None = None
    capacity: dict[str, int] = {}
    labels: dict[str, str] = {}
    uri: str | None = None
    fence: tuple[FenceLevel, ...] = ()
    migration_address: str | None = None
    uplinks: tuple[str, ...] | None = None  # None: the bridges that its guests use.

    @property
    def has_power_control(self) -> bool:
        return any(level.devices for level in self.fence)

    @property
    def watchdog(self) -> str | None:
        return next((level.watchdog for level in self.fence if level.watchdog), None)


class StorageSpec(Spec, frozen=True):
    """Shared storage with a slot for each host: a directory, a block device or an RBD image."""

    path: str | None = None
    rbd: str | None = None  # "pool/image".
    hosts: tuple[str, ...] = ()  # Those that can use it. Left out: all.
    ceph_user: str | None = None  # None: admin.
    ceph_conf: str | None = None  # None: where Ceph's own tools look.

    def serves(self, host: str) -> bool:
        return not self.hosts or host in self.hosts


class OpSpec(Spec, frozen=True):
    """None means the default of that op."""

    interval: float | None = None
    timeout: float | None = None
    max_fail_ignore: Count = 0
    max_fail_restart: Count | None = None
    fail_escalation: Escalation | None = None

    @property
    def is_written(self) -> bool:
        """The operator has said what its failures lead to."""
        return self.max_fail_restart is not None or self.fail_escalation is not None


_DEFAULT_OP = OpSpec()


class ResourceSpec(Spec, frozen=True):
    driver: Driver = "libvirt"
    xml: str | None = None  # The domain's XML itself, not a path.
    stored_xml: StoredXml | None = None  # In the log and the state, in place of `xml`.
    domain: str | None = None  # Its libvirt name, where that is not the resource's name.
    command: tuple[str, ...] = ()
    agent: str | None = None
    params: dict[str, str] = {}
    health: tuple[str, ...] = ()  # A command that each monitor also runs.
    memory: int = 0
    cpus: int = 0
    needs: dict[str, int] = {}
    ha: Tier = "restart"
    state: Wanted | None = None  # Left out: the live state, and `started` at first.
    host: str | None = None
    priority: int = 0
    after: tuple[str, ...] = ()
    failback: bool = False
    tenant: str | None = None
    reservation: str | None = None
    migrate: Mobility | None = None
    on_guest_shutdown: Literal["stay-stopped", "restart"] = "stay-stopped"
    failure_timeout: float | None = None
    ops: dict[Op, OpSpec] = {}
    start_period: float = 300.0  # For which `health` may fail after a start.
    storage: tuple[str, ...] | None = None  # What it needs. None: as its disks show.
    guest_agent: bool = False
    preemptible: bool = False  # It may be stopped to recover a resource that outranks it.

    @property
    def rank(self) -> Rank:
        return _TIERS[self.ha], -self.priority

    def op(self, op: Op) -> OpSpec:
        return self.ops.get(op, _DEFAULT_OP)

    def timeout(self, op: Op) -> float:
        return self.op(op).timeout or TIMEOUTS[op]

    @property
    def monitor_interval(self) -> float:
        return self.op("monitor").interval or MONITOR_INTERVAL

    @property
    def mobility(self) -> Mobility:
        return self.migrate or ("live" if DRIVERS[self.driver].migrates_live else "never")

    @property
    def is_guest(self) -> bool:
        return DRIVERS[self.driver].lists_guests


class RuleSpec(Spec, frozen=True):
    type: str
    resources: tuple[str, ...]
    strict: bool = True
    enabled: bool = True
    comment: str = ""
    options: dict[str, Any] = {}  # The type's own keys as plain data, such as `hosts` or `by`.


class LeaseSpec(Spec, frozen=True):
    tenants: tuple[str, ...]
    hosts: tuple[str, ...] = ()
    count: int | None = None
    match: dict[str, str] = {}
    confine: bool = True
    start: float | None = None
    end: float | None = None


class PoolSpec(Spec, frozen=True):
    settings: Settings = Settings()
    hosts: dict[str, HostSpec] = {}
    resources: dict[str, ResourceSpec] = {}
    rules: dict[str, RuleSpec] = {}
    leases: dict[str, LeaseSpec] = {}
    storage: dict[str, StorageSpec] = {}
