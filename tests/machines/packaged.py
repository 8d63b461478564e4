"""What the tests of the package and of the container image share."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.machines.machines import PATIENCE, PROJECT
from tests.waiting import until

# One image serves them all, since each takes minutes to build.
PACKAGES = ("ipmitool", "podman", "netavark", "aardvark-dns", "crun", "catatonit", "iptables")


def build_package(folder):
    """REBERTH_TEST_PACKAGE names one that is built already."""
    if built := os.environ.get("REBERTH_TEST_PACKAGE"):
        return Path(shutil.copy(built, folder))
    script = PROJECT / "deploy/debian/build.sh"
    return Path(subprocess.check_output([script, folder], text=True).strip())


def await_status(machine, condition, what, command="reberth"):
    """Asking costs an emulated machine seconds of its processor, so it is asked seldom."""

    def met():
        ran = machine.run(f"sleep 3; {command} status --json", check=False)
        with suppress(KeyError, ValueError):
            status = json.loads(ran.stdout)
            return condition(status) and status

    return until(met, what, 2 * PATIENCE)
