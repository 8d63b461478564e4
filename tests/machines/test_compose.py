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
# Emulated, a health check takes longer than the time between two.
PATIENT = "interval: 5m\n  timeout: 10m\n  retries: 3\n  start_period: 30m"


def all_running(status):
    states = [each["state"] for each in status["resources"].values()]
    return states == ["running"] * 4 and not status["alerts"]


def lose_a_host(machine, compose):
    reberth = f"{compose} exec -T api reberth"
    before = await_status(machine, all_running, "four resources", reberth)
    host = before["resources"]["db1"]["host"]
    machine.run(f"{compose} kill {host}")
    await_status(machine, lambda s: s["hosts"][host]["state"] == "lost", "the loss", reberth)
    machine.run(f"{reberth} confirm-off {host} --yes")
    after = await_status(machine, all_running, "the recovery", reberth)
    assert after["resources"]["db1"]["host"] != host


@pytest.mark.parametrize("compose", [COMPOSE, ON_SENTINEL], ids=["plain", "sentinel"])
def test_the_trial_pool_recovers(compose):
    image = os.environ.get("REBERTH_TEST_IMAGE") or needs.lacking("REBERTH_TEST_IMAGE")
    with Machines("m1", memory=3072, packages=PACKAGES) as lab:
        machine = lab["m1"]
        shutil.copy(needs.program("docker-compose"), lab.shared)
        shutil.copy(image, lab.shared / "image.tar")
        shutil.copytree(PROJECT / "deploy", lab.shared / "deploy")
        text = (PROJECT / "compose.yaml").read_text()
        hasty = text[text.index("interval: 10s") : text.index("\n\n", text.index("interval: 10s"))]
        (lab.shared / "compose.yaml").write_text(text.replace(hasty, PATIENT))
        machine.run("podman load -i /lab/image.tar && systemctl start podman.socket", timeout=1800)
        machine.run(f"{compose} up --no-build --detach", timeout=1800)
        if compose == ON_SENTINEL:
            await_status(machine, all_running, "four resources", f"{compose} exec -T api reberth")
            machine.run(f"{compose} kill redis controller")
        lose_a_host(machine, compose)
        machine.run(f"{compose} down --volumes", timeout=1800)
