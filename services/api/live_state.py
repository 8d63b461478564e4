"""A state that follows the log, so that a question costs what has changed and not the pool."""

import threading
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import TypeVar

from msgspec import Struct

from reberth.events import chain
from reberth.events.chain import GENESIS, Head
from reberth.events.redis.log import Log
from reberth.events.spec import Mode
from reberth.events.views import AlertView, HostView, LeaseView, PlanView, ResourceView, RuleView
from reberth.services.api.replay_cache import ReplayCache, head_at
from reberth.services.projector import fold, views
from reberth.services.projector.changes import Changes
from reberth.services.projector.index import index_of
from reberth.services.projector.state import State

T = TypeVar("T")


class Changed(Struct, frozen=True):
    whole: bool
    position: int
    at: float
    mode: Mode
    tolerate: int
    alerts: tuple[AlertView, ...]
    plans: tuple[PlanView, ...]
    leases: dict[str, LeaseView]
    rules: dict[str, RuleView] | None  # All of them, when any changed.
    hosts: dict[str, HostView | None]
    resources: dict[str, ResourceView | None]


class _Stamps:
    """The position by which each name last changed, oldest first."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}

    def mark(self, names: Iterable[str], position: int) -> None:
        for name in names:
            self._positions.pop(name, None)
            self._positions[name] = position

    def since(self, position: int) -> list[str]:
        positions = self._positions
        return list(takewhile(lambda name: positions[name] > position, reversed(positions)))


class _Copy:
    def __init__(self, state: State, head: Head) -> None:
        self.state, self.head = state, head
        self.began = self.rules_changed = head.position
        self.hosts, self.resources = _Stamps(), _Stamps()
        self.rules = views.rule_views(state)
        index_of(state).unpublished = Changes()

    def take(self, entries: list[bytes]) -> None:
        state = fold.replay(chain.decode_all(entries), self.state)
        self.head = Head(state.position, chain.hash_of(entries[-1]))
        index = index_of(state)
        changed, index.unpublished = index.unpublished, Changes()
        self.hosts.mark(changed.hosts, state.position)
        self.resources.mark(changed.resources, state.position)
        if (rules := views.rule_views(state)) != self.rules:
            self.rules, self.rules_changed = rules, state.position


class LiveState:
    """It is built on the first question, and again if Redis has replaced its history."""

    def __init__(self, log: Log, history: ReplayCache) -> None:
        self._log = log
        self._history = history
        self._copy: _Copy | None = None
        self._lock = threading.Lock()

    def read(self, question: Callable[[State], T]) -> T:
        """The question must be quick, and its answer must share nothing that the fold changes."""
        with self._lock:
            return question(self._current().state)

    def since(self, position: int, unled: tuple[AlertView, ...]) -> Changed:
        with self._lock:
            copy = self._current()
            state, pool = copy.state, views.pool_view(copy.state)
            whole = not copy.began <= position <= state.position
            hosts = list(state.hosts) if whole else copy.hosts.since(position)
            resources = state.resources if whole else copy.resources.since(position)
            present = views.host_views(state, [name for name in hosts if name in state.hosts])
            return Changed(
                whole=whole,
                position=pool.position,
                at=pool.at,
                mode=pool.mode,
                tolerate=pool.tolerate,
                alerts=(*unled, *pool.alerts),
                plans=tuple(map(views.plan_view, state.plans.values())),
                leases=pool.leases,
                rules=copy.rules if whole or copy.rules_changed > position else None,
                hosts={name: present.get(name) for name in hosts},
                resources={
                    name: views.resource_view(state, name) if name in state.resources else None
                    for name in resources
                },
            )

    def _current(self) -> _Copy:
        copy, self._copy = self._copy, None  # One that fails half way is not used again.
        if copy is None or not is_in(self._log, copy.head):
            state = self._history.state()
            copy = _Copy(state, head_at(self._log, state.position))
        for entries in self._log.pages(copy.head.position, self._log.head().position):
            copy.take(entries)
        self._copy = copy
        return copy


def is_in(log: Log, head: Head) -> bool:
    """Whether the log can be read on from here."""
    return head_at(log, head.position) == head if head.position else log.base() == GENESIS
