"""All that a controller needs of the world. Redis provides it, and so does the simulator."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from reberth.events.chain import Head, Snapshot
from reberth.events.commands import Command, Outcome
from reberth.events.jobs import Job, Note
from reberth.events.load import HostLoad
from reberth.events.orders import ToAgent
from reberth.events.views import Publication, Vitals
from reberth.services.controller.turn import FromInbox

LEASE = 3.0  # Seconds without a renewal after which a standby may take the token.


class Deposed(Exception):
    """Nothing was written: the token is another's, or the log does not end where expected."""


class ElectionResult(NamedTuple):
    granted: bool
    server: str  # The run id.
    previous: str | None  # The token that was there before this claim.


class Posted(NamedTuple):
    """An entry of the command stream."""

    ref: str
    command: Command | None  # None: there is nothing to do but delete it.
    age: float = 0.0


@dataclass(slots=True)
class Mail:
    """What arrived since the last read."""

    server: str
    token: str | None  # Whose it is now.
    standby: str | None = None  # A controller that was lately refused the token.
    refusing: bool = False  # The server turned writes away, so heartbeats may be missing.
    stalled: float = 0.0  # The longest that it kept us waiting, and perhaps the agents too.
    caught_up: bool = True
    reports: list[FromInbox] = field(default_factory=list)
    commands: list[Posted] = field(default_factory=list)  # None of them has a stored outcome.
    notes: list[tuple[str, Note | None]] = field(default_factory=list)  # By ref.


class Batch(NamedTuple):
    """Stored whole or not at all."""

    expected: Head
    head: Head
    entries: Sequence[bytes] = ()
    outcomes: Sequence[Outcome] = ()
    commands: Sequence[str] = ()  # The refs to delete.
    notes: Sequence[str] = ()


class Store(Protocol):
    """Any call may raise `Unavailable`, and a write that did may still take effect later.

    A write that names a token raises `Deposed` unless that token is the current one. The token
    outlives its lease: it changes only when a claim is granted.
    """

    def claim(self, name: str, token: str, own: str | None) -> ElectionResult:
        """Take the token if the lease has run out or the token is `own`. Else note a standby."""

    def release(self, token: str) -> None:
        """End the lease now."""

    def head(self) -> Head: ...

    def entries(self, after: int) -> list[bytes]:
        """The next page of the log."""

    def snapshot(self) -> Snapshot | None: ...

    def base(self) -> Snapshot | None:
        """The state at the last archived event."""

    def lost(self, head: Head, evidence: str | None) -> str | None:
        """Why the blank log at `head` stands where a pool's was, unless an operator accepts that.

        Once there is evidence, the caller's or the store's own, every controller is told so.
        """

    def published(self) -> Head: ...

    def problems(self) -> tuple[str, ...]:
        """What makes the server unfit to arm a pool on."""

    def nearly_full(self, already: bool) -> int | None:
        """The server's limit in bytes, if it is close to it. `already`: it was at the last look."""

    def listen(self, hosts: Collection[str]) -> None:
        """Read the inboxes from their ends, and commands and notes from their beginnings."""

    def read(self, hosts: Collection[str]) -> Mail:
        """Never waits. It covers the declared `hosts`, and any other that has an agent."""

    def commit(self, token: str, batch: Batch) -> None:
        """Return once a majority of the servers holds the batch and everything before it."""

    def publish(self, token: str, publication: Publication, head: Head) -> None: ...

    def announce(self, token: str, vitals: Vitals, loads: Mapping[str, HostLoad]) -> None:
        """Publish the vitals and the loads that are new, and renew the lease."""

    def last_led(self) -> float | None:
        """The time in the latest vitals, whichever leader announced them."""

    def save(self, token: str, snapshot: Snapshot) -> None: ...

    def enqueue(self, jobs: Sequence[Job]) -> None: ...

    def send(self, notices: Sequence[tuple[str, ToAgent]]) -> None: ...
