"""Connect to the live pool. Redis is imported only by commands that go there."""

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from reberth.events.redis.server import (
    Unavailable,
    data_directory,
    locate,
    private_url,
    require_root_on_a_member,
    socket_path,
)

if TYPE_CHECKING:
    from reberth.events.client import Client
    from reberth.services.membership.files import MemberFiles
    from reberth.services.projector.state import State

_FAILOVER = 10.0


def connect(redis: str | None, prefix: str) -> "Client":
    from reberth.events.client import Client

    server, data = locate(redis, prefix), data_directory()
    if server.url == private_url(data) and not os.path.exists(socket_path(data)):
        require_root_on_a_member()
    return _after_any_failover(Client(server))


def connect_member(files: "MemberFiles") -> "Client":
    from reberth.events.client import Client

    return _after_any_failover(Client(files.server("member", files.roster())))


def _after_any_failover(client: "Client") -> "Client":
    """A member's Redis is away for a moment whenever it moves, and no command should fail."""
    deadline = time.monotonic() + _FAILOVER
    while client.link.server.is_on_members and time.monotonic() < deadline:
        with suppress(Unavailable):
            info = client.link.info("replication")
            if info["role"] == "master" and info.get("min_slaves_good_slaves") != "0":
                break
        time.sleep(0.2)
    return client


def live_state(client: "Client") -> "State":
    """The latest snapshot and the log after it: more than is published, and needs no leader."""
    from reberth.events.redis.log import Log
    from reberth.services.audit import replay

    return replay.state_at(replay.shortcut(Log(client.link), None))
