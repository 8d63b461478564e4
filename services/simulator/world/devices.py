"""A host's fence devices. Like real ones, they obey whoever calls, however late."""

from collections.abc import Callable

from reberth.events.spec import Device, FenceLevel
from reberth.services.simulator.world.hosts import Host
from reberth.workers.jobs.requests import CallDevice, Reading


class Devices:
    def __init__(self, host: Host, levels: tuple[FenceLevel, ...]) -> None:
        self.levels: list[tuple[int, FenceLevel]] = []  # With their numbers, from 1.
        self.broken: set[int] = set()  # Levels, from 1.
        self.lying = False  # `off` succeeds and does nothing.
        self.misreading: list[Device] = []  # They read off whatever is true, and switch nothing.
        self.slowness: float | None = None
        self.on_cut: Callable[[Host, str | None], None] = lambda host, claim: None
        self._host = host
        self._open_feeds: list[Device] = []
        self.declare(levels)

    def declare(self, levels: tuple[FenceLevel, ...]) -> None:
        """Earlier devices stay wired, since the `apply` may be refused or lost."""
        self.levels += [each for each in enumerate(levels, start=1) if each not in self.levels]

    def mend(self) -> None:
        self.broken, self.lying, self.misreading, self.slowness = set(), False, [], None

    def restore_power(self) -> None:
        self._open_feeds = []
        self._host.power_on()

    def call(self, request: CallDevice, reply: Callable[[Reading], None]) -> None:
        site, action = self._host.site, None
        if request.action != "status":
            action = site.recorder.asked(
                "fence" if request.action == "off" else "power-on", self._host.name
            )
        usual = site.timing.takes("switch" if action else "status")
        timed_out = self.slowness is not None and self.slowness > request.timeout

        def answer() -> None:
            reading = Reading("unknown", "timed out") if timed_out else self._obey(request)
            if action:
                action.ok = not reading.problem
            # The answer takes time too, in which the host may be switched on again.
            site.clock.after(site.timing.takes("message"), lambda: reply(reading))

        site.clock.after(min(self.slowness or usual, request.timeout), answer)

    def _obey(self, request: CallDevice) -> Reading:
        host, device = self._host, request.device
        holders = (n for n, level in self.levels if device in level.devices)
        if all(number in self.broken for number in holders):
            return Reading("unknown", "the simulated device does not answer")
        if device in self.misreading:
            if request.action == "on":
                return Reading("unknown", "the simulated device still reads off")
            return Reading("off")
        if request.action == "status":
            return Reading("on" if host.powered and device not in self._open_feeds else "off")
        if request.action == "on":
            self._open_feeds = [each for each in self._open_feeds if each != device]
            if not self._starved():
                host.power_on()
            return Reading("on")
        if not self.lying:
            self._open_feeds.append(device)
            if host.powered and self._starved():
                self.on_cut(host, request.claim)
                host.power_off()
        return Reading("off")

    def _starved(self) -> bool:
        feeds = (level.devices for _, level in self.levels if level.devices)
        return any(all(device in self._open_feeds for device in level) for level in feeds)
