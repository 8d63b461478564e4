"""The configuration of a member's Redis and Sentinel, which is written afresh at each start."""

import re
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from reberth.services.membership import replication
from reberth.services.membership.files import SERVICE, MemberFiles
from reberth.services.membership.roster import Endpoint, Member

ACL_FILE = "users.acl"
_DOWN_AFTER_MS = 2000
_FAILOVER_TIMEOUT_MS = 3000  # After a split vote, Sentinel waits twice this long.

Line = tuple[object, ...]


class Votes(NamedTuple):
    """What a Sentinel must remember across a restart."""

    primary: Endpoint
    quorum: int
    config_epoch: int = 0
    leader_epoch: int = 0
    current_epoch: int = 0


def votes_in(config: bytes) -> Votes | None:
    monitor = re.search(rb"^sentinel monitor \S+ (\S+) (\d+) (\d+)$", config, re.M)
    if monitor is None:
        return None
    names = (b"config", b"leader", b"current")
    found = (re.search(rb"^sentinel %s-epoch (?:\S+ )?(\d+)$" % n, config, re.M) for n in names)
    epochs = [int(each[1]) if each else 0 for each in found]
    return Votes(Endpoint(monitor[1].decode(), int(monitor[2])), int(monitor[3]), *epochs)


def redis(files: MemberFiles, primary: Endpoint | None, replicated: bool) -> bytes:
    """`primary` is None for the primary itself."""
    identity, own = files.identity, files.identity.member.redis
    return _text(
        *_listening(files, own, files.redis),
        ("save", ""),
        ("appendonly", "yes"),
        ("appendfsync", "always"),
        ("maxmemory-policy", "noeviction"),
        ("hz", 100),  # Blocked reads time out only this often.
        ("masteruser", identity.user("server")),
        ("masterauth", identity.password("server")),
        ("replica-announce-ip", own.address),
        ("repl-diskless-sync-delay", 0),
        ("min-replicas-to-write", int(replicated)),
        ("min-replicas-max-lag", 3),
        ("shutdown-timeout", 2),  # For a dead replica to catch up, while no write is taken.
        ("replica-priority", replication.NEVER),
        *([("replicaof", *primary)] if primary else []),
    )


def sentinel(files: MemberFiles, votes: Votes, servers: list[Member]) -> bytes:
    """It is told of the others, since it could not find them if the primary failed first."""
    identity, own = files.identity, files.identity.member
    settings: list[Line] = [
        ("myid", _sentinel_id(own)),
        ("announce-ip", own.address),
        ("sentinel-user", identity.user("server")),
        ("sentinel-pass", identity.password("server")),
        ("monitor", SERVICE, *votes.primary, votes.quorum),
        ("auth-user", SERVICE, identity.user("server")),
        ("auth-pass", SERVICE, identity.password("server")),
        ("down-after-milliseconds", SERVICE, _DOWN_AFTER_MS),
        ("failover-timeout", SERVICE, _FAILOVER_TIMEOUT_MS),
        ("config-epoch", SERVICE, votes.config_epoch),
        ("leader-epoch", SERVICE, votes.leader_epoch),
        ("current-epoch", votes.current_epoch),
    ]
    for server in servers:
        if server.redis != votes.primary:
            settings.append(("known-replica", SERVICE, *server.redis))
        if server.name != own.name:
            settings.append(("known-sentinel", SERVICE, *server.sentinel, _sentinel_id(server)))
    own_lines = (("sentinel", *setting) for setting in settings)
    return _text(*_listening(files, own.sentinel, files.sentinel), *own_lines)


def _listening(files: MemberFiles, at: Endpoint, folder: Path) -> list[Line]:
    return [
        ("bind", at.address),
        ("bind-source-addr", at.address),
        ("port", 0),
        ("tls-port", at.port),
        ("tls-cert-file", files.certificate),
        ("tls-key-file", files.key),
        ("tls-ca-cert-file", files.authority),
        ("tls-auth-clients", "no"),
        ("tls-replication", "yes"),
        ("dir", folder),
        ("aclfile", folder / ACL_FILE),
        ("loglevel", "warning"),
    ]


def _sentinel_id(member: Member) -> str:
    return sha256(member.public_key).hexdigest()[:40]


def _text(*lines: Line) -> bytes:
    return b"".join(b" ".join(map(_word, line)) + b"\n" for line in lines)


def _word(value: object) -> bytes:
    raw = bytes(value) if isinstance(value, Path) else str(value).encode()
    escaped = re.sub(rb"[^\w@:./-]", lambda found: b"\\x%02x" % found[0][0], raw)
    return raw if raw and escaped == raw else b'"%s"' % escaped
