"""What `doctor` has to say."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

HAZARDS = {
    "autostart": ("autostart", "`reberth arm` offers to turn it off"),
    "managed-save": ("a managed-save image", "remove it with `virsh managedsave-remove`"),
}
SHARE_STATE = (
    'make a directory that every host mounts, and add guest-state = "/that/directory" to [pool]'
)


class Finding(Struct, frozen=True):
    """A problem would defeat a failover. A warning might."""

    level: Literal["ok", "warning", "problem"]
    code: str
    message: str
    remedy: str = ""
    subject: str = ""


def or_else(findings: Iterable[Finding], code: str, all_is_well: str) -> Iterator[Finding]:
    found = list(findings)
    yield from found or [Finding("ok", code, all_is_well)]
