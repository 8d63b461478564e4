"""Who belongs to the pool, and which members carry its control plane. Nothing here acts.

The roster says how to run Redis, so it cannot be part of the log. Redis holds the current one,
and every member keeps a copy on disk.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

CARRIERS = 3

Role = Literal["member", "agent", "controller", "worker", "api", "server", "finder"]


class Endpoint(NamedTuple):
    address: str
    port: int

    def __str__(self) -> str:
        return f"{bracketed(self.address)}:{self.port}"


def bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


class Member(Struct, frozen=True, kw_only=True):
    name: str
    address: str
    port: int  # The first of four in a row.
    witness: bool = False
    libvirt_tls: bool = False  # Its libvirt uses the pool's authority.
    public_key: bytes
    digests: dict[Role, str]  # Of its passwords.

    @property
    def api(self) -> Endpoint:
        return Endpoint(self.address, self.port)

    @property
    def service(self) -> Endpoint:
        return Endpoint(self.address, self.port + 1)

    @property
    def redis(self) -> Endpoint:
        return Endpoint(self.address, self.port + 2)

    @property
    def sentinel(self) -> Endpoint:
        return Endpoint(self.address, self.port + 3)

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        return self.api, self.service, self.redis, self.sentinel

    @property
    def libvirt_uri(self) -> str | None:
        return f"qemu+tls://{bracketed(self.address)}/system" if self.libvirt_tls else None


class Invitation(Struct, frozen=True):
    expires: float
    witness: bool = False
    used_by: str | None = None


class Roster(Struct, frozen=True, kw_only=True):
    version: int = 1
    members: dict[str, Member]  # In the order in which they joined.
    carriers: tuple[str, ...]  # Up to three. Those that are hosts run a controller.
    servers: tuple[str, ...]  # The carriers that run Redis and Sentinel.
    invitations: dict[str, Invitation] = {}  # By the digest of their secret.
    secrets: dict[str, bytes] = {}  # Sealed with the authority's key.
    revocations: bytes  # A certificate revocation list, in PEM.

    def runs_controller(self, name: str) -> bool:
        return name in self.carriers and not self.members[name].witness

    @property
    def controllers(self) -> list[Member]:
        return [self.members[name] for name in self.carriers if self.runs_controller(name)]

    def server_at(self, redis: Endpoint) -> str | None:
        return next((name for name in self.servers if self.members[name].redis == redis), None)

    def sentinels(self, seen_from: str) -> list[Endpoint]:
        """The nearest first. A carrier that runs none today may be the only one tomorrow."""
        names = sorted(self.carriers, key=lambda n: (n not in self.servers, n != seen_from))
        return [self.members[name].sentinel for name in names]


def founded_by(member: Member, revocations: bytes) -> Roster:
    only = (member.name,)
    return Roster(
        members={member.name: member}, carriers=only, servers=only, revocations=revocations
    )


def without(roster: Roster, names: Collection[str]) -> Roster:
    return replace(
        roster,
        members={name: each for name, each in roster.members.items() if name not in names},
        carriers=tuple(name for name in roster.carriers if name not in names),
        servers=tuple(name for name in roster.servers if name not in names),
    )


def unfit_for_primary(roster: Roster, aside: Collection[str]) -> set[str]:
    """Members that step aside, and a witness that would be the only server."""
    lone = len(roster.carriers) < CARRIERS
    return {name for name in roster.carriers if name in aside or (lone and _witness(roster, name))}


def _witness(roster: Roster, name: str) -> bool:
    return roster.members[name].witness


def assigned(
    roster: Roster, primary: str, heard: Collection[str], aside: Collection[str]
) -> Roster:
    """The roster with its vacancies filled. A duty goes only to a member that is heard.

    Two servers stop when either does, so there are two only while one hands over to the other.
    """
    spares = [name for name in roster.members if name in heard and name not in roster.carriers]
    roster = replace(roster, carriers=(*roster.carriers, *spares)[:CARRIERS])
    others = [name for name in roster.carriers if name != primary]
    unfit = unfit_for_primary(roster, aside)
    if len(roster.carriers) == CARRIERS and all(n in heard or n in roster.servers for n in others):
        servers = [primary, *others]
    elif primary in unfit:
        servers = [primary, *[n for n in others if n in heard and n not in unfit][:1]]
    else:
        servers = [primary]
    return roster if {*servers} == {*roster.servers} else replace(roster, servers=tuple(servers))
