"""What the agent remembers of each guest's definition, through its restarts and the host's."""

import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from reberth.events.support.files import replace_file
from reberth.services.agent.tasks import Reading


class GuestRecord(Struct, frozen=True, omit_defaults=True):
    basis: str = ""  # The digest of the pool's XML when this host took the guest over.
    untouched: str = ""  # The digest of that XML as libvirt spells it.
    # libvirt migrates no guest that has snapshots, so they wait here until it is over.
    leaving: Reading | None = None


class Records:
    def __init__(self, state_dir: Path) -> None:
        self._folder, self._replaced = state_dir / "guests", state_dir / "replaced"
        self._records = {
            path.stem: msgspec.json.decode(path.read_bytes(), type=GuestRecord)
            for path in self._folder.glob("*.json")
        }
        self._put_at: dict[str, float] = {}

    def get(self, uuid: str) -> GuestRecord:
        return self._records.get(uuid) or GuestRecord()

    def leaving(self) -> dict[str, Reading]:
        return {uuid: each.leaving for uuid, each in self._records.copy().items() if each.leaving}

    def put(self, uuid: str, record: GuestRecord) -> None:
        if record != self.get(uuid):
            self._folder.mkdir(exist_ok=True)
            replace_file(self._folder / f"{uuid}.json", msgspec.json.encode(record))
            self._records[uuid] = record
        self._put_at[uuid] = time.monotonic()

    def drop(self, uuid: str) -> None:
        (self._folder / f"{uuid}.json").unlink(missing_ok=True)
        self._records.pop(uuid, None)

    def drop_absent(self, present: Container[str], as_of: float) -> None:
        """A guest that left by hand must not find its old record when it comes back."""
        for uuid, record in self._records.copy().items():
            if uuid not in present and not record.leaving and self._put_at.get(uuid, 0) < as_of:
                with suppress(OSError):  # A disk that takes no writes must not stop the look.
                    self.drop(uuid)
                self._records.pop(uuid, None)

    def keep_replaced(self, uuid: str, xml: str) -> None:
        """The last definition that the pool overwrote or removed, for an operator to look at."""
        self._replaced.mkdir(exist_ok=True)
        replace_file(self._replaced / f"{uuid}.xml", xml.encode())
