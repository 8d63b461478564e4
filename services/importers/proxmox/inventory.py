"""What `pvesh get /cluster/resources --output-format json` prints."""

import json
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from reberth.events.errors import BadInput
from reberth.events.support.text import printable
from reberth.events.support.units import MOST_MIB, shown
from reberth.services.importers.draft import malformed

_GUEST_TYPES = {"qemu": "vm", "lxc": "ct", "openvz": "ct"}


class Entry(Struct):
    """A node or a guest. Storage, pools and the like are listed too, and passed over."""

    type: str
    node: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,128}\Z")] | None = None
    vmid: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    status: str | None = None
    maxmem: Annotated[float, Meta(ge=0, le=MOST_MIB * 2**20)] | None = None  # Bytes.
    maxcpu: Annotated[float, Meta(ge=0, le=10**6)] | None = None
    template: bool | float | None = None
    hastate: str | None = None

    def __post_init__(self) -> None:
        self.type = self.type.strip().lower()
        if self.maxmem is not None and self.type != "node" and not self.guest:
            raise ValueError(f"it has memory, but the type {shown(self.type)} is no node or guest")

    @property
    def guest(self) -> str | None:
        return f"{_GUEST_TYPES[self.type]}:{self.vmid}" if self.type in _GUEST_TYPES else None


def parse(text: str, source: str) -> list[Entry]:
    try:
        document = json.loads(text)
        if isinstance(document, dict):  # As the HTTP API wraps it.
            document = document.get("data", document)
        entries = msgspec.convert(document, list[Entry], strict=False)
    except json.JSONDecodeError as error:
        raise malformed(source, error.lineno, f"not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise _foreign(source, str(error)) from None
    for index, entry in enumerate(entries):
        if (entry.guest or entry.type == "node") and entry.node is None:
            raise _foreign(source, f"no `node` at `$[{index}]`")
        if entry.guest and entry.vmid is None:
            raise _foreign(source, f"no `vmid` at `$[{index}]`")
    return entries


def _foreign(source: str, cause: str) -> BadInput:
    message = f"{source} is not the JSON of `pvesh get /cluster/resources`: {cause}"
    return BadInput("bad-import", printable(message))
