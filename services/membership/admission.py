"""Who may join, and what an invitation or a secret does to the roster. Nothing here acts."""

import ipaddress
import re
from collections.abc import Iterable
from typing import get_args

from msgspec.structs import replace

from reberth.events.errors import BadInput, Refused
from reberth.events.support.text import timestamp
from reberth.events.support.units import shown, valid_name
from reberth.services.membership import tokens
from reberth.services.membership.roster import Invitation, Member, Role, Roster

LONGEST_SECRET = 4096
_REMEMBERED = 7 * 86400  # After it has expired, an invitation is still told from a forged one.
_AGAIN = "run `reberth invite` on a member for a new one"


def invited(roster: Roster, digests: Iterable[str], witness: bool, now: float) -> Roster:
    if witness:
        _require_no_witness(roster)
    new = dict.fromkeys(digests, Invitation(now // 1 + tokens.LIFETIME, witness))
    kept = {
        key: each for key, each in roster.invitations.items() if now < each.expires + _REMEMBERED
    }
    return replace(roster, invitations=new | kept)


def admitted(roster: Roster, digest: str, member: Member, now: float) -> Roster:
    """A machine that was admitted, and lost the answer, is admitted again."""
    invitation = roster.invitations.get(digest)
    if invitation is None:
        raise Refused("token-unknown", f"the pool does not know this token; {_AGAIN}")
    if invitation.used_by and roster.members.get(invitation.used_by) == member:
        return roster
    if invitation.used_by:
        raise Refused("token-used", f"this token was used by {invitation.used_by}; {_AGAIN}")
    # One from the future was made while a clock was wrong, and must not last until then.
    if not invitation.expires - 2 * tokens.LIFETIME < now < invitation.expires:
        when = timestamp(invitation.expires)
        raise Refused("token-expired", f"this token was good for three hours, to {when}; {_AGAIN}")
    _require_sound(member, invitation)
    _require_free(roster, member)
    used = {digest: replace(invitation, used_by=member.name)}
    members = roster.members | {member.name: member}
    return replace(roster, members=members, invitations=roster.invitations | used)


def valid_address(text: str) -> str:
    try:
        address = ipaddress.ip_address(text.strip())
    except ValueError:
        raise BadInput("bad-address", f"{shown(text)} is not an IP address") from None
    if address.is_unspecified or address.is_multicast or "%" in text:
        raise BadInput("bad-address", f"other members cannot reach this machine at {address}")
    return str(address)


def valid_secret(name: str, value: str | None) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        remedy = "use letters, digits and _, as for an environment variable"
        raise BadInput("bad-name", f"{shown(name)} cannot name a secret; {remedy}")
    if value is not None and not re.fullmatch(rf"[^\0\r\n]{{1,{LONGEST_SECRET}}}", value):
        raise BadInput("bad-secret", f"a secret is one line of 1 to {LONGEST_SECRET} characters")


def _require_sound(member: Member, invitation: Invitation) -> None:
    """What a member says of itself goes into Redis's configuration."""
    valid_name(member.name, "host")
    hashed = [re.fullmatch(r"[0-9a-f]{64}", member.digests.get(r, "")) for r in get_args(Role)]
    placed = valid_address(member.address) == member.address and 0 < member.port <= 65532
    if not (all(hashed) and placed and member.witness == invitation.witness):
        raise BadInput("bad-request", "the request to join does not fit its token")


def _require_free(roster: Roster, member: Member) -> None:
    if member.witness:
        _require_no_witness(roster)
    for other in roster.members.values():
        gone = f"if that machine is gone, run `reberth leave --host {other.name}` on a member"
        if other.name.lower() == member.name.lower():
            message = f"the pool has a member {other.name}, at {other.address}"
            raise Refused("name-taken", f"{message}; choose another --host, or {gone}")
        if not {*other.endpoints}.isdisjoint(member.endpoints):
            raise Refused("address-taken", f"{other.name} has the address {other.address}; {gone}")
        if _is_loopback(other) != _is_loopback(member):
            message = (
                f"{other.name}, at {other.address}, and {member.address} cannot reach each other"
            )
            raise BadInput("bad-address", f"{message}: only one is a loopback address")


def _is_loopback(member: Member) -> bool:
    return ipaddress.ip_address(member.address).is_loopback


def _require_no_witness(roster: Roster) -> None:
    for member in roster.members.values():
        if member.witness:
            raise Refused("has-witness", f"{member.name} is the pool's witness, and one is enough")
