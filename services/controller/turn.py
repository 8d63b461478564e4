"""What goes into one turn of the engine, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reberth.events.alerts import Condition
from reberth.events.commands import Command, Outcome
from reberth.events.facts import Event
from reberth.events.jobs import Job, Note
from reberth.events.orders import ToAgent
from reberth.events.reports import Report


class Now(NamedTuple):
    monotonic: float  # Measures silence and every wait.
    wall: float  # Stamps events, and times leases and the expiry of failures.


class Elected(NamedTuple):
    """The first input of every engine."""

    leader: str
    server: str  # Redis's run id.
    intact: bool = False  # This controller found its own last confirmed position in the log.
    last_led: float | None = None  # When the vitals were last published.


class ContactLost(NamedTuple):
    """The controller reconnected or was paused, so silence up to now says nothing."""


class ServerChecked(NamedTuple):
    """How Redis is doing. Given when that changes."""

    problems: tuple[str, ...]  # What makes it unfit to arm a pool on. Empty in a trial.
    nearly_full: int | None = None  # Its limit in bytes, if it is close to that.
    unarchived: str | None = None  # Why the log cannot be archived.
    members: tuple[Condition, ...] | None = None  # What is wrong with them. None: not known yet.


class Heard(NamedTuple):
    host: str
    report: Report


class SentEarlier(NamedTuple):
    """A host's last report from before this leader listened."""

    host: str
    report: Report


class Malformed(NamedTuple):
    source: str  # A host's name, "commands" or "notes".


class BackgroundWork(NamedTuple):
    """Planning for a background thread. `work` is pure and reads only copies."""

    id: int
    work: Callable[[], Any]
    urgent: bool  # Somebody is waiting; the rest may queue behind one another.


class BackgroundResult(NamedTuple):
    id: int
    value: Any
    error: Exception | None = None


FromInbox = Heard | SentEarlier | Malformed
Input = Elected | ContactLost | ServerChecked | FromInbox | BackgroundResult | Command | Note


@dataclass(slots=True)
class Turn:
    """In this order: store `events` and `outcomes` atomically, publish, then do the rest."""

    events: list[Event] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    notices: list[tuple[str, ToAgent]] = field(default_factory=list)
    background: list[BackgroundWork] = field(default_factory=list)
    unread: list[Input] = field(default_factory=list)  # For another turn, at once.
