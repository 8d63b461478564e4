"""compose.yaml under podman, with the commands of docs/deploying.md.

The machine reaches no registry, so REBERTH_TEST_IMAGE names an archive of the image:
`podman build -t reberth . && podman save -o FILE reberth`.
"""

import os
import shutil

import pytest

from tests import needs
from tests.machines.machines import PROJECT, Machines
from tests.machines.packaged import PACKAGES, await_status

pytestmark = [pytest.mark.machines, pytest.mark.timeout(2 * 3600)]

COMPOSE = "cd /lab && DOCKER_HOST=unix:///run/podman/podman.sock ./docker-compose"
ON_SENTINEL = f"{COMPOSE} --env-file deploy/compose/sentinel.env"
# Emulated, the health checks would take all of the processor.
RARER = {"interval: 10s": "interval: 40s", "interval: 2s": "interval: 30s"}


def all_running(status):
    return [each["state"] for each in status["resources"].values()] == ["running"] * 4


def all_well(status):
    return all_running(status) and not status["alerts"]


def lose_a_host(machine, compose):
    reberth = f"{compose} exec -T api reberth"
    before = await_status(machine, all_well, "four resources", reberth)
    host = before["resources"]["db1"]["host"]
    machine.run(f"{compose} kill {host}")
    await_status(machine, lambda s: s["hosts"][host]["state"] == "lost", "the loss", reberth)
    machine.run(f"{reberth} confirm-off {host} --yes")
    after = await_status(machine, all_running, "the recovery", reberth)
    assert after["resources"]["db1"]["host"] != host
    machine.run(f"{compose} start {host}")
    await_status(machine, all_well, "its return", reberth)


@pytest.fixture(scope="module")
def machine():
    image = os.environ.get("REBERTH_TEST_IMAGE") or needs.lacking("REBERTH_TEST_IMAGE")
    with Machines("m1", memory=3072, packages=PACKAGES, slowdown=4) as lab:
        shutil.copy(needs.program("docker-compose"), lab.shared)
        shutil.copy(image, lab.shared / "image.tar")
        shutil.copytree(PROJECT / "deploy", lab.shared / "deploy")
        text = (PROJECT / "compose.yaml").read_text()
        for often, rarely in RARER.items():
            text = text.replace(often, rarely)
        (lab.shared / "compose.yaml").write_text(text)
        loading = "podman load -i /lab/image.tar && systemctl start podman.socket"
        lab["m1"].run(loading, timeout=1800)
        yield lab["m1"]


@pytest.mark.parametrize("compose", [COMPOSE, ON_SENTINEL], ids=["plain", "sentinel"])
def test_the_trial_pool_recovers(machine, compose):
    machine.run(f"{compose} up --no-build --detach", timeout=1800)
    if compose == ON_SENTINEL:
        await_status(machine, all_well, "four resources", f"{compose} exec -T api reberth")
        machine.run(f"{compose} kill redis controller")
    lose_a_host(machine, compose)
    machine.run(f"{compose} down --volumes", timeout=1800)
