"""Looks at a guest's disk images for signs that it has written elsewhere since they were its own.

libvirt announces no snapshot, so a host can die before the pool has heard of one.
"""

import os
import struct
from collections.abc import Iterator
from functools import cache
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
    has_data: bool = True


def why_outdated(xml: str, live_disks: str, has_run: bool) -> str | None:
    for disk in disks.writable(parse(live_disks)) if live_disks else ():
        # The two images of a block copy are not linked, so nothing shows whether it pivoted.
        for mirror in disk.iterfind("mirror[@job='copy']"):
            return f"{disks.path_of(disk)} was being copied to {disks.path_of(mirror)}"
    own = [disk for disk in disks.writable(parse(xml)) if disks.file_of(disk)]
    folders = {path.parent for disk in own for path in _files(disk)}
    neighbours = cache(lambda: [image for folder in folders for image in _images_in(folder)])
    for disk in own:
        top = _read(next(_files(disk)), as_qcow2=disk.find("driver[@type='qcow2']") is not None)
        if top is None:
            continue  # libvirt will say what is missing.
        for overlay in _overlays(top, neighbours()):
            if overlay.has_data and overlay.written_at >= top.written_at:
                return f"{overlay.path} is a newer overlay of its disk {top.path}"
        for base in _bases(top) if has_run and top.has_data else ():
            if base.written_at > top.written_at:
                return f"{base.path} was written after {top.path}, the disk that lies on it"
    return None


def _files(disk: Element) -> Iterator[Path]:
    for each in (disk, *disk.iter("backingStore")):
        if path := disks.file_of(each):
            yield Path(os.path.realpath(path))


def _images_in(folder: Path) -> Iterator[_Image]:
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        return
    yield from filter(None, map(_read, paths))


def _overlays(image: _Image, images: list[_Image]) -> Iterator[_Image]:
    below = {image.path}
    while above := [each for each in images if each.backing in below and each.path not in below]:
        below.update(each.path for each in above)
        yield from above


def _bases(image: _Image) -> Iterator[_Image]:
    for _ in range(_DEEPEST):
        if not image.backing or (base := _read(image.backing)) is None:
            return
        yield (image := base)


def _read(path: Path, as_qcow2: bool = True) -> _Image | None:
    """A guest can write any header to a raw disk, so its own disk's format is never guessed."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            plain = _Image(Path(os.path.realpath(path)), os.fstat(file.fileno()).st_mtime_ns)
            header = file.read(_HEADER.size).ljust(_HEADER.size)
            magic, name_at, name_length, entries, table_at = _HEADER.unpack(header)
            if not as_qcow2 or magic != _MAGIC or not name_at:
                return plain
            name = os.pread(file.fileno(), min(name_length, _LONGEST_NAME), name_at)
            table = os.pread(file.fileno(), 8 * min(entries, _LONGEST_TABLE), table_at)
        backing = Path(os.path.realpath(path.parent / os.fsdecode(name)))
    except (OSError, OverflowError, ValueError):
        return None
    return plain._replace(backing=backing, has_data=bool(table.strip(b"\0")))
