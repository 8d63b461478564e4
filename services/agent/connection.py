"""The agent's two threads at Redis. Neither ever holds up the core."""

import threading
from collections import deque
from collections.abc import Callable, Iterable

import structlog

from reberth.events.orders import ToAgent
from reberth.events.redis.inboxes import AgentStreams, ServerChanged
from reberth.events.redis.server import Unavailable
from reberth.events.reports import Heartbeat, Report

BACKLOG = 512  # Past this, reports are dropped, and the gap in revisions heals it.
_RETRY = 0.25
_BLOCK = 1.0

log = structlog.get_logger()


class Connection:
    def __init__(
        self,
        streams: AgentStreams,
        received: Callable[[list[ToAgent]], None],
        server_changed: Callable[[], None],
    ) -> None:
        self._streams = streams
        self._changes = 0  # Of server.
        self._received = received
        self._server_changed = server_changed
        self._change = threading.Condition()
        self._backlog: deque[Report] = deque()
        self._attached = self._ever_attached = self._away = False
        self._closed = threading.Event()
        self._threads = [threading.Thread(target=f, daemon=True) for f in (self._send, self._read)]
        for thread in self._threads:
            thread.start()

    def send(self, reports: Iterable[Report], changes: int) -> None:
        """`changes` counts those of server that the sender knew of. A new one hears nothing old."""
        with self._change:
            for report in reports if changes == self._changes else ():
                if self._backlog and type(self._backlog[-1]) is type(report) is Heartbeat:
                    self._backlog.pop()
                if len(self._backlog) < BACKLOG:
                    self._backlog.append(report)
            self._change.notify_all()

    def close(self, patience: float) -> None:
        """Give what is queued one more chance to go."""
        with self._change:
            self._closed.set()
            self._change.notify_all()
        self._threads[0].join(patience)

    def _send(self) -> None:
        while not self._closed.is_set() or (self._backlog and self._attached and not self._away):
            try:
                if not self._attached:
                    self._attach()
                self._flush()
            except ServerChanged:
                self._attached = False
            except Unavailable as error:
                if not self._away:
                    log.warning("Redis is away; resources run on", why=error.message)
                self._away = True
                self._closed.wait(_RETRY)

    def _attach(self) -> None:
        self._streams.attach()
        with self._change:
            if self._ever_attached:
                log.info("Redis has restarted or has a new primary; beginning a new incarnation")
                self._changes += 1
                self._backlog.clear()
                self._server_changed()
            self._attached = self._ever_attached = True
            self._change.notify_all()

    def _flush(self) -> None:
        with self._change:
            self._change.wait_for(
                lambda: self._backlog or not self._attached or self._closed.is_set()
            )
            if not (self._attached and self._backlog):
                return
            batch, self._backlog = self._backlog, deque()
        try:
            self._streams.report(*batch)
        except Unavailable:
            with self._change:
                kept = [r for r in (*batch, *self._backlog) if not isinstance(r, Heartbeat)]
                self._backlog = deque(kept[:BACKLOG])
            raise
        if self._away:
            log.info("Redis is back")
            self._away = False

    def _read(self) -> None:
        while not self._closed.is_set():
            with self._change:
                if not self._change.wait_for(lambda: self._attached, _BLOCK):
                    continue
                changes = self._changes
            try:
                if messages := self._streams.orders(_BLOCK):
                    self._received(messages)
            except ServerChanged:
                with self._change:
                    self._attached &= changes != self._changes
                    self._change.notify_all()
            except Unavailable:  # The sender tells of it.
                self._closed.wait(_RETRY)
