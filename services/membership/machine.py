"""What `init` and `join` check of this machine before they write anything."""

import errno
import socket
import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from reberth.events.errors import BadInput, Refused
from reberth.events.support import programs
from reberth.events.support.text import duration, listing, timestamp
from reberth.services.membership.roster import Member

MOST_SKEW = 60.0
_WRITTEN = datetime(2026, 1, 1, tzinfo=UTC).timestamp()  # This program is no older.
_SET_THE_CLOCK = "set the clock, for example with `timedatectl set-ntp true`"


def own_address() -> str:
    """Of the link with the default route, if there is one. Among several, the hostname's."""
    routed = {route.get("dev") for route in _ip("route", "show", "default")}
    links = [each for each in _ip("address", "show", "up", "scope", "global") if each]
    found = [
        address["local"]
        for link in links
        if link.get("ifname") in routed or not routed
        for address in link.get("addr_info", ())
        if "local" in address and not (address.get("temporary") or address.get("secondary"))
    ]
    found = [each for each in found if ":" not in each] or found
    if len(found) > 1:
        found = sorted(_named_addresses().intersection(found)) or found
    if len(found) != 1:
        has = f"this machine has {listing(found)}" if found else "this machine's address is unknown"
        raise BadInput("no-address", f"{has}; give the one that other hosts reach, as --address IP")
    return str(found[0])


def _named_addresses() -> set[str]:
    try:
        return {str(each[4][0]) for each in socket.getaddrinfo(socket.gethostname(), None)}
    except (OSError, UnicodeError):
        return set()


def _ip(*arguments: str) -> list[dict[str, Any]]:
    ran = programs.run(["ip", "-json", *arguments], timeout=10, limit=2**24)
    return msgspec.json.decode(ran.out, type=list[dict[str, Any]]) if ran.ok and ran.out else []


def require_free_ports(member: Member) -> None:
    for endpoint in member.endpoints:
        try:
            family = socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET
            socket.create_server(endpoint, family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                remedy = "stop what listens there, or give --port, the first of four in a row"
                raise Refused("port-in-use", f"{endpoint} is in use; {remedy}") from None
            if error.errno == errno.EADDRNOTAVAIL:
                message = f"{endpoint.address} is not an address of this machine"
                raise BadInput("bad-address", message) from None
            raise


def require_plausible_clock() -> None:
    if (now := time.time()) < _WRITTEN:
        message = f"this machine's clock says {timestamp(now // 1)}; {_SET_THE_CLOCK}"
        raise Refused("wrong-clock", message)


def require_clock_near(pools: float) -> None:
    if abs(ahead := time.time() - pools) > MOST_SKEW:
        off = f"{duration(round(abs(ahead)))} {'ahead of' if ahead > 0 else 'behind'}"
        message = f"this machine's clock is {off} the pool's, which says {timestamp(pools // 1)}"
        raise Refused("wrong-clock", f"{message}; {_SET_THE_CLOCK}")
