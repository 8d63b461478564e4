"""Taking members out: with the pool's consent, or on an operator's word if it has no majority."""

import time
from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from reberth.events.errors import ReberthError, Refused, TimedOut
from reberth.events.support.text import listing, unknown
from reberth.services.membership import keys, protocol, roster, systemd
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.node import only_node
from reberth.services.membership.pool import PATIENCE, Pool
from reberth.services.membership.registry import Census
from reberth.services.membership.roster import Roster

_FAR_AHEAD = 1_000_000  # Of any version that the lost members may have reached without us.


def require_able_to_go(census: Census, name: str) -> None:
    current = census.roster
    if name not in current.members:
        raise unknown("member", name, current.members)
    if not any(each.name != name and each.name in census.heard() for each in current.controllers):
        others = listing(other for other in current.members if other != name)
        message = f"no other host that runs a controller is heard; start {others}, or remove them"
        raise Refused("last-carrier", f"{message} with `reberth leave --host NAME` first")


def expel(pool: Pool, name: str) -> None:
    """Revoke its credentials, and fill its place."""
    files = pool.files
    with pool.aside([name] if name in pool.census().roster.carriers else []):
        try:
            left = protocol.ask(files, protocol.Expel(name), Roster, besides=name)
        except Refused as error:
            if name == files.name and error.code == "revoked":  # The first answer was lost.
                return
            raise
    if name != files.name:
        pool.await_in_effect(left)


def was_expelled(files: MemberFiles) -> bool:
    """Only another carrier can say, since our own roster would not show it."""
    try:
        protocol.ask(files, protocol.Renew(), bytes, besides=files.name, patience=0)
    except ReberthError as error:
        return error.code == "revoked"
    return False


def clear_out(files: MemberFiles) -> None:
    """Stop what this machine runs for the pool, and delete its keys."""
    if files.identity.account:
        systemd.uninstall(files)
    files.identity_file.unlink()  # A node in the foreground stops at that.
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(ReberthError), only_node(files):
            return files.forget()
        time.sleep(0.2)
    raise TimedOut("timeout", f"`reberth node` has not stopped; stop it, and delete {files.data}")


def carried_alone(files: MemberFiles, lost: Collection[str]) -> Roster:
    """The roster without the lost, in which this member runs the only Redis."""
    old, name, authority = files.roster(), files.name, keys.authority(files)
    for each in lost:
        if each not in old.members.keys() - {name}:
            raise unknown("other member", each, old.members.keys() - {name})
    if authority is None:
        hosts = listing(each.name for each in old.controllers)
        raise Refused("not-a-carrier", f"this takes the authority's key, which is on {hosts}")
    left = roster.without(old, lost)
    if others := [each for each in left.servers if each != name]:
        remedy = "start it, or name it too if it is gone for good"
        raise Refused("server-remains", f"{others[0]} also runs the pool's Redis; {remedy}")
    revocations = authority.revoke([old.members[n] for n in lost], time.time(), old.revocations)
    return replace(left, version=old.version + _FAR_AHEAD, servers=(name,), revocations=revocations)
