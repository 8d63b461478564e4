import pytest

from reberth.events import facts
from reberth.events.errors import ReberthError
from reberth.events.spec import HostSpec, ResourceSpec
from reberth.services.console import locate
from reberth.services.projector.fold import replay

UUID = "5ab00000-0000-4000-8000-0000000000aa"


def pool(devices, host="h1", **keys):
    xml = f"<domain><name>db</name><uuid>{UUID}</uuid><devices>{devices}</devices></domain>"
    hosts = {"h1": HostSpec(uri="qemu+tls://kvm1/system"), "h2": HostSpec()}
    declared = facts.PoolChanged(hosts=hosts, resources={"db": ResourceSpec(xml=xml, **keys)})
    seen = [facts.ResourceSeen(resource="db", host=host, state="running")] if host else []
    return replay([declared, *seen])


def test_the_serial_console_comes_first_and_the_host_is_the_holder():
    both = "<graphics/><serial/>"
    assert locate(pool(both), "db").command == (
        "virsh",
        "--connect=qemu+tls://kvm1/system",
        "console",
        UUID,
    )
    display = locate(pool(both, "h2"), "db", "display").command
    assert display[:2] == ("virt-viewer", "--connect=qemu+ssh://h2/system")
    assert locate(pool("<graphics/>"), "db").kind == "display"


@pytest.mark.parametrize(
    ("state", "kind", "code"),
    [
        (pool(""), None, "no-console"),
        (pool("<serial/>"), "display", "no-console"),
        (pool("<serial/>", driver="process"), None, "no-console"),
        (pool("<serial/>", host=None), None, "not-running"),
    ],
)
def test_there_may_be_none_to_open(state, kind, code):
    with pytest.raises(ReberthError) as refusal:
        locate(state, "db", kind)
    assert refusal.value.code == code
