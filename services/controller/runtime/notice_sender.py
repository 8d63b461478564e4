"""Sends the leader's notices. Every start gate gets the same list, which may run to megabytes."""

import time
from collections import deque
from collections.abc import Sequence

from msgspec import Raw

from reberth.events.orders import Protect, ToAgent
from reberth.events.redis import streams
from reberth.events.redis.connection import RedisConnection, Request
from reberth.events.redis.published import PublishedState

LONG = 1000  # UUIDs.
KEPT = 5.0  # A list is sent again until it has arrived, so Redis need not hold one for each host.


class NoticeSender:
    def __init__(self, link: RedisConnection) -> None:
        self._link = link
        self._deletions: deque[tuple[float, Request]] = deque()
        self._latest: tuple[ToAgent, Raw] | None = None

    def send(self, notices: Sequence[tuple[str, ToAgent]]) -> None:
        ids = PublishedState(self._link).send((host, self._encoded(each)) for host, each in notices)
        due = time.monotonic() + KEPT
        for (host, notice), id in zip(notices, ids, strict=True):
            if _is_long(notice):
                self._deletions.append((due, ("XDEL", self._link.keys.orders(host), id)))

    def tidy(self) -> None:
        now, due = time.monotonic(), []
        while self._deletions and self._deletions[0][0] <= now:
            due.append(self._deletions.popleft()[1])
        self._link.attempt(due)

    def _encoded(self, notice: ToAgent) -> ToAgent | Raw:
        if not _is_long(notice):
            return notice
        if self._latest is None or self._latest[0] is not notice:
            self._latest = notice, Raw(streams.encode(notice))
        return self._latest[1]


def _is_long(notice: ToAgent) -> bool:
    return isinstance(notice, Protect) and len(notice.add) > LONG
