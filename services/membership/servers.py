"""Keeps this member's Redis and Sentinel as the roster wants them."""

import shutil
import time
from collections.abc import Collection
from pathlib import Path

import structlog

from reberth.events.errors import ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.services.membership import certificates, credentials, replication, server_config
from reberth.services.membership.credentials import Users
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.peers import Peers
from reberth.services.membership.registry import RedisState
from reberth.services.membership.replication import Copy
from reberth.services.membership.roster import Member, Roster
from reberth.services.membership.server_config import Votes
from reberth.services.supervisor import redis_server
from reberth.services.supervisor.children import Child

_HANDOVER = 20.0  # If no other server is promoted in this time, ours is the primary again.
_BETWEEN_STARTS = 2.0
_TO_SETTLE = 5.0

log = structlog.get_logger()


class _Process:
    """Redis or Sentinel. It is never restarted blindly: its configuration may be out of date."""

    def __init__(self, name: str, files: MemberFiles, folder: Path, *flags: str) -> None:
        self.name, self.folder, self.config = name, folder, folder / f"{name}.conf"
        self.certificate = b""  # The one that it has loaded.
        self._files, self._flags = files, flags
        self._child: Child | None = None
        self._users: Users = {}
        self._started = -_BETWEEN_STARTS

    @property
    def running(self) -> bool:
        return bool(self._child and self._child.running)

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    @property
    def lacks_renewal(self) -> bool:
        return self.certificate != self._files.certificate.read_bytes()

    def start(self, config: bytes, users: Users) -> None:
        files = self._files
        self.stop()
        time.sleep(max(0.0, _BETWEEN_STARTS - self.age))
        files.folder(self.folder)
        files.write(self.folder / server_config.ACL_FILE, credentials.acl_file(users), daemons=True)
        files.write(self.config, config, daemons=True)
        self._users, self.certificate = users, files.certificate.read_bytes()
        argv = [redis_server.require(), str(self.config), *self._flags]
        self._child = Child(
            self.name, argv, account=files.identity.account, private=True, once=True
        )
        self._started = time.monotonic()

    def stop(self) -> None:
        if self._child:
            if self._child.running:
                self._started = -_BETWEEN_STARTS
            self._child.stop()

    def admit(self, users: Users, link: RedisConnection) -> None:
        """One user at a time, since `ACL LOAD` would drop every client."""
        gone = [("ACL", "DELUSER", name) for name in self._users if name not in users]
        changed = [name for name, rules in users.items() if self._users.get(name) != rules]
        link.run([*gone, *(("ACL", "SETUSER", name, *users[name].split()) for name in changed)])
        self._users = users


