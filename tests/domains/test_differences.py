import pytest

from reberth.services.domains.differences import MOST, between

DISK = "<disk><source file='/a.img'/><target dev='vda'/></disk>"
NIC = (
    "<interface type='bridge'><mac address='52:54:00:00:00:01'/><source bridge='br0'/></interface>"
)
XML = f"""<domain><name>db</name><memory unit='GiB'>1</memory><vcpu>2</vcpu>
<devices>{DISK}{NIC}<graphics type='vnc' passwd='old'/></devices></domain>"""


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("'GiB'>1<", "'MiB'>1024<", ()),
        ("<devices>", "\n  <devices>\n", ()),
        ("'GiB'>1<", "'GiB'>2<", ("memory 1 GiB -> 2 GiB",)),
        (">2<", ">4<", ("vCPUs 2 -> 4",)),
        ("<vcpu>", "<vcpu current='1'>", ("<vcpu> changed",)),
        ("/a.img", "/b.img", ("disk vda /a.img -> /b.img",)),
        (DISK, "", ("disk vda removed (/a.img)",)),
        (DISK, DISK.replace("vda", "vdb") + DISK, ("disk vdb added (/a.img)",)),
        ("br0", "br1", ("interface 52:54:00:00:00:01 changed",)),
        ("'old'", "'secret'", ("graphics vnc changed",)),
        ("<devices>", "<title>x</title><devices>", ("<title> added",)),
        ("</domain>", "", ()),
    ],
)
def test_each_edit_is_named(old, new, told):
    assert between(XML, XML.replace(old, new)) == told


def test_many_edits_are_counted():
    assert len(between(XML, XML.replace(DISK, "<serial/>" * 500))) == MOST + 1
