"""Check that a log is whole, unedited and safe, and that a server's state follows from it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from reberth.events import chain
from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.errors import BadInput, ReberthError
from reberth.events.facts import Event
from reberth.events.redis.server import HALTS
from reberth.events.stored_xml import unpack
from reberth.events.support.text import listing, printable
from reberth.events.support.units import shown
from reberth.events.views import Status
from reberth.services.audit import replay
from reberth.services.audit.safety import Holders
from reberth.services.audit.sources import Page, Source, Stored
from reberth.services.projector import snapshot
from reberth.services.projector.state import State

if TYPE_CHECKING:
    from reberth.events.redis.connection import RedisConnection
    from reberth.events.redis.published import PublishedState

MOST_FAULTS = 100
_READINGS = 50


class Fault(Struct, frozen=True):
    code: str
    position: int
    message: str


class Report(Struct):
    ok: bool
    events: int
    base: int  # The events up to here were not at hand; a snapshot stood for them.
    position: int  # Of the last event that is vouched for.
    head: str
    checked: list[str]
    faults: list[Fault]


class Audit:
    """One pass over a history. It ends at the first break in the chain."""

    def __init__(self, history: Source, known_head: str | None = None) -> None:
        self.state = State()
        self.head = GENESIS
        self.base: Snapshot | None = None
        self.broken = False
        self.faults: list[Fault] = []
        self.checked = ["hash chain", "safety invariant"]
        self.checks: dict[int, list[Callable[[], None]]] = {}  # To run at these positions.
        self._parts = history.read()
        self._holders = Holders()
        self._sought = None if known_head is None else _hash(known_head)

    def run(self) -> Report:
        for _ in self.pages():
            pass
        return self.report()

    def pages(self) -> Iterator[list[bytes]]:
        """The entries, as they are found sound."""
        for part in self._parts:
            if isinstance(part, Snapshot):
                self._join(part)
            else:
                sound = self._follow(part)
                self._fold(Page(part.entries[:sound], part.file, part.line).events())
                if not self.broken:
                    yield part.entries
            if self.broken:
                return
        if self._sought:
            cause = "its tail was cut off, or the chain was rewritten"
            self.fault("head-not-found", f"no event has the hash {self._sought}: {cause}")

    def report(self) -> Report:
        base = self.base.head.position if self.base else 0
        events = self.head.position - base
        return Report(not self.faults, events, base, *self.head, self.checked, self.faults)

    def fault(self, code: str, message: str, position: int | None = None) -> None:
        if len(self.faults) < MOST_FAULTS or self.broken:
            position = self.state.position if position is None else position
            self.faults.append(Fault(code, position, printable(message)))

    def compare(self, saved: Snapshot, what: str) -> None:
        try:
            state = snapshot.decode(saved.data, saved.definitions)
        except ReberthError as error:
            return self.fault("snapshot-differs", error.message)
        for digest, packed in state.definitions.items():
            ours = self.state.definitions.get(digest, packed)
            with suppress(BadInput):  # Another zlib may pack the same text differently.
                if ours != packed and unpack(ours) == unpack(packed):
                    state.definitions[digest] = ours
        if parts := _differing(state, self.state):
            message = f"{what} at event {saved.head.position} differs from a replay in {parts}"
            self.fault("snapshot-differs", message)
        return None

    def _join(self, base: Snapshot) -> None:
        if self.head == GENESIS:
            self.base, self.head, self.state = base, base.head, snapshot.decode(base.data)
            self._holders.resume(self.state)
            self._passed(base.head.hash)
            self._run_checks()
        elif base.head == self.head:
            self.compare(base, "the next file's snapshot")
        else:
            self.broken = True
            message = f"after event {self.head.position} comes a file that follows another, "
            self.fault("missing", message + f"at {base.head.position}", self.head.position + 1)

    def _follow(self, page: Page) -> int:
        """How many of the page's entries continue the chain."""
        position, digest = self.head
        for index, entry in enumerate(page.entries):
            if not chain.follows(digest, entry):
                self.head, self.broken = Head(position + index, digest), True
                code, message = self._diagnose(page, index)
                self.fault(code, page.where(index) + message, self.head.position + 1)
                return index
            digest = chain.hash_of(entry)
            if self._sought:
                self._passed(digest)
        self.head = Head(position + len(page.entries), digest)
        return len(page.entries)

    def _passed(self, digest: str) -> None:
        if digest == self._sought:
            self._sought = None
            self.checked.append("known head")

    def _diagnose(self, page: Page, index: int) -> tuple[str, str]:
        entry, due = page.entries[index], self.head.position + 1
        if due == 1 and page.file and not re.search(b'"(position|hash)"', entry):
            raise BadInput("bad-entry", f"{page.where(index)}this is not an exported log")
        found = _position(entry)
        renumbered = re.sub(rb'"position":\d+', b'"position":%d' % due, entry, count=1)
        if found is None or found == due or chain.follows(self.head.hash, renumbered):
            return "edited", f"event {due} was edited, or the one before it was sealed anew"
        if found < due:
            return "reordered", f"event {found} stands where event {due} should"
        rest = (part for parts in ([page], self._parts) for part in parts if isinstance(part, Page))
        if any(_position(each) == due for part in rest for each in part.entries):
            return "reordered", f"event {due} is out of order: event {found} stands in its place"
        gone = f"event {due} is" if found == due + 1 else f"events {due} to {found - 1} are"
        return "missing", f"{gone} missing"

    def _fold(self, events: list[Event]) -> None:
        for event in events:
            if breach := self._holders.breach(event):
                self.fault("unsafe", f"event {event.position}: {breach}", event.position)
        start = 0
        try:
            for stop, event in enumerate(events, 1):
                if event.position in self.checks or stop == len(events):
                    replay.advance(self.state, events[start:stop])
                    self._run_checks()
                    start = stop
        except BadInput as error:
            self.broken = True
            self.fault(error.code, error.message)

    def _run_checks(self) -> None:
        for check in self.checks.pop(self.state.position, ()):
            check()


