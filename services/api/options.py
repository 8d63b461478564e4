"""How `reberth serve` is set up. Light, so that the command line can import it."""

import ipaddress
import re
from pathlib import Path

from msgspec import Struct

from reberth.events.errors import BadInput
from reberth.events.redis.server import Server
from reberth.events.support.units import shown

LISTEN = "127.0.0.1:8470"
MAX_BODY_MIB = 8
REQUEST_RATE = 200
EVENT_RATE = 20_000


class ServeOptions(Struct, frozen=True):
    server: Server
    listen: str = LISTEN
    tls_cert: Path | None = None
    tls_key: Path | None = None  # None: in the certificate's file.
    private: bool = False  # Reads need a token even on loopback.
    max_body_mib: int = MAX_BODY_MIB
    request_rate: int = REQUEST_RATE  # Per second and caller, like the next.
    event_rate: int = EVENT_RATE

    @property
    def address(self) -> tuple[str, int]:
        """A port alone means loopback. Port 0 is any free one."""
        found = re.fullmatch(r"(?:(?:\[(.+)\]|([^:\s]+)):)?(\d{1,5})", self.listen.strip())
        if not found or int(found[3]) > 65535:
            forms = "HOST:PORT, such as 127.0.0.1:8470, 0.0.0.0:8470 or [::1]:8470"
            raise BadInput("bad-address", f"cannot listen on {shown(self.listen)}: give {forms}")
        return found[1] or found[2] or "127.0.0.1", int(found[3])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
