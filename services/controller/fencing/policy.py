"""Whether to cut the power of a silent host (safety rules 6, 7 and 11). Nothing here acts."""

from enum import Enum, auto
from typing import Literal, NamedTuple

from reberth.events.slots import SlotVerdict
from reberth.events.spec import Settings

OPINION_OVERDUE = 30.0


class Evidence(NamedTuple):
    """What is known of one lost host. Times are the leader's monotonic ones."""

    silent_since: float
    patience: float  # The silence that it is allowed.
    reads_off: bool = False  # A trusted fence level says so, and nothing says otherwise.
    can_be_fenced: bool = True
    retry_at: float | None = None  # If every attempt so far has failed.
    booting: bool = False  # The other hosts have just booted.
    in_maintenance: bool = False  # Emptied, and nothing waits to hear from it.
    site_down: bool = False  # Between `shutdown` and `startup`.
    contested: bool = False  # Two machines claim its name.
    agent_left: bool = False  # Its agent said that it was stopping.
    second_opinion: Literal["none", "awaited", "alive", "dead"] = "none"  # Its hypervisor's.
    slot: SlotVerdict | Literal["awaited"] | None = None  # What other hosts read in it.
    slot_unread: bool = False  # That is an old reading, and there is no newer.
    mass_failure: bool = False
    grace_until: float = float("-inf")  # After a mass failure, hosts come back one by one.
    armed: bool = True


class Cause(Enum):
    READS_OFF = auto()
    SILENT = auto()


class Reason(Enum):
    MAINTENANCE = auto()
    SITE_DOWN = auto()
    CONTESTED = auto()
    AGENT_STOPPED = auto()
    BOOTING = auto()
    ISOLATED = auto()
    WAS_ISOLATED = auto()
    MASS_FAILURE = auto()
    NO_FENCE_DEVICE = auto()
    STILL_ANSWERS = auto()
    NO_OPINION = auto()
    NOT_ARMED = auto()  # It would be fenced otherwise.
    FENCE_FAILED = auto()


class Fence(NamedTuple):
    cause: Cause


class Wait(NamedTuple):
    """It has a little longer, which calls for no alert."""

    until: float | None = None  # None: until the second opinion comes.


class Hold(NamedTuple):
    reason: Reason
    until: float | None = None  # None: until the evidence changes.


Verdict = Fence | Wait | Hold


def verdict(host: Evidence, settings: Settings, now: float) -> Verdict:
    if host.in_maintenance:
        return Hold(Reason.MAINTENANCE)
    if host.site_down:
        return Hold(Reason.SITE_DOWN)
    if host.contested:
        return Hold(Reason.CONTESTED)
    # A host that is off already has nothing to lose.
    if not host.reads_off and (spared := _spared(host, settings, now)) is not None:
        return spared
    if not host.armed:
        return Hold(Reason.NOT_ARMED)
    if host.reads_off:
        return Fence(Cause.READS_OFF)
    if host.retry_at is not None and now < host.retry_at:
        return Hold(Reason.FENCE_FAILED, host.retry_at)
    return Fence(Cause.SILENT)


def _spared(host: Evidence, settings: Settings, now: float) -> Wait | Hold | None:
    if host.slot == "isolated":
        return Hold(Reason.WAS_ISOLATED if host.slot_unread else Reason.ISOLATED)
    if back_by := excused_until(host.agent_left, host.silent_since, settings, now):
        return Hold(Reason.AGENT_STOPPED, back_by)
    if host.booting and now < (up_by := host.silent_since + settings.boot_grace):
        return Hold(Reason.BOOTING, up_by)
    if host.mass_failure:
        return Hold(Reason.MASS_FAILURE)
    if not host.can_be_fenced:
        return Hold(Reason.NO_FENCE_DEVICE)
    timeout = host.silent_since + host.patience
    if now < (until := max(timeout, host.grace_until)):
        return Wait(until)
    if host.slot == "awaited" and now < timeout + OPINION_OVERDUE:
        return Wait(timeout + OPINION_OVERDUE)
    if host.slot in ("stranded", "quarantined"):  # It is alive, and its guests are of no use.
        return None
    if host.second_opinion == "alive":
        return Hold(Reason.STILL_ANSWERS)
    retry_is_far = host.retry_at is not None and now < host.retry_at  # It is asked anew for that.
    if host.second_opinion == "awaited" and not retry_is_far:
        return Hold(Reason.NO_OPINION) if now > timeout + OPINION_OVERDUE else Wait()
    return None


def excused_until(agent_left: bool, since: float, settings: Settings, now: float) -> float | None:
    """The brake and the verdict must agree on this to the last digit."""
    back_by = since + settings.agent_grace
    return back_by if agent_left and now < back_by else None


def is_mass_failure(silent: int, in_service: int, any_heard: bool) -> bool:
    """So many hosts are silent that the fault may be ours."""
    return not any_heard or (silent >= 2 and 2 * silent >= in_service)
