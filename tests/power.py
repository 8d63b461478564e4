"""Cuts the power of a pretend host: its agent and all that it runs end at once."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from reberth.services.agent.drivers.process import kill_all


def cut(host):
    for pid in _agents(host):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    while _agents(host):
        time.sleep(0.01)
    kill_all(host / "state")
    (host / "powered").unlink(missing_ok=True)


def _agents(host):
    """The pid on file may since have gone to another process, or to none."""
    with suppress(FileNotFoundError, ProcessLookupError, ValueError):
        pid = int((host / "powered").read_text())
        if bytes(host / "state") in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
            return [pid]
    return []


if __name__ == "__main__":
    cut(Path(sys.argv[1]))
