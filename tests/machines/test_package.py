"""The package on a bare Debian, and its units on a Redis of one's own."""

import re
import subprocess

import pytest

from tests import needs, released
from tests.machines.machines import PROJECT, Machines
from tests.machines.packaged import PACKAGES, await_status, build_package

pytestmark = [pytest.mark.machines, pytest.mark.timeout(3600)]

UNITS = "reberth-controller reberth-worker reberth-serve reberth-agent"
CONFIG = 'redis = "redis://127.0.0.1"\n[agent]\ndrivers = ["process"]\n'
POOL = '[hosts.m1]\n[resources.job]\ndriver = "process"\ncommand = ["sleep", "86399"]\n'
OLD_LAUNCHER = """#!/usr/bin/python3
import sys

sys.path[:0] = ["/lab/old", "/opt/libraries"]
from reberth.services.cli.main import main

main()
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return build_package(tmp_path_factory.mktemp("dist"))


def test_it_installs_on_a_bare_debian_from_debians_archive_alone(package):
    needs.root()
    checks = """
        reberth check /usr/share/doc/reberth/examples/three-hosts.toml
        /usr/lib/reberth/bin/python -c 'from ortools.sat.python import cp_model'
        reberth init --no-install --address 127.0.0.1 --host h1
        MANWIDTH=200 man --warnings reberth 2>/tmp/warnings | grep 'reberth join'
        test ! -s /tmp/warnings
        COMP_WORDS='reberth inv' COMP_CWORD=1 _REBERTH_COMPLETE=complete_bash reberth | grep invite
        dpkg --verify reberth | tee /tmp/changed && test ! -s /tmp/changed
        dpkg --purge reberth
        test -z "$(find /etc /usr /var/lib -name '*reberth*')"
    """
    subprocess.run(
        [
            needs.program("mmdebstrap"),
            *("--variant=apt", "--format=null", "--dpkgopt=force-unsafe-io"),
            '--aptopt=Dir::Etc::parts "/etc/apt/apt.conf.d"',
            f"--include=man-db,{package}",
            f'--setup-hook=install -D {package} "$1{package}"',
            '--customize-hook=env -u PYTHONPATH -u REBERTH_DATA chroot "$1" sh -exc "$CHECKS"',
            "bookworm",
        ],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "CHECKS": checks},
        check=True,
    )


def upgrade_steps():
    page = (PROJECT / "docs/deploying.md").read_text().partition("### From 0.1.0")[2]
    return re.search(r"```sh\n(.*?)```", page, re.S)[1]


def test_the_units_take_over_from_those_of_the_first_release(package):
    with Machines("m1", packages=PACKAGES, slowdown=2) as lab:
        machine = lab["m1"]
        (lab.shared / package.name).write_bytes(package.read_bytes())
        released.unpack(lab.shared / "old")
        machine.write("/opt/reberth/bin/reberth", OLD_LAUNCHER, "755")
        machine.write("/etc/reberth/reberth.toml", CONFIG)
        machine.write("/lab/pool.toml", POOL)
        machine.run(
            "set -e; cd /lab/old/reberth/deploy/systemd; cp *.service /etc/systemd/system; "
            "systemd-sysusers $PWD/reberth.sysusers; "
            "ln -s /opt/reberth/bin/reberth /usr/local/bin; "
            "echo appendonly yes >>/etc/redis/redis.conf; "
            f"systemctl enable --now redis-server {UNITS}; "
            "reberth apply /lab/pool.toml --timeout 9m"
        )
        job = machine.run("pgrep -fx 'sleep 86399'").stdout

        def well(status):
            return status["resources"]["job"]["state"] == "running" and not status["alerts"]

        steps = upgrade_steps().replace("reberth-agent", UNITS)
        machine.run(f"set -e; cd /lab; {steps}", timeout=1800)
        await_status(machine, well, "the upgraded pool")
        assert machine.run("pgrep -fc /usr/lib/reberth/bin/[p]ython").stdout == "4\n"

        machine.run(f"systemctl stop {UNITS.removesuffix(' reberth-agent')}")
        machine.run("systemctl start reberth-up")
        machine.run("reberth undrain m1 --timeout 9m")
        await_status(machine, well, "the pool under reberth-up")
        restarts = machine.run(f"systemctl show -P NRestarts reberth-up {UNITS}").stdout
        assert {*restarts.split()} == {"0"}
        machine.run("apt purge --yes reberth")
        assert machine.run("pgrep -fx 'sleep 86399'").stdout == job
