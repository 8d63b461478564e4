"""Whether a path is on a filesystem of a kind that hosts share."""

import os
import re
from pathlib import Path

_SHARED = re.compile(r"nfs4?|ceph|cifs|smb3|gfs2|ocfs2|lustre|gpfs|beegfs|fuse\..+")


def is_shared(path: str | Path, mounts: str | None = None) -> bool:
    if mounts is None:
        mounts = Path("/proc/self/mounts").read_text(errors="replace")
    real, kinds = Path(os.path.realpath(path)), {}
    for line in mounts.splitlines():
        _, point, kind, *_ = line.split()
        kinds[Path(re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point))] = kind
    kind = next((kinds[place] for place in (real, *real.parents) if place in kinds), "")
    return bool(_SHARED.fullmatch(kind))
