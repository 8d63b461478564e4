"""The alerts that the controller raises. They are only shown: no decision reads one."""

from enum import StrEnum
from typing import NamedTuple


class Alert(StrEnum):
    # About the pool.
    UNFIT_SERVER = "unfit-server"
    REDIS_FILLING = "redis-filling"
    HISTORY_DOUBTED = "history-doubted"
    MASS_FAILURE = "mass-failure"
    AWAITING_HOSTS = "awaiting-hosts"
    ORDER_OVERDUE = "order-overdue"
    RESOURCES_PENDING = "resources-pending"
    OVERCOMMITTED = "overcommitted"
    INTERNAL_ERROR = "internal-error"
    SITE_DOWN = "site-down"
    STORAGE_DOWN = "storage-down"
    UPLINKS_DOWN = "uplinks-down"
    # About a host; see `ABOUT_HOSTS`.
    HOST_HELD = "host-held"
    HOST_KEPT_OUT = "host-kept-out"
    HOST_DARK = "host-dark"
    FENCE_FAILED = "fence-failed"
    FENCE_UNCLAIMED = "fence-unclaimed"
    FENCE_DEVICE = "fence-device"
    FENCE_MISREADS = "fence-misreads"
    FENCE_UNFIT = "fence-unfit"
    CLAIM_OVERDUE = "claim-overdue"
    DRILL_FAILED = "drill-failed"
    RETIRED_BOOT = "retired-boot"
    NAME_CONFLICT = "name-conflict"
    DRIVER_UNREACHABLE = "driver-unreachable"
    UNSAFE_DOMAIN = "unsafe-domain"
    NO_SECOND_OPINION = "no-second-opinion"
    STORAGE_LOST = "storage-lost"
    UPLINK_LOST = "uplink-lost"
    RESOURCES_STRANDED = "resources-stranded"
    SLOT_UNUSABLE = "slot-unusable"
    WATCHDOG_WAITS = "watchdog-waits"
    WATCHDOG_ARMED = "watchdog-armed"
    HOST_QUARANTINED = "host-quarantined"
    # About the members that carry the control plane.
    NO_REDUNDANCY = "no-redundancy"
    CARRIER_DOWN = "carrier-down"
    CERTIFICATE = "certificate"
    BACKUP_FAILED = "backup-failed"
    MEMBER_TROUBLE = "member-trouble"
    # About a resource.
    CRASH_LOOP = "crash-loop"
    RESOURCE_RETRYING = "resource-retrying"
    SECRET_UNREADABLE = "secret-unreadable"
    DUPLICATE = "duplicate"
    GUEST_PAUSED = "guest-paused"
    GUEST_HUNG = "guest-hung"
    MISPLACED = "misplaced"
    MIGRATION_WAITING = "migration-waiting"
    RESOURCE_BLOCKED = "resource-blocked"
    RESOURCE_HALTED = "resource-halted"
    RESOURCE_DEFINITION = "resource-definition"
    RESOURCE_OVERRULED = "resource-overruled"
    # About a rule or a lease.
    RULE_SET_ASIDE = "rule-set-aside"
    LEASE_WAITING = "lease-waiting"
    LEASE_DEGRADED = "lease-degraded"
    LEASE_ENDING = "lease-ending"

    def key(self, subject: str) -> str:
        """Its key in the state's `alerts`."""
        return f"{self.value} {subject}"


class Condition(NamedTuple):
    """An alert that is found outside the engine."""

    code: Alert
    subject: str
    message: str


ABOUT_MEMBERS = (
    Alert.NO_REDUNDANCY,
    Alert.CARRIER_DOWN,
    Alert.CERTIFICATE,
    Alert.BACKUP_FAILED,
    Alert.MEMBER_TROUBLE,
)
ABOUT_HOSTS = (
    Alert.HOST_HELD,
    Alert.HOST_KEPT_OUT,
    Alert.HOST_DARK,
    Alert.FENCE_FAILED,
    Alert.FENCE_UNCLAIMED,
    Alert.FENCE_DEVICE,
    Alert.FENCE_MISREADS,
    Alert.FENCE_UNFIT,
    Alert.CLAIM_OVERDUE,
    Alert.DRILL_FAILED,
    Alert.RETIRED_BOOT,
    Alert.NAME_CONFLICT,
    Alert.DRIVER_UNREACHABLE,
    Alert.UNSAFE_DOMAIN,
    Alert.NO_SECOND_OPINION,
    Alert.STORAGE_LOST,
    Alert.UPLINK_LOST,
    Alert.RESOURCES_STRANDED,
    Alert.SLOT_UNUSABLE,
    Alert.WATCHDOG_WAITS,
    Alert.WATCHDOG_ARMED,
    Alert.HOST_QUARANTINED,
)