def server(connection: "RedisConnection", known_head: str | None = None) -> Report:
    """The log may grow meanwhile, so each thing is compared at the position that it claims."""
    from reberth.events.redis.log import Log
    from reberth.events.redis.published import PublishedState

    log = Log(connection)
    saved, published = log.snapshot(), _at_rest(PublishedState(connection))
    head = log.head()
    audit = Audit(Stored(log, head.position), known_head)
    if saved:
        audit.checked.append("snapshot")
        audit.checks[saved.head.position] = [lambda: audit.compare(saved, "the snapshot")]
    if published and published.position >= max(1, log.base().position):
        audit.checked.append("published state")
        checks = audit.checks.setdefault(published.position, [])
        checks.append(lambda: _compare_published(audit, published))
    audit.run()
    if not audit.broken and audit.head != head:
        message = f"the log ends at event {audit.head.position}, short of or beside its head"
        audit.fault("missing", f"{message}, event {head.position}", audit.head.position + 1)
    for position in () if audit.broken else audit.checks:
        audit.fault("missing", f"the server has state from event {position}, which the log lacks")
    return audit.report()


def _at_rest(published: "PublishedState") -> Status | None:
    """The status is read in several parts, so it counts only if no event came between."""
    for _ in range(_READINGS):
        status = published.status()
        if not published.is_partial() and published.position() == status.position:
            return status
    return None


def _compare_published(audit: Audit, published: Status) -> None:
    alerts = tuple(alert for alert in published.alerts if alert.code not in ("no-leader", *HALTS))
    logged = msgspec.structs.replace(published, alerts=alerts, vitals=None)
    if parts := _differing(logged, replay.status(audit.state)):
        audit.fault("published-differs", f"the published state differs from a replay in {parts}")


def _differing(stored: Struct, replayed: Struct) -> str:
    names = []
    for field in stored.__struct_fields__:
        theirs, ours = getattr(stored, field), getattr(replayed, field)
        if isinstance(ours, dict):
            names += [f"{field}.{key}" for key in ours | theirs if theirs.get(key) != ours.get(key)]
        elif theirs != ours:
            names.append(field)
    return listing(names)


def _position(entry: bytes) -> int | None:
    found = re.search(rb'"position": ?(\d{1,18})', entry)
    return int(found[1]) if found else None


def _hash(given: str) -> str:
    if not re.fullmatch("[0-9a-f]{1,64}", digest := given.strip().lower()):
        raise BadInput(
            "bad-hash", f"{shown(given)} is not a hash; give the head that verify printed"
        )
    return digest
