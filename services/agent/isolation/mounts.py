"""What is mounted where, learnt without asking any filesystem that might hang."""

import os
import re
from collections import deque
from pathlib import Path
from typing import NamedTuple

# One host at a time mounts these.
_LOCAL = re.compile(
    r"ext[234]|xfs|btrfs|zfs|f2fs|vfat|overlay|squashfs|rootfs|(dev)?tmpfs|ramfs|hugetlbfs|devpts"
    r"|proc|sysfs|cgroup2?|autofs"
)
_MOST_LINKS = 40


class Mount(NamedTuple):
    device: str  # MAJOR:MINOR
    point: Path
    kind: str
    source: str
    options: dict[str, str]

    @property
    def is_local(self) -> bool:
        return bool(_LOCAL.fullmatch(self.kind))

    @property
    def is_nfs(self) -> bool:
        return self.kind in ("nfs", "nfs4")

    @property
    def locks_on_nfs(self) -> bool:
        """Whether its locks are an NFS server's, and not only this host's."""
        return self.is_nfs and self.options.get("local_lock") not in ("all", "posix")


def of_process(pid: int | str = "self") -> dict[int, Mount]:
    """By id, in the order of mounting. Ids are unique across namespaces."""
    return parse(os.fsdecode(Path(f"/proc/{pid}/mountinfo").read_bytes()))


def parse(mountinfo: str) -> dict[int, Mount]:
    mounts = {}
    for line in mountinfo.split("\n")[:-1]:
        where, _, what = line.partition(" - ")
        number, _, device, _, point, *_ = where.split(" ")
        kind, source, options = what.split(" ", 2)
        values = dict(option.partition("=")[::2] for option in options.split(","))
        mounts[int(number)] = Mount(device, Path(unescape(point)), kind, unescape(source), values)
    return mounts


def locate(path: str, mounts: dict[int, Mount]) -> tuple[Path, Mount]:
    """The real path and its mount. Links are followed only while they are on this host."""
    points = {mount.point: mount for mount in mounts.values()}

    def mount_of(place: Path) -> Mount:
        return next(points[each] for each in (place, *place.parents) if each in points)

    real, parts, links = Path("/"), deque(Path(path).parts), 0
    while parts:
        real = Path(os.path.normpath(real / parts.popleft()))
        if mount_of(real).is_local and links < _MOST_LINKS and real.is_symlink():
            parts.extendleft(reversed(real.readlink().parts))
            real, links = real.parent, links + 1
    return real, mount_of(real)


def unescape(escaped: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
