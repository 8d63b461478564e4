"""Where on the network a disk's writes go."""

from ipaddress import IPv6Address, ip_address

from msgspec import Struct


class Endpoint(Struct, frozen=True, order=True):
    address: str  # Or ANYWHERE.
    first_port: int
    last_port: int

    def covers(self, address: str, port: int) -> bool:
        return self.address in (ANYWHERE, address) and self.first_port <= port <= self.last_port


class CannotCut(Exception):
    """Writes may leave this host by a way that its firewall does not see."""


ANYWHERE = ""
# A Ceph client may turn to any monitor, and to any port that an OSD or an MDS can bind.
CEPH = frozenset(
    Endpoint(ANYWHERE, first, last) for first, last in [(3300, 3300), (6789, 6789), (6800, 7568)]
)


def endpoint(address: str, port: int | str) -> Endpoint:
    """A name stands for any address, since DNS may be as far away as the storage."""
    return Endpoint(plain_address(address), int(port), int(port))


def plain_address(text: str) -> str:
    try:
        address = ip_address(text.strip().strip("[]").partition("%")[0])
    except ValueError:
        return ANYWHERE
    return str(address.ipv4_mapped or address if isinstance(address, IPv6Address) else address)
