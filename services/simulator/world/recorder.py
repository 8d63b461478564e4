"""Record a simulation: the events of the log, and what the hosts really did."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from reberth.events import chain
from reberth.events.facts import Event
from reberth.events.sentences import sentence
from reberth.services.projector.fold import fold, replay
from reberth.services.projector.state import State
from reberth.services.simulator.world.clock import Clock

Asked = Literal["start", "stop", "migrate", "fence", "power-on", "reset", "pause", "resume"]


class Violation(Exception):
    """A safety check failed. It is no `ReberthError`, which the product itself might catch."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message


class Action(Struct, kw_only=True, omit_defaults=True):
    """What a host or a fence device was asked to do. `ok` is false until that has succeeded."""

    op: Asked
    resource: str | None = None
    host: str
    to: str | None = None
    ok: bool
    at: float  # Seconds since the scenario began.


@dataclass(slots=True)
class Line:
    at: float
    what: Event | str  # Text is the truth, which the controller may never learn.

    @property
    def text(self) -> str:
        return self.what if isinstance(self.what, str) else sentence(self.what)


class Recorder:
    def __init__(self, clock: Clock) -> None:
        self.state = State()
        self.lines: list[Line] = []
        self.actions: list[Action] = []
        self.changed_at = 0.0
        self.rewinds = 0
        self.followers: list[Callable[[Event], None]] = []
        self._clock = clock

    def appended(self, entries: Iterable[bytes]) -> None:
        for event in map(chain.decode, entries):
            fold(self.state, event)
            self.saw(event)
            for follow in self.followers:
                follow(event)

    def rewound(self, log: list[bytes]) -> None:
        self.saw(f"Redis loses every event after {len(log)}")
        self.rewinds += 1
        self.state = replay(chain.decode_all(log))

    def saw(self, what: Event | str) -> None:
        self.changed_at = self._clock.now
        self.lines.append(Line(self._clock.now, what))

    def asked(
        self, op: Asked, host: str, resource: str | None = None, to: str | None = None
    ) -> Action:
        at = round(self._clock.now, 3)
        self.actions.append(Action(op=op, resource=resource, host=host, to=to, ok=False, at=at))
        return self.actions[-1]
