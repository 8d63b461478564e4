"""Which disks a crashed guest boots with on its own host."""

from reberth.events.definitions import Launch
from reberth.services.agent.launching import choose_boot
from reberth.services.domains import disks
from reberth.services.domains.description import parse


def domain(**images):
    each = "<disk><source file='{}'/><target dev='{}'/></disk>"
    inner = "".join(each.format(image, target) for target, image in images.items())
    return f"<domain><devices>{inner}</devices></domain>"


def test_a_snapshot_that_the_pool_has_yet_to_hear_of_leaves_it_its_live_disk():
    launch = Launch(own=True, live_disks=domain(vda="/a", vdb="/b"))
    boot = choose_boot(domain(vda="/a.s1"), domain(vda="/a"), launch)
    assert disks.layout(parse(boot.live_disks)) == {"vda": "/a.s1", "vdb": "/b"}
