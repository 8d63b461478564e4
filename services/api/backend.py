"""The Redis connection and the other state that all requests share."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from anyio import CapacityLimiter, to_thread
from litestar import Request
from litestar.connection import ASGIConnection

from reberth.events.client import Client
from reberth.events.redis.log import Log
from reberth.services.api.limits import Limit
from reberth.services.api.live_state import LiveState
from reberth.services.api.options import ServeOptions
from reberth.services.api.outages import Outages
from reberth.services.api.replay_cache import ReplayCache
from reberth.services.api.roles import Caller
from reberth.services.api.tokens import Tokens

MOST_STREAMS = 100

T = TypeVar("T")
Asking = Request[Caller, Any, Any]
Connection = ASGIConnection[Any, Any, Any, Any]


class Backend:
    def __init__(self, options: ServeOptions, client: Client, stop: threading.Event) -> None:
        self.options = options
        self.stop = stop
        self.client = client
        self.published = client.board
        self.log = Log(client.link)
        self.tokens = Tokens(client.link)
        self.history = ReplayCache(self.log)
        self.live = LiveState(self.log, self.history)
        self.outages = Outages(self.log)
        self.requests = Limit(options.request_rate, "requests")
        self.events = Limit(options.event_rate, "events")
        self.streams = 0
        # Slow work has threads of its own, so that it never keeps a command from being posted.
        self.listening = CapacityLimiter(MOST_STREAMS)
        self._thinking = CapacityLimiter(2)
        self._following = CapacityLimiter(4)
        self._auditing = CapacityLimiter(2)

    async def think(self, work: Callable[[], T]) -> T:
        return await to_thread.run_sync(work, limiter=self._thinking)

    async def follow(self, work: Callable[[], T]) -> T:
        """For what keeps a screen current, which must wait for no plan and no audit."""
        return await to_thread.run_sync(work, limiter=self._following)

    async def audit(self, work: Callable[[], T]) -> T:
        """For what may read the whole log."""
        return await to_thread.run_sync(work, limiter=self._auditing)


def backend_of(connection: Connection) -> Backend:
    backend: Backend = connection.app.state.backend
    return backend
