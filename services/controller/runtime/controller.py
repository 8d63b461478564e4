"""Who leads, and in which order a turn takes effect. It has no clock or socket of its own."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from reberth.events import chain
from reberth.events.alerts import Condition
from reberth.events.chain import Head
from reberth.events.errors import ReberthError
from reberth.events.facts import Event, PoolChanged
from reberth.events.orders import Renewal
from reberth.events.redis import lost_log
from reberth.events.redis.server import Unavailable
from reberth.events.spec import Settings
from reberth.services.controller.engine import Engine
from reberth.services.controller.runtime.pending_commands import PendingCommands, Suspects
from reberth.services.controller.runtime.replica import Replica, includes, load
from reberth.services.controller.runtime.store import Batch, Deposed, Mail, Store
from reberth.services.controller.turn import (
    BackgroundResult,
    BackgroundWork,
    ContactLost,
    Elected,
    Heard,
    Input,
    Now,
    ServerChecked,
    Turn,
)
from reberth.services.projector.publication import assume_published, publication

Ask = Callable[[BackgroundWork, Callable[[BackgroundResult], None]], None]

_ANNOUNCE_EVERY = 1.0
_CHECK_SERVER_EVERY = 10.0
_RETRY_AFTER = 0.5
_REREAD_AFTER = 5.0
_SEEN = "a controller has seen a pool in it"

log = structlog.get_logger()


class LogLost(ReberthError):
    """The server has no pool's log, though it had one. A new log would hide that."""


@dataclass(slots=True)
class _Term:
    """One spell of leadership, on one run of one server."""

    token: str
    server: str
    history: Replica
    engine: Engine
    pending: PendingCommands
    whole: bool  # The board does not show the state that this term began with.
    blank: bool  # No pool has been declared in the log yet.
    inputs: deque[Input] = field(default_factory=deque)  # Other threads append answers.
    checked: ServerChecked | None = None
    check_at: float = -math.inf
    announce_at: float = -math.inf


