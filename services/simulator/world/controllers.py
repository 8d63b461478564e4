"""A controller's process: the production `Controller`, stepped when the real one would be."""

import math
from collections.abc import Callable

from reberth.events.errors import ReberthError
from reberth.events.reports import Heartbeat, Report
from reberth.services.controller.engine import Engine
from reberth.services.controller.runtime.controller import Controller
from reberth.services.controller.turn import BackgroundResult, BackgroundWork, Now
from reberth.services.simulator.world.clock import EPOCH, Alarm, Clock, FaultTiming, WriteFault
from reberth.services.simulator.world.server import Server
from reberth.services.simulator.world.store import MemoryStore

_SOON = 0.001
_ROUND = 0.2  # Plain heartbeats are read together, which is most of the simulator's speed.


class _Killed(BaseException):
    """Unwinds a step whose process died in the middle of it."""


class ControllerProcess:
    def __init__(self, name: str, server: Server, clock: Clock, timing: FaultTiming) -> None:
        self.name = name
        self.alive = True
        self.paused = False
        self.skew = 0.0  # Of its wall clock.
        self.store = MemoryStore(server, clock, timing, self._interrupt)
        self._server, self._clock, self._timing = server, clock, timing
        self._controller = Controller(self.store, name, self._now, self._ask, worked=lambda: 0.0)
        self._alarm = Alarm(clock, self._step)
        self._stepping = False
        self._echoes: dict[str, str | None] = {}
        server.readers.append(self)
        self.wake()

    @property
    def engine(self) -> Engine | None:
        """While it believes that it leads, and is between two steps."""
        return self._controller.engine if self.alive and not self._stepping else None

    @property
    def is_at_head(self) -> bool:
        """A position alone does not say so: a failover may have replaced the events before it."""
        return self._controller.head == self._server.data.head

    def kill(self) -> None:
        if self.alive:
            self.alive = False
            self._server.readers.remove(self)

    def stop(self) -> None:
        self._controller.resign()
        self.kill()

    def resume(self) -> None:
        self.paused = False
        self.wake()

    def wake(self) -> None:
        self._alarm.set(self._clock.now + _SOON)

    def hear(self, host: str, report: Report) -> None:
        if self._controller.engine is None:
            return
        self.store.receive(host, report)
        if type(report) is not Heartbeat:
            self.wake()
        elif self._echoes.get(host) == report.surveyed:
            self._alarm.set((math.floor(self._clock.now / _ROUND) + 1) * _ROUND)
        else:
            self._echoes[host] = report.surveyed
            self.wake()

    def _step(self) -> None:
        if self.paused or self._stepping or not self.alive:
            return
        self._stepping = True
        try:
            due = self._controller.step()
        except _Killed:
            return
        finally:
            self._stepping = False
        self._alarm.set(max(due, self._clock.now + _SOON))

    def _interrupt(self, fault: WriteFault, seconds: float) -> None:
        if fault == "death":
            self.kill()
        else:
            self._clock.run(seconds)
        if not self.alive:
            raise _Killed

    def _now(self) -> Now:
        now = self._clock.now
        return Now(now, EPOCH + now + self.skew)

    def _ask(self, question: BackgroundWork, deliver: Callable[[BackgroundResult], None]) -> None:
        def answer() -> None:
            try:
                deliver(BackgroundResult(question.id, question.work()))
            except ReberthError as refusal:  # Any other error is a bug, and ends the simulation.
                deliver(BackgroundResult(question.id, None, refusal))
            self.wake()

        self._clock.after(self._timing.takes("think"), answer)
