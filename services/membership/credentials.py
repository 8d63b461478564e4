"""A member's passwords, and what Redis and Sentinel allow each of them.

A member makes its own passwords. The roster, and so every other member, has only their digests.
"""

import hmac
from collections.abc import Iterator
from hashlib import sha256
from typing import get_args

from msgspec import Struct

from reberth.events.redis.keys import Keys
from reberth.events.redis.server import DEFAULT_PREFIX
from reberth.services import access
from reberth.services.membership.roster import Member, Role, Roster

_EVERYTHING = "~* &* +@all"
_FINDING = "+ping +sentinel|masters"
_KEYS = Keys(DEFAULT_PREFIX)

Users = dict[str, str]  # Each user's rules, as `ACL SETUSER` takes them.


class Identity(Struct, frozen=True):
    """What only this machine knows of itself."""

    member: Member
    seed: bytes  # Of its passwords.
    account: str | None = None  # Under systemd, the user that its daemons run as.

    @property
    def name(self) -> str:
        return self.member.name

    def user(self, role: Role) -> str:
        return _user(role, self.name)

    def password(self, role: Role) -> str:
        return _password(self.seed, role)


def digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def digests(seed: bytes) -> dict[Role, str]:
    return {role: digest(_password(seed, role)) for role in get_args(Role)}


def redis_users(roster: Roster) -> Users:
    return {
        _user(role, name): _rules(member, role, rules)
        for name, member in roster.members.items()
        for role, rules in _rights(roster, member)
    }


def sentinel_users(roster: Roster) -> Users:
    members = roster.members
    finders = {_user("finder", n): _rules(members[n], "finder", _FINDING) for n in members}
    peers = {_user("server", n): _rules(members[n], "server", _EVERYTHING) for n in roster.servers}
    return finders | peers


def acl_file(users: Users) -> bytes:
    # Nobody can sign in as `default`, but Redis replays its own files with that user's rights.
    lines = [f"user default reset off {_EVERYTHING}"]
    lines += [f"user {name} {rules}" for name, rules in users.items()]
    return "".join(f"{line}\n" for line in lines).encode()


def _rights(roster: Roster, member: Member) -> Iterator[tuple[Role, str]]:
    name, roles = member.name, access.roles(DEFAULT_PREFIX)
    if name in roster.carriers:
        yield "member", roles["admin"]
    else:
        own = f"(~{_KEYS.member_report(name)} ~{_KEYS.step_aside('*')} +set +del)"
        yield "member", f"%R~{_KEYS.roster}* {roles['operator']} {own}"
    if name in roster.servers:
        yield "server", _EVERYTHING
    if not member.witness:
        yield "agent", access.agent_rules(DEFAULT_PREFIX, name)
    if roster.runs_controller(name):
        yield "controller", roles["controller"]
        yield "worker", roles["worker"]
        yield "api", f"%R~{_KEYS.roster}* {roles['operator']}"


def _rules(member: Member, role: Role, rights: str) -> str:
    return f"reset on #{member.digests[role]} {rights}"


def _user(role: Role, name: str) -> str:
    return f"{role}@{name}"


def _password(seed: bytes, role: Role) -> str:
    return hmac.new(seed, role.encode(), sha256).hexdigest()
