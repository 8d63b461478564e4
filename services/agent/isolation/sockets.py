"""This host's TCP connections, as the kernel lists them."""

import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reberth.events.support import programs
from reberth.services.agent.drivers.base import PRIVATE
from reberth.services.agent.isolation.endpoints import plain_address

_LISTENING = "0A"
_TIMEOUT = 5.0


class Connection(NamedTuple):
    address: str  # The peer's, as is the port.
    port: int
    own_port: int
    unsent: int  # Bytes that the peer has not acknowledged.
    inode: int  # 0 once its process has closed it. The kernel still tries to send the rest.


def outgoing() -> list[Connection]:
    rows = []
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError):
            rows += [row.split() for row in Path("/proc/net", table).read_text().splitlines()[1:]]
    served = {_place(row[1])[1] for row in rows if row[3] == _LISTENING}
    return [
        Connection(
            *_place(row[2]), _place(row[1])[1], int(row[4].partition(":")[0], 16), int(row[9])
        )
        for row in rows
        if _place(row[1])[1] not in served
    ]


def abort(connection: Connection) -> None:
    """Close it and drop what it has not sent. Only a second look shows whether that worked."""
    address = f"[{connection.address}]" if ":" in connection.address else connection.address
    which = ["dst", f"{address}:{connection.port}", "sport", "=", str(connection.own_port)]
    programs.run(["ss", "--kill", "--tcp", *which], timeout=_TIMEOUT, env=PRIVATE)


def _place(text: str) -> tuple[str, int]:
    """The address is printed as 32-bit words, each in this machine's byte order."""
    digits, port = text.split(":")
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    family = socket.AF_INET if len(words) == 1 else socket.AF_INET6
    address = socket.inet_ntop(family, struct.pack(f"={len(words)}I", *words))
    return plain_address(address), int(port, 16)
