"""Connect to the live pool. Redis is imported only by commands that go there."""

from typing import TYPE_CHECKING

from reberth.events.redis.server import locate

if TYPE_CHECKING:
    from reberth.events.client import Client
    from reberth.services.projector.state import State


def connect(redis: str | None, prefix: str) -> "Client":
    from reberth.events.client import Client

    return Client(locate(redis, prefix))


def live_state(client: "Client") -> "State":
    """The latest snapshot and the log after it: more than is published, and needs no leader."""
    from reberth.events.redis.log import Log
    from reberth.services.audit import replay

    return replay.state_at(replay.shortcut(Log(client.link), None))