class Servers:
    def __init__(self, files: MemberFiles) -> None:
        self.state: RedisState | None = None
        self._files, self._own = files, files.identity.member
        self._peers = Peers(files)
        self._redis = _Process("redis", files, files.redis)
        self._sentinel = _Process("sentinel", files, files.sentinel, "--sentinel")
        self._watched: list[Member] = []  # The servers that our Sentinel was told of.
        self._caught_up = False  # Since our Redis started.
        self._settings: dict[str, int] = {}
        self._away_until = 0.0

    def stop(self) -> None:
        self._redis.stop()
        self._sentinel.stop()
        self._peers.close()
        self.state = None

    def tend(self, roster: Roster, unfit: Collection[str]) -> None:
        """`unfit` names the members that should not have the primary. Raises if all is not well."""
        if self._own.name not in roster.servers:
            self.stop()
            for process in (self._redis, self._sentinel):
                shutil.rmtree(process.folder, ignore_errors=True)
            return
        copy = self._peers.copy(self._own) if self._redis.running else None
        if copy is None and self._redis.running and self._is_locked_out():
            self._redis.stop()
        if copy:  # First, so that Sentinel does not find a server that has just been dropped.
            self._redis.admit(credentials.redis_users(roster), self._peers.link(self._own.redis))
        servers = self._in_force(roster, copy)
        watching = self._tend_sentinel(roster, servers)
        self.state = _state(copy) if watching else None
        if not self._redis.running:
            self._start_redis(roster, servers)
        elif copy:
            self._tend_redis(roster, servers, copy, unfit)
        if self.state is None:
            raise ReberthError("not-running", "its Redis or its Sentinel does not answer")
        if self.state == "behind":
            raise ReberthError("behind", "its Redis is not in step with a primary")

    def _is_locked_out(self) -> bool:
        """Nobody can connect to a Redis with an expired certificate, even to give it a new one."""
        redis = self._redis
        return redis.lacks_renewal and certificates.expiry(redis.certificate) < time.time()

    def _in_force(self, roster: Roster, copy: Copy | None) -> list[Member]:
        """A lone server goes on alone until a replica is in step, so that no write fails."""
        votes = self._votes()
        was_alone = votes is not None and votes.quorum == 1 and votes.primary == self._own.redis
        if was_alone and not (copy and (copy.replicas or not copy.is_primary)):
            return [self._own]
        return [roster.members[name] for name in sorted(roster.servers)]

    def _votes(self) -> Votes | None:
        try:
            return server_config.votes_in(self._sentinel.config.read_bytes())
        except FileNotFoundError:
            return None

    def _tend_sentinel(self, roster: Roster, servers: list[Member]) -> bool:
        """Whether it answers. It forgets a server, or loads a certificate, only as it starts."""
        sentinel, users = self._sentinel, credentials.sentinel_users(roster)
        view = self._peers.view(self._own) if sentinel.running else None
        strangers = view and view.peers >= len(roster.servers) and sentinel.age > _TO_SETTLE
        outdated = servers != self._watched or strangers or sentinel.lacks_renewal
        if sentinel.running and (not outdated or (view and view.failing_over)):
            if view:
                sentinel.admit(users, self._peers.link(self._own.sentinel))
            return view is not None
        sentinel.stop()
        votes = self._votes_for(roster, servers)
        sentinel.start(server_config.sentinel(self._files, votes, servers), users)
        self._watched = servers
        return view is not None

    def _votes_for(self, roster: Roster, servers: list[Member]) -> Votes:
        votes, quorum = self._votes(), len(servers) // 2 + 1
        if votes and votes.primary in (each.redis for each in servers):
            return votes._replace(quorum=quorum)
        views = self._peers.views(self._others(servers))
        if settled := [view for view in views if not view.failing_over]:
            latest = max(settled, key=lambda view: view.epoch)
            return Votes(latest.primary, quorum, latest.epoch, latest.epoch, latest.epoch)
        return Votes(roster.members[roster.servers[0]].redis, quorum)

    def _start_redis(self, roster: Roster, servers: list[Member]) -> None:
        primary, replicated = self._own.redis, len(servers) > 1
        if replicated:
            agreed = replication.agreed_primary(self._peers.views(servers), len(servers))
            if agreed is None:
                raise ReberthError("no-majority", "its Redis waits for a majority of the Sentinels")
            primary = agreed
        if primary == self._own.redis and replicated:
            if time.monotonic() < self._away_until:
                return
            empty = not (self._redis.folder / "appendonlydir").exists()
            if empty and not replication.may_start_empty(self._copies(servers)):
                raise ReberthError("empty", "its Redis has lost its data, and waits for a primary")
        following = None if primary == self._own.redis else primary
        log.info("starting Redis", replica_of=following and str(following))
        config = server_config.redis(self._files, following, replicated)
        self._redis.start(config, credentials.redis_users(roster))
        self._caught_up, self._settings = False, {}

    def _tend_redis(
        self, roster: Roster, servers: list[Member], copy: Copy, unfit: Collection[str]
    ) -> None:
        link = self._peers.link(self._own.redis)
        if len(servers) == 1 and not copy.is_primary:
            link.call("REPLICAOF", "NO", "ONE")
        self._set("min-replicas-to-write", int(len(servers) > 1))
        if (certificate := self._files.certificate.read_bytes()) != self._redis.certificate:
            link.call("CONFIG", "SET", "tls-cert-file", bytes(self._files.certificate))
            self._redis.certificate = certificate
        if copy.is_primary or copy.linked:
            self._caught_up = True
            self._set("replica-priority", self._priority_in_step(roster, unfit))
        elif not self._caught_up:
            others = self._copies(servers)
            self._set("replica-priority", replication.priority_after_restart(copy, others))
        if copy.is_primary and self._own.name in unfit:
            self._hand_over(servers, copy, unfit)

    def _priority_in_step(self, roster: Roster, unfit: Collection[str]) -> int:
        """Priority beats offset, so it differs only for a handover, when all offsets are equal."""
        view = self._peers.view(self._own) if self._own.name in unfit else None
        handover = view is not None and roster.server_at(view.primary) in unfit
        return replication.LAST if handover else replication.USUAL

    def _hand_over(self, servers: list[Member], copy: Copy, unfit: Collection[str]) -> None:
        """Redis lets its replicas catch up as it stops. `SENTINEL FAILOVER` would lose writes."""
        others = self._others(servers)
        takers = {each.redis for each in others if each.name not in unfit} & copy.replicas
        if len(copy.replicas) < len(others):  # With one down, the pool cannot spare another.
            return
        if not takers or time.monotonic() < self._away_until + _HANDOVER:
            return
        known = [seen for seen in map(self._peers.priorities, servers) if seen]
        passed_over = copy.replicas - takers
        if 2 * len(known) > len(servers) and all(
            any(seen.get(each) == replication.USUAL for each in takers)
            and all(seen.get(each) != replication.USUAL for each in passed_over)
            for seen in known
        ):
            log.info("handing the Redis primary over")
            self._redis.stop()
            self.state, self._away_until = None, time.monotonic() + _HANDOVER

    def _set(self, setting: str, value: int) -> None:
        if self._settings.get(setting) != value:
            self._peers.link(self._own.redis).call("CONFIG", "SET", setting, value)
            self._settings[setting] = value

    def _others(self, servers: list[Member]) -> list[Member]:
        return [each for each in servers if each.name != self._own.name]

    def _copies(self, servers: list[Member]) -> list[Copy | None]:
        return [self._peers.copy(each) for each in self._others(servers)]


def _state(copy: Copy | None) -> RedisState | None:
    if copy is None:
        return None
    return "primary" if copy.is_primary else "replica" if copy.linked else "behind"
