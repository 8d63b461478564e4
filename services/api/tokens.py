"""Tokens for the API. Redis keeps only their digests.

A secret holds 256 random bits, so a plain SHA-256 of it cannot be searched.
"""

import hashlib
import hmac
import secrets

import msgspec

from reberth.events.errors import BadInput, Refused
from reberth.events.redis.connection import RedisConnection
from reberth.events.support.text import unknown
from reberth.events.support.units import valid_name
from reberth.services.api.roles import Caller, Role

_MARK = "rbt_"  # Lets a scanner find a secret that has leaked.


class Token(msgspec.Struct, frozen=True):
    name: str
    role: Role
    host: str | None
    created: float


class _Stored(msgspec.Struct, frozen=True):
    token: Token
    digest: str


_decode = msgspec.json.Decoder(_Stored).decode


class Tokens:
    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._key = connection.keys.tokens

    def add(self, name: str, role: Role, host: str | None = None) -> str:
        """Make a token and return its secret, which cannot be had again."""
        if role == "host" and host is None:
            raise BadInput("bad-role", "a host's token needs --host")
        if role != "host" and host is not None:
            raise BadInput("bad-role", f"the {role} role covers every host; leave out --host")
        host = None if host is None else valid_name(host)
        token = Token(valid_name(name), role, host, self._connection.now())
        secret = f"{_MARK}{token.name}.{secrets.token_urlsafe(32)}"
        stored = msgspec.json.encode(_Stored(token, _digest(secret)))
        if not self._connection.confirmed(("HSETNX", self._key, token.name, stored)):
            raise Refused("token-exists", f"there is already a token {name}; revoke it first")
        return secret

    def all(self) -> list[Token]:
        tokens = (_decode(stored).token for stored in self._connection.call("HVALS", self._key))
        return sorted(tokens, key=lambda token: token.name)

    def revoke(self, name: str) -> None:
        if not self._connection.confirmed(("HDEL", self._key, name)):
            raise unknown("token", name, (token.name for token in self.all()))

    def caller(self, secret: str) -> Caller | None:
        name = secret.removeprefix(_MARK).rpartition(".")[0]
        found = self._connection.call("HGET", self._key, name)
        if not found or not hmac.compare_digest((stored := _decode(found)).digest, _digest(secret)):
            return None
        return Caller(name, stored.token.role, stored.token.host)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
