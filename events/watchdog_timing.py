"""The watchdog's and the slots' timing, all derived here so that these always hold:

    validity > max(watchdog-lease, host-timeout) + the time between renewals
    wait     > validity + 2 * the device's real timeout

The first lets a host ride out any silence that the pool allows it. The second outlasts its last
feeding, even if the agent stalled between deciding to feed and feeding.
"""

from reberth.events.spec import Settings

LEAST_TIMEOUT, MOST_TIMEOUT = 5.0, 600.0
MARGIN = 5.0  # For clocks that drift.


def interval(settings: Settings) -> float:
    """Between renewals of a lease, and between the beats in a slot."""
    return max(settings.heartbeat, settings.host_timeout / 15)


def validity(settings: Settings) -> float:
    """For which a renewal, or a slot that read clean, lets a host feed its watchdog."""
    return max(settings.watchdog_lease, settings.host_timeout) + 1.5 * interval(settings)


def until_reset(timeout: float) -> float:
    """From the end of the last validity until the host is surely reset or in quarantine."""
    return 2 * timeout + MARGIN
