"""The roster in Redis, and what each member's node says of itself there."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from reberth.events.redis.connection import RedisConnection, seconds_in
from reberth.events.redis.server import Unavailable
from reberth.services.membership.roster import Endpoint, Roster

HEARD_WITHIN = 6.0
_ASIDE_FOR = 120  # Seconds. By then the drain that it was asked for has begun.

_REPLACE = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('MSET', KEYS[1], ARGV[2], KEYS[2], ARGV[3])
return 1
"""

Duty = Literal["redis", "certificate", "backup", "roster", "daemons", "authority"]
RedisState = Literal["primary", "replica", "behind"]


class Report(msgspec.Struct, frozen=True, kw_only=True):
    at: float  # By Redis's clock.
    version: int  # Of the roster that it has put into effect.
    redis: RedisState | None = None  # None: its Redis or its Sentinel does not answer.
    controller: bool = False
    aside: bool = False  # Its host is drained, or is about to be.
    certificate_expires: float
    troubles: dict[Duty, str] = {}


class Census(NamedTuple):
    roster: Roster
    reports: dict[str, Report]  # The last of each member, however old.
    now: float

    def heard(self, within: float = HEARD_WITHIN) -> dict[str, Report]:
        return {n: each for n, each in self.reports.items() if abs(self.now - each.at) < within}

    @property
    def aside(self) -> set[str]:
        return {name for name, report in self.heard().items() if report.aside}

    @property
    def in_step(self) -> set[str]:
        """The servers that count towards a majority."""
        good = {n for n, each in self.heard().items() if each.redis in ("primary", "replica")}
        return good.intersection(self.roster.servers)


class Registry:
    def __init__(self, link: RedisConnection) -> None:
        self._link = link
        self._keys = link.keys
        self._known: tuple[bytes, Roster | None] = b"", None

    def roster(self) -> Roster | None:
        """None if Redis has none. It is fetched only when it has changed."""
        return self._read()[1]

    def change(self, edit: Callable[[Roster], Roster]) -> Roster:
        """`edit` is called again whenever somebody else was first."""
        while True:
            stamp, old = self._read()
            if old is None:
                raise Unavailable("no-roster", "Redis does not have the list of members yet")
            new = edit(old)
            if new == old:
                return old
            new = replace(new, version=old.version + 1)
            if self._replace(stamp, new):
                return new

    def put_back(self, roster: Roster) -> None:
        """Give Redis a member's copy, if that is the later one."""
        stamp, stored = self._read()
        if stored is None or stored.version < roster.version:
            self._replace(stamp, roster)

    def _read(self) -> tuple[bytes, Roster | None]:
        keys, known = self._keys, self._known
        if (self._link.call("GET", keys.roster_stamp) or b"") != known[0]:
            stamp, stored = self._link.call("MGET", keys.roster_stamp, keys.roster)
            known = self._known = stamp or b"", stored and msgspec.json.decode(stored, type=Roster)
        return known

    def _replace(self, stamp: bytes, roster: Roster) -> bool:
        keys, encoded = self._keys, msgspec.json.encode(roster)
        values = stamp, f"{roster.version} {sha256(encoded).hexdigest()}", encoded
        return bool(
            self._link.confirmed(("EVAL", _REPLACE, 2, keys.roster_stamp, keys.roster, *values))
        )

    def primary(self) -> Endpoint:
        with self._link.explained():
            pool: Any = self._link.redis.connection_pool
            return Endpoint(*pool.get_master_address())

    def report(self, name: str, report: Report) -> None:
        self._link.call("SET", self._keys.member_report(name), msgspec.json.encode(report))

    def drop_reports(self, names: Iterable[str]) -> None:
        self._link.run([("DEL", self._keys.member_report(name)) for name in names])

    def census(self, roster: Roster) -> Census:
        keys = map(self._keys.member_report, roster.members)
        stored, now = self._link.run([("MGET", *keys), ("TIME",)])
        reports = {name: _report(each) for name, each in zip(roster.members, stored, strict=True)}
        return Census(roster, {n: each for n, each in reports.items() if each}, seconds_in(now))

    def ask_aside(self, name: str) -> None:
        self._link.call("SET", self._keys.step_aside(name), 1, "EX", _ASIDE_FOR)

    def end_aside(self, name: str) -> None:
        self._link.call("DEL", self._keys.step_aside(name))

    def is_asked_aside(self, name: str) -> bool:
        return bool(self._link.call("EXISTS", self._keys.step_aside(name)))


def _report(stored: bytes | None) -> Report | None:
    """One member's nonsense must not blind the others."""
    try:
        return msgspec.json.decode(stored or b"", type=Report)
    except (msgspec.DecodeError, UnicodeError):
        return None
