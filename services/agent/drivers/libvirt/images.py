"""Looks at a guest's disk images for signs that it has written elsewhere since they were its own.

libvirt announces no snapshot, so a host can die before the pool has heard of one.
The start gate runs this module on the XML of each start that is not the agent's.
"""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from reberth.services.domains import disks
from reberth.services.domains.description import parse

# qcow2: the magic, where the backing file's name is and how long, the L1 table's size and place.
_HEADER = struct.Struct(">4s4xQI16xIQ")
_MAGIC = b"QFI\xfb"
_LONGEST_NAME, _LONGEST_TABLE, _DEEPEST = 1023, 2**22, 200


class _Image(NamedTuple):
    path: Path
    written_at: int
    backing: Path | None = None
    table: tuple[int, int] = (0, 0)  # The length and offset of an overlay's L1 table.


def why_outdated(xml: str, live_disks: str, has_run: bool) -> str | None:
    for disk in disks.writable(parse(live_disks)) if live_disks else ():
        # The two images of a block copy are not linked, so nothing shows whether it pivoted.
        for mirror in disk.iterfind("mirror[@job='copy']"):
            return f"{disks.path_of(disk)} was being copied to {disks.path_of(mirror)}"
    own = [disk for disk in disks.writable(parse(xml)) if disks.file_of(disk)]
    tops = [
        (top, disk.find("driver[@type='qcow2']") is not None)
        for disk in own
        if (top := _read(next(_files(disk))))  # libvirt will say what is missing.
    ]
    folders = {path.parent for disk in own for path in _files(disk)}
    since = min((top.written_at for top, _ in tops), default=0)
    for overlay in (image for folder in folders for image in _written_since(folder, since)):
        for top, _ in tops:
            lies_on_it = any(base.path == top.path for base in _bases(overlay))
            if lies_on_it and overlay.written_at >= top.written_at and _has_data(overlay):
                return f"{overlay.path} is a newer overlay of its disk {top.path}"
    # A guest can write any header to a raw disk, so the format of its own is never guessed.
    for top in (top for top, is_qcow2 in tops if is_qcow2 and has_run):
        for base in _bases(top):
            if base.written_at > top.written_at and _has_data(top):
                return f"{base.path} was written after {top.path}, the disk that lies on it"
    return None


def _files(disk: Element) -> Iterator[Path]:
    for each in (disk, *disk.iter("backingStore")):
        if path := disks.file_of(each):
            yield Path(os.path.realpath(path))


def _written_since(folder: Path, since: int) -> Iterator[_Image]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.stat().st_mtime_ns >= since and (image := _read(Path(entry.path))):
                    yield image


def _bases(image: _Image) -> Iterator[_Image]:
    for _ in range(_DEEPEST):
        if not image.backing or (base := _read(image.backing)) is None:
            return
        yield (image := base)


def _read(path: Path) -> _Image | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb", buffering=0) as file:
            plain = _Image(Path(os.path.realpath(path)), os.fstat(file.fileno()).st_mtime_ns)
            header = file.read(_HEADER.size).ljust(_HEADER.size)
            magic, name_at, name_length, entries, table_at = _HEADER.unpack(header)
            if magic != _MAGIC or not name_at:
                return plain
            name = os.pread(file.fileno(), min(name_length, _LONGEST_NAME), name_at)
        backing = Path(os.path.realpath(path.parent / os.fsdecode(name)))
    except (OSError, OverflowError, ValueError):
        return None
    return plain._replace(backing=backing, table=(8 * min(entries, _LONGEST_TABLE), table_at))


def _has_data(overlay: _Image) -> bool:
    """An empty overlay shows what lies under it, so it cannot matter which of them boots."""
    with overlay.path.open("rb") as file:
        length, offset = overlay.table
        within = offset < os.fstat(file.fileno()).st_size  # Or its header is damaged.
        return not within or bool(os.pread(file.fileno(), length, offset).strip(b"\0"))


if __name__ == "__main__":
    sys.exit(why_outdated(sys.stdin.read(), live_disks="", has_run=True))
