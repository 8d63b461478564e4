"""Which of a silent guest's disks the host can show to answer."""

import pytest

from reberth.events.support.programs import Ran
from reberth.services.agent.drivers.libvirt.guest_agent import GuestAgents
from reberth.services.agent.drivers.libvirt.virsh import Entry
from reberth.services.agent.tasks import Silence

RBD = "<source protocol='rbd' name='vms/db'/>"


class Virsh:
    """Its guest answers once."""

    def __init__(self, volumes):
        self._volumes, self._answers = volumes, [Ran(0, '{"return": "thawed"}')]

    def run(self, command, **_):
        if command[0] == "qemu-agent-command":
            silent = Ran(1, err="error: Guest agent is not responding")
            return self._answers.pop() if self._answers else silent
        if command[0] == "vol-path":
            return Ran(0, self._volumes.get(command[2].removeprefix("--vol="), ""))
        return Ran(0, "Job type: None\n" if command[0] == "domjobinfo" else "block.0.rd.reqs=7\n")


@pytest.mark.parametrize(
    ("disk", "unread"),
    [
        ("<source file='{image}'/>", []),
        ("<source file='{image}.gone'/>", None),
        (RBD, ["vms"]),
        (f"<source file='{{image}}'/><backingStore>{RBD}</backingStore>", ["vms"]),
        ("<source protocol='nbd' name='vms/db'/>", [""]),
        ("<source pool='p' volume='file'/>", []),
        ("<source pool='p' volume='rbd'/>", ["vms"]),
        ("<source pool='p' volume='unknown'/>", [""]),
    ],
)
def test_a_silence_names_the_disks_that_could_not_be_read(tmp_path, disk, unread):
    image = tmp_path / "db.img"
    image.write_bytes(bytes(4096))
    xml = f"<domain><devices><disk>{disk.format(image=image)}</disk></devices></domain>"
    agents = GuestAgents(Virsh({"file": str(image), "rbd": "vms/db"}), tmp_path)
    found = [agents.silence("db", Entry("uuid", 1, 1), xml) for _ in range(2)]
    assert found == [None, None if unread is None else Silence(7, frozenset(unread))]
