"""Who runs the pool: the leader, the workers, and the members that carry them."""

from msgspec import Struct

from reberth.events.client import Client
from reberth.events.redis.server import Unavailable
from reberth.services.membership import health
from reberth.services.membership.registry import Census, RedisState, Registry
from reberth.services.membership.roster import Roster
from reberth.workers import queues


class Queue(Struct):
    name: str
    workers: int
    waiting: int


class MemberView(Struct):
    name: str
    address: str
    witness: bool
    carrier: bool
    server: bool  # It is meant to run Redis and Sentinel.
    heard: bool
    redis: RedisState | None
    controller: bool
    certificate_expires: float | None
    troubles: list[str]


class ControlPlane(Struct):
    leader: str | None
    queues: list[Queue]
    members: list[MemberView]  # None in a pool on a Redis of its own.
    cost_of_a_failure: str | None  # None: the members outlive any one of them, or there are none.


def read(client: Client) -> ControlPlane:
    link, registry = client.link, Registry(client.link)
    vitals, roster = client.board.vitals(), _roster(registry)
    with link.explained():
        waiting = queues.backlog(link.redis, link.server.prefix)
        workers = queues.live_workers(link.redis, link.server.prefix)
    census = registry.census(roster) if roster else None
    return ControlPlane(
        leader=vitals.leader if vitals and client.board.led() else None,
        queues=[Queue(name, workers.get(name, 0), count) for name, count in waiting.items()],
        members=[_member(census, name) for name in census.roster.members] if census else [],
        cost_of_a_failure=health.cost_of_a_failure(roster) if roster else None,
    )


def _roster(registry: Registry) -> Roster | None:
    try:
        return registry.roster()
    except Unavailable as error:
        if error.code == "redis-denied":  # Only a pool with members has a user that may read it.
            return None
        raise


def _member(census: Census, name: str) -> MemberView:
    roster, last, now = census.roster, census.reports.get(name), census.heard().get(name)
    return MemberView(
        name=name,
        address=roster.members[name].address,
        witness=roster.members[name].witness,
        carrier=name in roster.carriers,
        server=name in roster.servers,
        heard=now is not None,
        redis=now.redis if now else None,
        controller=bool(now and now.controller),
        certificate_expires=last.certificate_expires if last else None,
        troubles=list(now.troubles.values()) if now else [],
    )