class Controller:
    def __init__(
        self,
        store: Store,
        name: str,
        clock: Callable[[], Now],
        ask: Ask,
        worked: Callable[[], float] = time.process_time,
        trial: bool = False,
        tell: Callable[[list[Event]], None] = lambda _: None,
        unarchived: Callable[[], str | None] = lambda: None,
        members: Callable[[], tuple[Condition, ...] | None] = lambda: None,
    ) -> None:
        self.name = name
        self.token: str | None = None  # The latest that was granted.
        self.trouble: ReberthError | None = None  # What cut the last step short.
        self._store = store
        self._clock = clock
        self._ask = ask
        self._worked = worked
        self._trial = trial
        self._tell = tell
        self._unarchived = unarchived
        self._members = members
        self._history: Replica | None = None
        self._term: _Term | None = None
        self._terms = 0
        self._suspects = Suspects()
        self._confirmed: Head | None = None
        self._pool_seen: str | None = None  # Evidence that the log has held a pool.
        self._alone = True
        self._deaf = False
        self._idle_until = math.inf  # By the monotonic clock less the time worked.

    @property
    def engine(self) -> Engine | None:
        return self._term.engine if self._term else None

    @property
    def head(self) -> Head | None:
        """The point in the log that the engine's state stands for."""
        return self._term.history.head if self._term else None

    @property
    def answering(self) -> bool:
        """Somebody is waiting for the answer to a command, so housekeeping should wait."""
        term = self._term  # Another thread may ask.
        return bool(term and term.pending.in_hand)

    def step(self) -> float:
        """Do what is due. Returns the monotonic time by which to be called again.

        Only a fault in the engine is raised, and the controller may be stepped again after it.
        """
        # Read first, so that no host is held to be silent for longer than we have looked.
        now = self._clock()
        began = now.monotonic
        idle = began - self._worked()
        self._deaf |= idle - self._idle_until > self._longest_pause()
        due = began + _RETRY_AFTER
        try:
            if self._term:
                due = self._lead(self._term, now)
            elif term := self._stand():
                due = self._lead(term, self._clock())
            self._note(None)
        except Deposed:
            self._step_down("the token or the end of the log has changed")
        except Unavailable as error:
            self.lose_contact(error)
        except LogLost as error:
            self._step_down("the log was lost")
            self._note(error)
        except ReberthError as error:  # The log cannot be read, and each try replays it.
            self._note(error)
            due = self._clock().monotonic + _REREAD_AFTER
        self._idle_until = idle + max(due - began, 0.0)
        return due

    def lose_contact(self, trouble: ReberthError | None = None) -> None:
        """Reports may have been missed, as when the connection broke between two steps."""
        self._deaf = True
        if trouble:
            self._note(trouble)

    def resign(self) -> None:
        """Let a standby take over at once."""
        self._step_down("asked to stop")
        if self.token:
            try:
                self._store.release(self.token)
            except Unavailable as error:
                self._note(error)

    def _settings(self) -> Settings:
        return self._history.state.spec.settings if self._history else Settings()

    def _longest_pause(self) -> float:
        """Time that was neither worked nor slept may have stood still for the agents too."""
        settings = self._settings()
        half = max(settings.host_timeout - settings.heartbeat, settings.heartbeat) / 2
        return min(half, max(2.0, settings.host_timeout / 15))

    def _note(self, trouble: ReberthError | None) -> None:
        if trouble and not (self.trouble and self.trouble.code == trouble.code):
            log.error("deciding nothing", code=trouble.code, problem=trouble.message)
        elif self.trouble and not trouble:
            log.info("working again")
        self.trouble = trouble

    # Standing by

    def _stand(self) -> _Term | None:
        # First, so that a log we cannot read is left to a controller that can.
        self._check_for_loss(self._follow())
        token = f"{self.name}/{self._terms + 1}"
        election = self._store.claim(self.name, token, self.token)
        anothers = (
            election.previous is not None and election.previous.rpartition("/")[0] != self.name
        )
        if anothers and (self.token or not election.granted):
            if self._alone and not election.granted:
                log.info("standing by", leader=election.previous)
            self._alone = False
        if not election.granted:
            return None
        self._terms += 1
        self.token = token
        return self._take_office(token, election.server)

    def _follow(self) -> Replica:
        history, self._history = self._history, None
        try:
            if history and not history.catch_up(self._store):
                log.warning("the log has changed behind us; reloading", at=history.head.position)
                history = None
        except Unavailable:
            self._history = history
            raise
        self._history = history or load(self._store)
        # A new term publishes everything unless the board is at this very head. Indexing now, while
        # standing by, also keeps that work out of a takeover.
        assume_published(self._history.state)
        return self._history

    def _check_for_loss(self, history: Replica) -> bool:
        """Whether the log is blank. Raises if a pool's log was there before."""
        head = history.head
        if history.state.spec.hosts or not lost_log.is_blank(head, self._store.entries(0)):
            self._pool_seen = _SEEN
            return False
        if why := self._store.lost(head, self._pool_seen):
            raise LogLost("log-lost", why)
        return True

    def _take_office(self, token: str, server: str) -> _Term:
        # No write under an earlier token can land now, so the log shows what became of each.
        history = self._follow()
        self._store.commit(token, Batch(history.head, history.head))
        intact = bool(
            self._alone and self._confirmed and includes(self._store, history, self._confirmed)
        )
        # A new primary may have missed one publication and yet been sent the next.
        whole = history.state.server != server or self._store.published() != history.head
        self._store.listen(history.state.spec.hosts)
        blank = self._check_for_loss(history)  # Again, for reports that came before we listened.
        last_led = self._store.last_led()
        engine, pending = Engine(history.state, token), PendingCommands(self._suspects)
        self._term = _Term(token, server, history, engine, pending, whole, blank)
        self._term.inputs.append(Elected(self.name, server, intact, last_led))
        self._deaf = False
        log.info("leading", token=token, position=history.head.position)
        return self._term

    def _step_down(self, why: str) -> None:
        if self._term:
            log.warning("no longer leading", why=why)
        self._term = None

    # Leading

    def _lead(self, term: _Term, now: Now) -> float:
        self._check_server(term, now.monotonic)
        mail = self._store.read(term.history.state.spec.hosts)
        if mail.standby not in (None, self.name):
            self._alone = False
        if mail.server != term.server:
            self._step_down("Redis has restarted or has a new primary")
            return now.monotonic
        if mail.token != term.token:
            raise Deposed
        if term.blank:
            self._hear_of_loss(term, mail)
        unread = self._take_turn(term, now, mail, self._inputs(term, mail))
        while unread:
            unread = self._take_turn(term, now, mail, unread)
        if now.monotonic >= term.announce_at:
            self._store.announce(term.token, term.engine.vitals(now), term.engine.take_new_loads())
            term.announce_at = now.monotonic + _ANNOUNCE_EVERY
        if saved := term.history.snapshot_if_due(now.monotonic, self.answering):
            self._store.save(term.token, saved)
        if term.inputs or term.pending.ready or not mail.caught_up:
            return now.monotonic
        return min(
            term.engine.next_wake(), term.announce_at, now.monotonic + self._settings().heartbeat
        )

    def _hear_of_loss(self, term: _Term, mail: Mail) -> None:
        said = (lost_log.testimony(*each) for each in mail.reports if isinstance(each, Heard))
        evidence = next(filter(None, said), None)
        if evidence and (why := self._store.lost(term.history.head, evidence)):
            raise LogLost("log-lost", why)

    def _check_server(self, term: _Term, now: float) -> None:
        members = self._members()
        if now < term.check_at and term.checked and term.checked.members == members:
            return
        problems = () if self._trial else self._store.problems()
        nearly_full = self._store.nearly_full(bool(term.checked and term.checked.nearly_full))
        checked = ServerChecked(problems, nearly_full, self._unarchived(), members)
        if checked != term.checked:
            term.inputs.append(checked)
        term.checked, term.check_at = checked, now + _CHECK_SERVER_EVERY

    def _inputs(self, term: _Term, mail: Mail) -> list[Input]:
        inputs = [term.inputs.popleft() for _ in range(len(term.inputs))]
        if self._deaf or mail.refusing or mail.stalled > self._longest_pause():
            inputs.append(ContactLost())
            self._deaf = False
        inputs += mail.reports
        inputs += (note for _, note in mail.notes if note)
        term.pending.receive(mail.commands, stale_after=self._settings().host_timeout)
        return [*inputs, *term.pending.hand_over()]

    def _take_turn(self, term: _Term, now: Now, mail: Mail, inputs: list[Input]) -> list[Input]:
        """Returns what the engine left unread. It stops at a report, and notes come later."""
        try:
            turn = Turn()
            if inputs or now.monotonic >= term.engine.next_wake():
                turn = self._decide(term, now, inputs, mail.caught_up)
            self._record(term, turn, [] if turn.unread else [ref for ref, _ in mail.notes])
        except BaseException:
            # The engine has folded events that the log may lack, and its verdicts grow stale.
            self._step_down("a turn could not be recorded")
            self._history = None
            raise
        if turn.events:
            self._publish(term)
            self._tell(turn.events)
        for question in turn.background:
            self._ask(question, term.inputs.append)
        try:
            if turn.jobs:
                self._store.enqueue(turn.jobs)
            if turn.notices:
                self._store.send(turn.notices)
        except BaseException:
            if turn.unread:  # Only a new term reads its commands and notes again.
                self._step_down("a turn was cut short")
            raise
        return turn.unread

    def _decide(self, term: _Term, now: Now, inputs: list[Input], caught_up: bool) -> Turn:
        try:
            return term.engine.turn(now, inputs, caught_up)
        except Exception:
            self._suspects.blame(list(term.pending.in_hand))
            raise

    def _record(self, term: _Term, turn: Turn, notes: list[str]) -> None:
        outcomes, commands = term.pending.settle(turn.outcomes)
        # A renewal promises that nobody has revoked the watchdog, which only a leader can know.
        promises = any(isinstance(notice, Renewal) for _, notice in turn.notices)
        if not (turn.events or outcomes or commands or notes or promises):
            return
        expected = term.history.head
        entries, head = chain.seal_all(expected, turn.events)
        self._store.commit(term.token, Batch(expected, head, entries, outcomes, commands, notes))
        term.history.advance(entries, head)
        self._confirmed = head
        if term.blank and any(isinstance(event, PoolChanged) for event in turn.events):
            term.blank, self._pool_seen = False, _SEEN

    def _publish(self, term: _Term) -> None:
        try:
            change = publication(term.history.state, whole=term.whole)
            self._store.publish(term.token, change, term.history.head)
        except BaseException:
            self._step_down("a turn could not be published")
            raise
        term.whole = False
