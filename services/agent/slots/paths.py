"""The disks that a `path` can name: a block device, or a file in a directory."""

import errno
import fcntl
import mmap
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from reberth.events.slots import SlotFault
from reberth.services.agent.slots.layout import SIZE, SlotError
from reberth.services.agent.slots.sectors import CHUNK

FILE_NAME = "reberth-slots"


class PathDisk:
    """A file is opened afresh for each task, so that an unmount or a replacement shows.

    A device stays open while its path leads to it, since udev probes it after every close.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._file = self._path / FILE_NAME
        self._fd = -1
        self._device: os.stat_result | None = None

    @property
    def is_device(self) -> bool:
        return self._device is not None

    def open(self) -> int | None:
        found = _look(self._path)
        if not (found and self._device and os.path.samestat(found, self._device)):
            self.close()
            if found is None:
                self._require_a_place()
                return None
            if stat.S_ISBLK(found.st_mode):
                self._fd, self._device = _open_direct(self._path, os.O_DSYNC), found
            elif not stat.S_ISDIR(found.st_mode):  # Merely to open a watchdog would arm it.
                detail = f"{self._path} is neither a directory nor a block device"
                raise SlotError(SlotFault("foreign", detail))
            elif not self._open_file():
                return None
        return os.lseek(self._fd, 0, os.SEEK_END)

    def create(self) -> None:
        """Every block is written, so that no beat needs room on a datastore that has filled up."""
        self._path.mkdir(exist_ok=True)
        draft = self._path / f"{FILE_NAME}.{secrets.token_hex(8)}.new"
        try:
            _fill(draft)
            os.link(draft, self._file)  # Unlike a rename, it never replaces another host's file.
        except OSError:
            if not self._file.exists():
                raise
        finally:
            draft.unlink(missing_ok=True)
        for abandoned in self._path.glob(f"{FILE_NAME}.{'[0-9a-f]' * 16}.new"):
            with suppress(OSError):
                abandoned.unlink()
        for folder in (self._path, self._path.parent):
            _sync_folder(folder)

    @contextmanager
    def unused(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._device:
                try:
                    fd = os.open(self._path, os.O_RDWR | os.O_EXCL)  # Not if mounted or stacked on.
                    stack.callback(os.close, fd)
                    fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Not if it is QEMU's.
                except OSError as error:
                    if error.errno not in (errno.EBUSY, errno.EAGAIN):
                        raise
                    detail = f"{self._path} is in use, so it is not formatted"
                    raise SlotError(SlotFault("foreign", detail)) from None
            yield

    def read(self, offset: int, length: int) -> bytes:
        with mmap.mmap(-1, length) as aligned:
            return aligned[: os.preadv(self._fd, [aligned], offset)]

    def write(self, offset: int, data: bytes) -> None:
        _write(self._fd, offset, data)

    def close(self) -> None:
        fd, self._fd, self._device = self._fd, -1, None
        if fd >= 0:
            with suppress(OSError):  # Each write has had its answer already.
                os.close(fd)

    def _require_a_place(self) -> None:
        """A device that is not attached must not pass for a directory that is yet to be made."""
        parent = self._path.parent
        if self._path.is_symlink() or parent.resolve().is_relative_to("/dev"):
            raise SlotError(SlotFault("missing", f"{self._path} is not there"))
        if not parent.is_dir():
            raise SlotError(SlotFault("missing", f"{parent} is not there"))

    def _open_file(self) -> bool:
        try:
            if not stat.S_ISREG(self._file.lstat().st_mode):
                raise SlotError(SlotFault("foreign", f"{self._file} is not a plain file"))
            self._fd = _open_direct(self._file, os.O_DSYNC | os.O_NOFOLLOW)
        except FileNotFoundError:
            return False
        return True


def _look(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _open_direct(path: Path, flags: int) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_DIRECT | flags, 0o600)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        detail = f"the filesystem of {path.parent} refuses direct I/O, which slots need"
        raise SlotError(SlotFault("unreadable", detail)) from None


def _write(fd: int, offset: int, data: bytes) -> None:
    with mmap.mmap(-1, len(data)) as aligned:
        aligned[:] = data
        if os.pwrite(fd, aligned, offset) != len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _fill(path: Path) -> None:
    fd = _open_direct(path, os.O_CREAT | os.O_EXCL)
    try:
        for offset in range(0, SIZE, CHUNK):
            _write(fd, offset, bytes(CHUNK))
        os.fsync(fd)
    finally:
        os.close(fd)


def _sync_folder(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
