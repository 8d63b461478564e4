"""A controller's own copy of the state, and the point in the log that it stands for."""

import structlog

from reberth.events import chain
from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.errors import ReberthError
from reberth.services.controller.runtime.store import Store
from reberth.services.projector import snapshot
from reberth.services.projector.fold import replay
from reberth.services.projector.state import State

_SNAPSHOT_EVERY = 300.0
SNAPSHOT_AFTER_BYTES = 2**20

log = structlog.get_logger()


class Replica:
    def __init__(self, saved: Snapshot | None = None) -> None:
        self.state = snapshot.decode(saved.data, saved.definitions) if saved else State()
        self.head = saved.head if saved else GENESIS
        self._saved_bytes = len(saved.data) if saved else 0
        self._unsaved_bytes = 0
        self._save_at: float | None = None

    def catch_up(self, store: Store) -> bool:
        """False if the log no longer leads on from here, and this copy is worthless."""
        target = store.head()
        if self.head.position >= target.position:
            return self.head == target
        while self.head.position < target.position:
            page = store.entries(self.head.position)
            if not page or not chain.follows(self.head.hash, page[0]):
                return False
            events = chain.decode_all(page)
            if events[-1].position != self.head.position + len(page):
                return False
            replay(events, self.state)
            self.advance(page, Head(events[-1].position, chain.hash_of(page[-1])))
        return True

    def advance(self, entries: list[bytes], head: Head) -> None:
        self.head = head
        self._unsaved_bytes += sum(map(len, entries))

    def snapshot_if_due(self, now: float, busy: bool = False) -> Snapshot | None:
        """A large state is saved less often, so saving stays a small share of the work.

        While `busy`, it is saved only when it is long overdue.
        """
        if not self._unsaved_bytes:
            return None
        if self._save_at is None:
            self._save_at = now + _SNAPSHOT_EVERY
        enough = max(SNAPSHOT_AFTER_BYTES, self._saved_bytes // 4)
        if now < self._save_at and (busy or self._unsaved_bytes < enough):
            return None
        saved = snapshot.take(self.head, self.state)
        self._saved_bytes, self._unsaved_bytes, self._save_at = len(saved.data), 0, None
        return saved


def load(store: Store) -> Replica:
    """From the snapshot, or from the oldest event at hand if the snapshot is of no use."""
    if saved := store.snapshot():
        try:
            history = Replica(saved)
        except ReberthError as error:
            log.warning("passing over the snapshot", problem=error.message)
        else:
            if history.catch_up(store):
                return history
    history = Replica(store.base())
    if history.catch_up(store):
        return history
    where = f"the log does not lead on from event {history.head.position}"
    raise ReberthError("broken-log", f"{where}; `reberth verify` says what is wrong with it")


def includes(store: Store, history: Replica, head: Head) -> bool:
    """Whether `head` is a point of the log, which `history` has just caught up with."""
    if head == history.head:
        return True
    page = store.entries(head.position - 1)
    return bool(page) and chain.hash_of(page[0]) == head.hash
