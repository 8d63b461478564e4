"""A host's watchdog: once fed, it resets the host unless it is fed again in time."""

import math

from reberth.services.simulator.world.hosts import Host

TIMEOUT = 10.0


class Watchdog:
    def __init__(self, host: Host, device: str) -> None:
        self.device = device
        self._host = host
        self._fires_at = math.inf

    def feed(self) -> float:
        self._fires_at = self._host.site.clock.now + TIMEOUT
        self._host.later(TIMEOUT, self._check, routine=True)
        return TIMEOUT

    def disarm(self) -> None:
        self._fires_at = math.inf

    def _check(self) -> None:
        if self._host.site.clock.now >= self._fires_at:
            self._host.site.recorder.saw(f"the watchdog of {self._host.name} fires")
            self._host.power_off()
            self._host.power_on()
