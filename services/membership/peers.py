"""Questions to the pool's Redis servers and Sentinels, each by its own address."""

import re
from collections.abc import Iterable
from typing import Any

from reberth.events.chain import Head
from reberth.events.redis.connection import RedisConnection, Request, parse_info
from reberth.events.redis.server import Unavailable
from reberth.services.membership.files import SERVICE, MemberFiles
from reberth.services.membership.replication import Copy, View
from reberth.services.membership.roster import Endpoint, Member

_TIMEOUT = 1.0
_LONGEST_LAG = 2


class Peers:
    """An answer is None where there was none."""

    def __init__(self, files: MemberFiles) -> None:
        self._files = files
        self._links: dict[Endpoint, RedisConnection] = {}

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].close()

    def link(self, endpoint: Endpoint) -> RedisConnection:
        if endpoint not in self._links:
            self._links[endpoint] = RedisConnection(self._files.peer(endpoint), _TIMEOUT)
        return self._links[endpoint]

    def view(self, member: Member) -> View | None:
        if not (replies := self._ask(member.sentinel, ("SENTINEL", "MASTER", SERVICE))):
            return None
        said = _fields(replies[0])
        peers = max(int(said["num-slaves"]), int(said["num-other-sentinels"]))
        # Once it has promoted a replica, it gives the new epoch with the old address.
        busy = "failover_in_progress" in said["flags"]
        return View(Endpoint(said["ip"], int(said["port"])), int(said["config-epoch"]), busy, peers)

    def views(self, members: Iterable[Member]) -> list[View]:
        return [view for view in map(self.view, members) if view]

    def priorities(self, member: Member) -> dict[Endpoint, int]:
        """Of the replicas, as that member's Sentinel last read them."""
        replies = self._ask(member.sentinel, ("SENTINEL", "REPLICAS", SERVICE))
        replicas = map(_fields, replies[0] if replies else [])
        return {Endpoint(r["ip"], int(r["port"])): int(r["slave-priority"]) for r in replicas}

    def copy(self, member: Member) -> Copy | None:
        keys = self.link(member.redis).keys
        counters = ("MGET", keys.head, keys.posts, keys.roster_stamp)
        if not (replies := self._ask(member.redis, ("INFO", "replication"), counters)):
            return None
        info, (head, posts, stamp) = parse_info(replies[0]), replies[1]
        progress = Head.parse(head).position + int(posts or 0) + int((stamp or b"0").split()[0])
        linked = info.get("master_link_status") == "up"
        return Copy(info["role"] == "master", progress, linked, _replicas(info))

    def _ask(self, endpoint: Endpoint, *requests: Request) -> list[Any] | None:
        try:
            return self.link(endpoint).run(requests)
        except Unavailable:
            return None


def _fields(reply: list[bytes]) -> dict[str, str]:
    return {
        key.decode(): value.decode() for key, value in zip(reply[::2], reply[1::2], strict=True)
    }


def _replicas(info: dict[str, str]) -> frozenset[Endpoint]:
    listed = (value for key, value in info.items() if re.fullmatch(r"slave\d+", key))
    return frozenset(
        Endpoint(replica["ip"], int(replica["port"]))
        for replica in (dict(re.findall(r"(\w+)=([^,]*)", value)) for value in listed)
        if replica["state"] == "online" and int(replica["lag"]) <= _LONGEST_LAG
    )
