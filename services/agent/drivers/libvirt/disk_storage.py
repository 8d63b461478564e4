"""Which of the pool's storage a guest's disks are on: the same mount, device or RBD pool."""

import os
import stat
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from math import inf
from pathlib import Path

from reberth.events.spec import StorageSpec
from reberth.services.domains import disks
from reberth.services.domains.description import parse

Places = frozenset[tuple[str, str | int]]
_Source = str | tuple[str, str]  # A path, or a libvirt pool and a volume in it.
_BLOCK = Path("/sys/dev/block")
_REREAD, _RETRY = 600.0, 10.0


class DiskStorage:
    """Looking at a path hangs when its storage does, so that is done in the background."""

    def __init__(self, volume_path: Callable[[str, str], str], changed: Callable[[], None]) -> None:
        self._volume_path, self._changed = volume_path, changed
        self._places: dict[_Source, Places] = {}
        self._due: dict[_Source, float] = {}  # Never, while it is being looked at.

    def of(self, xml: str, storage: Mapping[str, StorageSpec]) -> tuple[str, ...] | None:
        """None: not known yet. A storage whose own path cannot be seen has none of the disks."""
        paths, pools = _sources(xml)
        slot_paths = [spec.path for spec in storage.values() if spec.path]
        for path in (*slot_paths, *paths):
            self._look_if_due(path)
        # Read first: a look that ends after this must not pass for one that found nothing.
        awaited = [path for path in slot_paths if self._due[path] == inf]
        places = self._places.copy()
        found = [places.get(path) for path in paths]
        if None in found or any(path not in places for path in awaited):
            return None
        slots = {name: _of_slots(spec, places) for name, spec in storage.items()}
        used = {("rbd", pool) for pool in pools}.union(*filter(None, found))
        return tuple(name for name, at in slots.items() if at and at & used)

    def _look_if_due(self, path: _Source) -> None:
        if time.monotonic() >= self._due.get(path, -inf):
            self._due[path] = inf
            threading.Thread(target=self._look, args=[path], daemon=True).start()

    def _look(self, path: _Source) -> None:
        before, again = self._places.get(path), _RETRY
        with suppress(OSError):  # What was known stays so: the storage may be the trouble.
            self._places[path], again = self._resolve(path), _REREAD
        self._due[path] = time.monotonic() + again
        if self._places.get(path) != before:
            self._changed()

    def _resolve(self, source: _Source) -> Places:
        path = source if isinstance(source, str) else self._volume_path(*source)
        if path and not path.startswith("/"):  # A volume of an RBD pool.
            return frozenset([("rbd", path.partition("/")[0])])
        return places_of(path)


def _of_slots(spec: StorageSpec, places: Mapping[_Source, Places]) -> Places | None:
    if spec.rbd:
        return frozenset([("rbd", spec.rbd.partition("/")[0])])
    return places.get(spec.path or "")


def places_of(path: str) -> Places:
    """A file is on its filesystem. A block device is on the disks that lie beneath it."""
    info = os.stat(path)
    if stat.S_ISBLK(info.st_mode):
        number = f"{os.major(info.st_rdev)}:{os.minor(info.st_rdev)}"
        return frozenset(("disk", name) for name in _disks_beneath(_BLOCK / number))
    return frozenset([("filesystem", info.st_dev)])


def _disks_beneath(device: Path) -> set[str]:
    device = device.resolve()
    if (device / "partition").exists():
        return _disks_beneath(device.parent)
    return {name for each in device.glob("slaves/*") for name in _disks_beneath(each)} or {
        device.name
    }


@lru_cache(maxsize=4096)
def _sources(xml: str) -> tuple[tuple[_Source, ...], tuple[str, ...]]:
    """The paths and the RBD pools of its disks and their backing images."""
    images = [
        image for disk in disks.writable(parse(xml)) for image in (disk, *disk.iter("backingStore"))
    ]
    remote = (source for image in images for source in image.iterfind("source[@protocol='rbd']"))
    pools = tuple(source.get("name", "").partition("/")[0] for source in remote)
    pooled = (source for image in images for source in image.iterfind("source[@volume]"))
    volumes = ((source.get("pool", ""), source.get("volume", "")) for source in pooled)
    return (*filter(None, map(disks.local_path, images)), *volumes), pools
