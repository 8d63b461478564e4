"""The lab itself: what the other tests take for granted."""

import pytest

from tests.machines.machines import Machines

pytestmark = [pytest.mark.machines, pytest.mark.timeout(1800)]


def test_a_machine_runs_the_project_and_feels_its_cable_and_its_power():
    with Machines("m1") as lab:
        machine = lab["m1"]
        machine.install_project()
        assert "agent" in machine.run("reberth --help").stdout
        machine.write("/lab/note", "from m1")
        assert (lab.shared / "note").read_text() == "from m1"

        def reached():
            knock = "import socket; socket.create_connection(('10.78.0.1', 111), 3)"
            return lab.run("python3", "-c", knock, check=False).returncode == 0

        assert reached()
        machine.cable("down")
        assert not reached()
        machine.cable("up")

        boot = machine.boot_id
        machine.power_off()
        machine.power_on()
        assert machine.boot_id != boot
        assert reached()
        assert machine.run("hostname; cat /lab/note").stdout == "m1\nfrom m1"
