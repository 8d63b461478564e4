"""What the agent remembers of each guest's definition, through its restarts and the host's."""

from pathlib import Path

import msgspec
from msgspec import Struct

from reberth.services.agent.tasks import Reading
from reberth.services.disk import replace_file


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

    def get(self, uuid: str) -> GuestRecord:
        return self._records.get(uuid) or GuestRecord()

    def leaving(self) -> dict[str, Reading]:
        return {uuid: each.leaving for uuid, each in self._records.copy().items() if each.leaving}

    def put(self, uuid: str, record: GuestRecord) -> None:
        if record != self.get(uuid):
            self._folder.mkdir(exist_ok=True)
            replace_file(self._folder / f"{uuid}.json", msgspec.json.encode(record))
            self._records[uuid] = record

    def drop(self, uuid: str) -> None:
        (self._folder / f"{uuid}.json").unlink(missing_ok=True)
        self._records.pop(uuid, None)

    def keep_replaced(self, uuid: str, xml: str) -> None:
        """The last definition that the pool overwrote or removed, for an operator to look at."""
        self._replaced.mkdir(exist_ok=True)
        replace_file(self._replaced / f"{uuid}.xml", xml.encode())
