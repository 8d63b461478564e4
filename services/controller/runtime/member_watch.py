"""A controller's thread that looks at the pool's members, if it has any, for their alerts."""

import threading
from contextlib import suppress

from reberth.events.alerts import Condition
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server, Unavailable
from reberth.services.membership import health
from reberth.services.membership.registry import Registry

_EVERY = 1.0


class MemberWatch:
    def __init__(self, server: Server) -> None:
        self.conditions: tuple[Condition, ...] | None = None
        self._server = server

    def run(self, stop: threading.Event) -> None:
        with RedisConnection(self._server) as link:
            registry = Registry(link)
            while not stop.is_set():
                found = None
                with suppress(Unavailable):
                    roster = registry.roster()
                    found = health.conditions(registry.census(roster)) if roster else ()
                self.conditions = found
                stop.wait(_EVERY)
