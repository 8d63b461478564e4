"""The one place where Redis clients are made, and where their failures become sentences."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self
from urllib.parse import unquote

import hiredis
from redis import ConnectionPool, Redis, exceptions
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, SentinelConnectionPool

from reberth.events.errors import BadInput
from reberth.events.redis.sentinels import Sentinels
from reberth.events.redis.server import Server, Unavailable
from reberth.events.support.text import counted, printable

Request = Sequence[str | bytes | int]

ASK_RUN_ID: Request = ("INFO", "server", "replication", "commandstats")
TIMEOUT = 5.0
_SENTINEL_TIMEOUT = 1.0
_MAJORITY_WAIT = 2.0
_RECOUNT = 5.0
_DEAD_AFTER = 3  # Seconds. A replica acknowledges every second, even with nothing to copy.
_DENIED_IN_SCRIPT = re.compile("user executing the script|ACL failure in script")  # 7.0, later.
_ROLE_COMMANDS = ("cmdstat_replicaof", "cmdstat_slaveof", "cmdstat_failover")

_pack: Callable[[Any], bytes] = hiredis.pack_command


def connect(server: Server, timeout: float = TIMEOUT) -> Redis:
    """A client that never retries: a retry after a timeout can write twice."""
    options: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": min(timeout, 2.0),
        "retry": Retry(NoBackoff(), 0),
        "protocol": 2,
        "driver_info": None,
        "max_connections": 1024,
    }
    if server.url.startswith("rediss"):
        options["redis_connect_func"] = _greet
    try:
        if "+sentinel://" in server.url:
            pool = _sentinel_pool(server.url, options)
        else:
            pool = ConnectionPool(**options | _url_options(server.url))
        pool.connection_class(**pool.connection_kwargs)  # Fails on an unknown option.
    except (TypeError, ValueError, exceptions.RedisError):
        # The cause is left out because it may quote a piece of the password.
        hint = "check its port and options, and percent-encode the password"
        raise BadInput("bad-url", f"the Redis URL cannot be read: {hint}") from None
    return Redis.from_pool(pool)


def _greet(connection: Any) -> None:
    """Until a first exchange, redis-py takes TLS session tickets for a stray reply, and fails."""
    connection.on_connect()
    connection.send_command("PING")
    connection.read_response()


def _url_options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    return options


def _sentinel_pool(url: str, options: dict[str, Any]) -> ConnectionPool:
    """redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../SERVICE[/DB][?OPTIONS]"""
    scheme, _, rest = url.partition("+sentinel://")
    rest, _, query = rest.partition("?")
    authority, _, path = rest.partition("/")
    credentials, _, places = authority.rpartition("@")
    service, _, database = path.partition("/")
    if not service or not places:
        example = "redis+sentinel://a:26379,b:26379,c:26379/reberth"
        raise BadInput("bad-url", f"a Sentinel URL names the sentinels and a service: {example}")
    given = _url_options(f"redis://{credentials}@/{database}?{query}")
    listed = given.pop("sentinel_file", None)
    asking = {key: value for key, value in given.items() if key.startswith("ssl_")}
    for key in ("username", "password"):
        asking[key] = given.pop(f"sentinel_{key}", None)
    asking |= dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _SENTINEL_TIMEOUT)
    tls = {"ssl": scheme == "rediss"}
    sentinels = Sentinels(places, listed, options | asking | tls)
    return SentinelConnectionPool(  # type: ignore[no-untyped-call]
        unquote(service), sentinels, **options | given | tls
    )


def parse_info(reply: bytes) -> dict[str, str]:
    lines = reply.decode(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def run_id_in(info: dict[str, str]) -> str:
    """Changes on a restart, and also when a server that was demoted is promoted again.

    `master_replid` will not do: a backup or a first replica changes it too. A promotion shows in
    two other ways, and both count because Redis can forget either.
    """
    calls = [info.get(name, "").partition(",")[0] for name in _ROLE_COMMANDS]
    roles = " ".join([*calls, info.get("master_replid2", "")])
    return info["run_id"][:20] + hashlib.sha256(roles.encode()).hexdigest()[:20]


def _lags(info: dict[str, str]) -> list[int]:
    """Of each replica. A backup, or a replica still loading its first copy, is not `online`."""
    listed = (value for key, value in info.items() if re.fullmatch(r"slave\d+", key))
    replicas = (dict(re.findall(r"(\w+)=([^,]*)", value)) for value in listed)
    return [int(replica["lag"]) for replica in replicas if replica["state"] == "online"]


def is_full(info: dict[str, str]) -> bool:
    return 0 < int(info["maxmemory"]) <= int(info["used_memory"])


def seconds_in(reply: Sequence[bytes]) -> float:
    """Read the answer to TIME."""
    return int(reply[0]) + int(reply[1]) / 1e6


class RedisConnection:
    """A pool's server. Replies are left as they came, which makes replay much faster."""

    def __init__(self, server: Server, timeout: float = TIMEOUT) -> None:
        self.server = server
        self.keys = server.keys
        self.redis = connect(server, timeout)
        self._timeout: float = self.redis.connection_pool.connection_kwargs["socket_timeout"]
        self.longest_stall = 0.0  # The longest wait for an answer, for its reader to reset.
        self._watched = 0
        self._recount_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.redis.close()
        if isinstance(pool := self.redis.connection_pool, SentinelConnectionPool):
            pool.sentinel_manager.close()

    @contextmanager
    def explained(self, blocks: float = 0.0) -> Iterator[None]:
        due = time.monotonic() + blocks
        try:
            yield
        except exceptions.RedisError as error:
            failure = _explain(error, self.server.shown)
            if failure.code not in ("redis-denied", "redis-full"):
                # Sentinel is asked for the primary only when a connection is made.
                self.redis.connection_pool.disconnect(inuse_connections=False)
            raise failure from None
        finally:
            self.longest_stall = max(self.longest_stall, time.monotonic() - due)

    def call(self, *request: str | bytes | int, blocks: float = 0.0) -> Any:
        return self.run([request], blocks)[0]

    def run(self, requests: Sequence[Request], blocks: float = 0.0) -> list[Any]:
        """Send the requests together on one connection. The server may hold one for `blocks`."""
        replies = self.attempt(requests, blocks)
        for reply in replies:
            self.check(reply)
        return replies

    def attempt(self, requests: Sequence[Request], blocks: float = 0.0) -> list[Any]:
        """Like `run`, but the error of a single request takes the place of its reply."""
        if not requests:
            return []
        pool = self.redis.connection_pool
        packed = b"".join([_pack(tuple(request)) for request in requests])
        with self.explained(blocks):
            connection: Any = pool.get_connection()
            try:
                connection.send_packed_command([packed])
                return [_reply(connection, self._timeout + blocks) for _ in requests]
            except BaseException:
                connection.disconnect()  # Or the next caller would read our replies.
                raise
            finally:
                pool.release(connection)

    def check(self, reply: object) -> None:
        if isinstance(reply, Exception):
            with self.explained():
                raise reply

    def confirmed(self, write: Request) -> Any:
        """Write, and return only once a majority of the known servers holds it."""
        needed = self._confirmations()
        if not needed:
            return self.call(*write)
        wait = ("WAIT", needed, int(_MAJORITY_WAIT * 1000))
        reply, holders = self.run([write, wait], _MAJORITY_WAIT)
        if holders < needed:
            self._recount_at = 0.0  # A server may have left for good.
            raise Unavailable(
                "unconfirmed",
                f"Redis at {self.server.shown} took the write, but {counted(holders, 'replica')} "
                f"confirmed it where a majority needs {needed}; it may or may not last",
            )
        return reply

    def _confirmations(self) -> int:
        """How many replicas must hold a write."""
        lags = _lags(self.info("replication"))
        if len(lags) == 1 and lags[0] >= _DEAD_AFTER and not self._may_fail_over():
            return 0  # As when Redis drops that replica, which takes it a minute.
        return (self._replicas(len(lags)) + 1) // 2

    def _may_fail_over(self) -> bool:
        """A sentinel that the URL does not name still shows, by the channel it subscribes to."""
        named = isinstance(self.redis.connection_pool, SentinelConnectionPool)
        return named or self.info("stats")["pubsub_channels"] != "0"

    def _replicas(self, online: int) -> int:
        """Sentinel also counts the replicas that are down, which could yet be promoted."""
        pool = self.redis.connection_pool
        if isinstance(pool, SentinelConnectionPool) and time.monotonic() >= self._recount_at:
            for sentinel in list(pool.sentinel_manager.sentinels):
                with suppress(exceptions.RedisError, KeyError):
                    self._watched = sentinel.sentinel_masters()[pool.service_name]["num-slaves"]
                    break
            self._recount_at = time.monotonic() + _RECOUNT
        return max(self._watched, online)

    def info(self, *sections: str) -> dict[str, str]:
        return parse_info(self.call("INFO", *sections))

    def run_id(self) -> str:
        info = parse_info(self.call(*ASK_RUN_ID))
        return run_id_in(info)

    def now(self) -> float:
        return seconds_in(self.call("TIME"))

    def scan(self, pattern: str) -> list[str]:
        cursor, found = b"0", set()
        while True:
            cursor, keys = self.call("SCAN", cursor, "MATCH", pattern, "COUNT", 5000)
            found.update(keys)
            if cursor == b"0":
                return sorted(key.decode(errors="replace") for key in found)

    def problems(self) -> tuple[str, ...]:
        """What makes the server unfit to arm a pool on."""
        info = self.info()
        found = []
        if (policy := info["maxmemory_policy"]) != "noeviction":
            found.append(f"it evicts keys (maxmemory-policy is {policy}; set it to noeviction)")
        if info["aof_enabled"] != "1":
            found.append("it does not keep every write on disk (set appendonly to yes)")
        return tuple(found)

    def advice(self) -> tuple[str, ...]:
        """What is worth mending, though it does not stop a pool."""
        info = self.info()
        found = []
        if int(info["used_memory"]) > 0.8 * int(info["maxmemory"]) > 0:
            found.append("over 80% of maxmemory is in use; raise it or run `reberth log archive`")
        lags = _lags(info)
        connected, known = sum(lag < _DEAD_AFTER for lag in lags), self._replicas(len(lags))
        if connected < known:
            found.append(f"only {connected} of {counted(known, 'replica')} can be reached")
        if known and "min_slaves_good_slaves" not in info:
            found.append(
                "a primary that is cut off goes on taking writes; set min-replicas-to-write"
            )
        return tuple(found)


