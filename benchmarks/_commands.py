"""The time and peak memory of one `reberth` command, start-up included."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from reberth.services.cli.main import run


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(*arguments: object) -> Cost:
    argv = [sys.executable, "-m", __name__, *map(str, arguments)]
    began = time.monotonic()
    ran = subprocess.run(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return Cost(time.monotonic() - began, int(ran.stderr.split()[-1]) * 1024 / 1e6)


if __name__ == "__main__":
    # The child reports its own peak: what wait4 reports includes that of its parent.
    code = run(sys.argv[1:])
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0], file=sys.stderr)
    sys.exit(code)
