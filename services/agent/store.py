"""The state directory: a lock, the count of boots, and a folder for the current boot."""

import fcntl
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from reberth.events.definitions import Protection
from reberth.events.errors import ReberthError
from reberth.events.slots import Assignment, WatchdogTerms
from reberth.events.support.files import replace_file, sync_directory
from reberth.services.agent.ledger import Ledger, Record, begin

FORMAT = 1
BOOTS = "boot-*"
_SECTOR = 512

T = TypeVar("T")


class _Versioned(Struct):
    format: int


class _Stamp(_Versioned):
    """One sector, rewritten in place, so that an agent can restart on a full disk."""

    identity: str
    boot_id: str
    boot: int
    incarnation: int
    position: int
    lapsed: bool
    remembered: int = 0
    armed: bool = False
    quarantined: bool = False


class _Records(_Versioned):
    records: dict[str, Record]
    terms: WatchdogTerms = WatchdogTerms()
    timeout: float = 0.0
    assignment: Assignment = Assignment()


class _Protected(_Versioned):
    protection: Protection


class Store:
    def __init__(self, directory: Path, boot_id: str) -> None:
        """Lock the directory and record a new incarnation, which is then in `ledger`."""
        self._directory = directory
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._stamp_file = os.open(directory / "stamp.json", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._unusable(error) from None
        try:
            fcntl.flock(self._stamp_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.ledger = begin(self._load(boot_id), boot_id)
            self.folder = directory / f"boot-{self.ledger.boot}"
            self._stamped = b""
            self._protection = self.ledger.protection
            self._permits: list[str] | None = None
            self._prepare()
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise self._unusable(error) from None
            raise

    def close(self) -> None:
        os.close(self._stamp_file)

    def save(self, ledger: Ledger) -> str | None:
        """Make the ledger durable, or say why not."""
        try:
            self._stamp(ledger)
            fields = (getattr(ledger, name) for name in _Records.__struct_fields__[1:])
            data = msgspec.json.encode(_Records(FORMAT, *fields))
            replace_file(self.folder / "ledger.json", data)
            self._tell_gate(ledger)
        except OSError as error:
            return f"cannot write the ledger in {self._directory}: {error.strerror}"
        return None

    def note_cover(self, until: float) -> None:
        """It matters only in this boot, so it is not synced. Without it the next agent has none."""
        with suppress(OSError):
            file = os.open(self.folder / "cover", os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.pwrite(file, b"%20.3f" % until, 0)
            finally:
                os.close(file)

    def close_gate(self, ledger: Ledger) -> str | None:
        """Strike out all other permits, in place, as that needs no room on the disk."""
        path, self._permits, permits = self._directory / "permits", None, set(ledger.permits)
        try:
            with suppress(FileNotFoundError), path.open("rb+") as file:
                boot_id, *given = file.read().decode().splitlines()
                kept = [each if each in permits else "-" * len(each) for each in given]
                if kept != given:
                    os.pwrite(file.fileno(), _lines([boot_id, *kept]), 0)
            self._stamp(ledger)
        except OSError as error:
            return f"cannot write in {self._directory}: {error.strerror}"
        return None

    def _still_permitted(self, records: dict[str, Record]) -> dict[str, Record]:
        """The ledger does not know what `close_gate` withdrew."""
        path = self._directory / "permits"
        given = set(path.read_bytes().splitlines()) if path.exists() else set()
        return {
            name: each if each.permit.encode() in given else replace(each, permit="")
            for name, each in records.items()
        }

    def _tell_gate(self, ledger: Ledger) -> None:
        """The gate is a shell script, so it gets plain lines."""
        if (permits := ledger.permits) != self._permits:
            replace_file(self._directory / "permits", _lines([ledger.boot_id, *permits]))
            self._permits = permits
        if (protection := ledger.protection) != self._protection:
            replace_file(self._directory / "protected", _lines(sorted(protection.uuids)))
            data = msgspec.json.encode(_Protected(FORMAT, protection))
            replace_file(self._directory / "protection.json", data)
            self._protection = protection

    def _prepare(self) -> None:
        self._stamp(self.ledger)
        for folder in self._directory.glob(BOOTS):
            if folder != self.folder:
                shutil.rmtree(folder, ignore_errors=True)
        self.folder.mkdir(exist_ok=True)
        sync_directory(self._directory)

    def _load(self, boot_id: str) -> Ledger:
        path = self._directory / "stamp.json"
        if not path.stat().st_size and not any(self._directory.glob(BOOTS)):
            return Ledger(uuid.uuid4().hex)
        fields: dict[str, Any] = msgspec.structs.asdict(_read(path, _Stamp))
        path = self._directory / f"boot-{fields['boot']}" / "ledger.json"
        if fields["boot_id"] == boot_id and path.exists():
            fields |= msgspec.structs.asdict(_read(path, _Records))
            fields["records"] = self._still_permitted(fields["records"])
            with suppress(OSError, ValueError):
                fields["covered_until"] = float((path.parent / "cover").read_bytes())
        if (path := self._directory / "protection.json").exists():
            fields["protection"] = _read(path, _Protected).protection
        del fields["format"]
        return Ledger(**fields)

    def _stamp(self, ledger: Ledger) -> None:
        fields = {name: getattr(ledger, name) for name in _Stamp.__struct_fields__[1:]}
        data = msgspec.json.encode(_Stamp(FORMAT, **fields)).ljust(_SECTOR)
        if data != self._stamped:
            os.pwrite(self._stamp_file, data, 0)
            os.fdatasync(self._stamp_file)
            self._stamped = data

    def _unusable(self, error: OSError) -> ReberthError:
        if isinstance(error, BlockingIOError):
            return ReberthError("agent-running", f"another agent is using {self._directory}")
        message = f"cannot use {self._directory}: {error.strerror}; see --state-dir"
        return ReberthError("bad-state-dir", message)


def _read(path: Path, kind: type[T]) -> T:
    data = path.read_bytes()
    try:
        if msgspec.json.decode(data, type=_Versioned).format > FORMAT:
            raise ReberthError("newer-format", f"{path} was written by a newer Reberth")
        return msgspec.json.decode(data, type=kind)
    except (msgspec.MsgspecError, UnicodeError) as error:
        message = f"{path} is damaged ({error}); without it the agent cannot tell what it runs"
        raise ReberthError("bad-ledger", message) from None


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
