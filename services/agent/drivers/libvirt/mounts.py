"""Whether a path is on a filesystem of a kind that hosts share."""

import os
import re
from pathlib import Path

_SHARED = re.compile(r"nfs4?|ceph|cifs|smb3|gfs2|ocfs2|lustre|gpfs|beegfs|fuse\..+")


def is_shared(path: str | Path, mounts: str | None = None) -> bool:
    return shared_mount(path, mounts) is not None


def shared_mount(path: str | Path, mounts: str | None = None) -> Path | None:
    """Where its filesystem is mounted, if that is a shared one."""
    real, kinds = Path(os.path.realpath(path)), _kinds(mounts)
    point = next((place for place in (real, *real.parents) if place in kinds), None)
    return point if point and _SHARED.fullmatch(kinds[point]) else None


def shared_mounts(mounts: str | None = None) -> list[Path]:
    return [point for point, kind in _kinds(mounts).items() if _SHARED.fullmatch(kind)]


def _kinds(mounts: str | None) -> dict[Path, str]:
    if mounts is None:
        mounts = Path("/proc/self/mounts").read_text(errors="replace")
    kinds = {}
    for line in mounts.splitlines():
        _, point, kind, *_ = line.split()
        kinds[Path(re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point))] = kind
    return kinds
