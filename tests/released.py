"""The source of 0.1.0, from this repository's history."""

import subprocess
import tarfile
from io import BytesIO
from pathlib import Path

from tests import needs

COMMIT = "9e65f2b"


def unpack(folder):
    """With `folder` on Python's path, `reberth` is that release."""
    parts = ["events", "services", "workers", "deploy/systemd"]
    command = [needs.program("git"), "archive", "--prefix=reberth/", COMMIT, *parts]
    ran = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True)
    if ran.returncode:
        needs.lacking(f"the commit {COMMIT}")
    with tarfile.open(fileobj=BytesIO(ran.stdout)) as archive:
        archive.extractall(folder, filter="tar")
    return folder
