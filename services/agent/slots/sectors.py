"""The `Medium` on any kind of disk: reading, writing, and when it may be formatted."""

from contextlib import AbstractContextManager
from typing import Protocol

from reberth.events.slots import SlotFault
from reberth.services.agent.slots import records
from reberth.services.agent.slots.layout import HEADER, SECTOR, SIZE, Header, Record, SlotError

CHUNK = 2**20
_ZEROS = bytes(CHUNK)


class Disk(Protocol):
    """Bytes that no cache stands in front of. Any call may hang, or raise `OSError`."""

    def open(self) -> int | None:
        """Find what its name stands for now. Returns the size, or None if it is yet to be made."""

    def create(self) -> None:
        """`SIZE` zeros, unless another host was first."""

    def unused(self) -> AbstractContextManager[object]:
        """Refuses a disk that something else on this host is using."""

    def read(self, offset: int, length: int) -> bytes: ...

    def write(self, offset: int, data: bytes) -> None: ...

    def close(self) -> None: ...


class Sectors:
    """For one task, so that all its sectors are those of one disk."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._size = self._open()

    def read(self, sector: int) -> Record | None:
        if self._size is None:
            return None
        try:
            return self._read(sector)
        except SlotError as error:
            if error.fault.kind != "torn":
                raise
        return self._read(sector)  # A read that meets a write may see some of each.

    def write(self, sector: int, record: Record) -> None:
        self._disk.write(_offset(sector), records.encode(sector, record))

    def format(self, header: Header) -> None:
        """It writes one sector and erases nothing, so it cannot be half done, or undo a poison."""
        if self._size is None:
            self._disk.create()
            self._size = self._open()
        if self._size is None:
            raise SlotError(SlotFault("missing", "it was made, but cannot be found; remove it"))
        with self._disk.unused():
            used = self._find_data(self._size)
            if self.read(HEADER) is not None:  # Another host was first, and the data is beats.
                return
            if used is not None:
                detail = (
                    f"it holds data {used // 2**20} MiB from its start, so it is not formatted; "
                    "if nothing needs that, fill it with zeros"
                )
                raise SlotError(SlotFault("foreign", detail))
            self.write(HEADER, header)

    def _open(self) -> int | None:
        size = self._disk.open()
        if size is not None and size < SIZE:
            detail = f"it has only {size:,} bytes, and slots take {SIZE // 2**20} MiB"
            raise SlotError(SlotFault("foreign", detail))
        return size

    def _read(self, sector: int) -> Record | None:
        return records.decode(sector, self._exactly(_offset(sector), SECTOR))

    def _find_data(self, size: int) -> int | None:
        """Looks at `SIZE` bytes of each end, from the outside in. Every signature lies there."""
        for depth in range(0, min(SIZE, size // 2), CHUNK):
            for offset in (depth, size - depth - CHUNK):
                if self._exactly(offset, CHUNK) != _ZEROS:
                    return offset
        return None

    def _exactly(self, offset: int, length: int) -> bytes:
        data = self._disk.read(offset, length)
        if len(data) != length:
            raise SlotError(SlotFault("unreadable", "it became shorter while it was read"))
        return data


def _offset(sector: int) -> int:
    if not 0 <= sector < SIZE // SECTOR:
        raise SlotError(SlotFault("missing", f"it has no sector {sector}"))
    return sector * SECTOR