def _reply(connection: Any, timeout: float) -> Any:
    try:
        return connection.read_response(timeout=timeout)
    except exceptions.ResponseError as error:
        return error


def _explain(error: exceptions.RedisError, place: str) -> Unavailable:
    text = printable(re.split(r"(?<! in) script: ", str(error))[0][:200]).rstrip(".")
    where = f"Redis at {place}"
    if isinstance(error, MasterNotFoundError) and "AuthenticationError" in str(error):
        return Unavailable(
            "redis-denied", f"the sentinels at {place} need the right sentinel_password"
        )
    if isinstance(error, exceptions.AuthenticationError):
        return Unavailable("redis-denied", f"{where} did not accept the user name and password")
    if isinstance(error, exceptions.NoPermissionError) or _DENIED_IN_SCRIPT.search(text):
        return Unavailable("redis-denied", f"{where} does not let this user do that: {text}")
    if isinstance(error, exceptions.OutOfMemoryError) or "'maxmemory'" in text:
        remedy = "raise maxmemory or run `reberth log archive`"
        return Unavailable("redis-full", f"{where} is out of memory and stored nothing; {remedy}")
    if "NOREPLICAS" in text:
        return Unavailable("redis-no-replicas", f"{where} has too few replicas to take a write")
    if isinstance(error, exceptions.ReadOnlyError):
        return Unavailable("redis-error", f"{where} is a replica; name the primary or Sentinel")
    if isinstance(error, exceptions.TimeoutError):
        return Unavailable("redis-unreachable", f"{where} did not answer in time")
    if isinstance(error, exceptions.ConnectionError):
        cause = "no sentinel names a primary" if "No master" in text else text.rpartition(". ")[2]
        return Unavailable("redis-unreachable", f"cannot reach {where}: {cause}")
    if text == "syntax error":  # To INFO with several sections.
        return Unavailable("redis-error", f"{where} is too old; Reberth needs 7.0 or later")
    return Unavailable("redis-error", f"{where} answered: {text}")
