"""A host's watchdog: once fed, it resets the host unless it is fed again in time."""

import math

from reberth.services.agent.tasks import Armed
from reberth.services.simulator.world.hosts import Host


class Watchdog:
    def __init__(self, host: Host, device: str) -> None:
        self.device = device
        self._host = host
        self._fires_at = math.inf
        self._checked_in = 0  # The boot in which a check is still to come.

    def feed(self, timeout: float) -> Armed:
        if self._host.boot != self._checked_in:
            self._checked_in = self._host.boot
            self._host.later(timeout, self._check, routine=True)
        self._fires_at = self._host.site.clock.now + timeout
        return Armed(timeout)

    def disarm(self) -> None:
        self._fires_at = math.inf

    def _check(self) -> None:
        host, left = self._host, self._fires_at - self._host.site.clock.now
        if left == math.inf:
            self._checked_in = 0
        elif left > 1e-6:
            host.later(left, self._check, routine=True)
        else:
            host.site.recorder.saw(f"the watchdog of {host.name} fires")
            host.site.recorder.asked("reset", host.name).ok = True
            host.power_off()
            host.power_on()
