"""Whether a host whose lease was revoked must by now be reset or in quarantine. Nothing here acts.

It feeds its watchdog until its lease and each slot in its terms have run out. Both run from a
sign of life: the heartbeat that a renewal answered, or a beat that it wrote before reading clean.
"""

from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import NamedTuple

from reberth.events.slots import SlotReading
from reberth.events.watchdog_timing import until_reset


class Evidence(NamedTuple):
    timeout: float | None  # The device's real one. None: it is not armed, or may be released.
    validity: float  # The longest that it was given in this boot.
    unrenewed_for: float  # At least.
    revoked_for: float | None  # Since the revocation was remembered. None: it is not yet.
    unsure: bool = False
    slots: Mapping[str, Collection[SlotReading]] = {}  # Each that it may feed from.


class Awaited(Enum):
    ARMING = auto()
    VOUCHERS = auto()
    REMEMBERING = auto()
    POISON = auto()
    TIME = auto()


def awaited(host: Evidence) -> Awaited | None:
    """None: it is proven."""
    disclaimed = any(each.health.disclaimed for some in host.slots.values() for each in some)
    if host.timeout is None or disclaimed:
        return Awaited.ARMING
    if host.unsure:
        return Awaited.VOUCHERS
    if host.revoked_for is None:
        return Awaited.REMEMBERING
    reset = until_reset(host.timeout)
    for readings in host.slots.values():
        poisoned = [each for each in readings if each.poisoned_for is not None and not each.fault]
        if not poisoned:
            return Awaited.POISON
        advances = any(each.advanced and each.still_for < host.validity for each in readings)
        if advances or not any(_has_run_out(each, host.validity, reset) for each in poisoned):
            return Awaited.TIME
    return Awaited.TIME if time_left(host, host.timeout) > 0 else None


def _has_run_out(slot: SlotReading, validity: float, reset: float) -> bool:
    return slot.still_for >= validity + reset and (slot.poisoned_for or 0) >= reset


def time_left(host: Evidence, timeout: float) -> float:
    """By the leader's own clock."""
    lease_left = host.validity - host.unrenewed_for
    return until_reset(timeout) + max(lease_left, -(host.revoked_for or 0))
