"""Read the state of processes from /proc."""

import os
from typing import NamedTuple


class Process(NamedTuple):
    alive: bool
    group: int
    session: int
    born: int  # Clock ticks from boot.


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def stat(pid: int) -> Process | None:
    """None if there is no such process. One that we may not look at raises `PermissionError`."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b") ")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    if not fields:
        return None
    # A process whose first thread has ended shows as a zombie while the others run.
    alive = fields[0] not in b"ZX" or int(fields[17]) > 1
    return Process(alive, group=int(fields[2]), session=int(fields[3]), born=int(fields[19]))
