import pytest

from reberth.events.errors import BadInput
from reberth.events.spec import ResourceSpec
from reberth.services.domains import disks, firmware, passwords
from reberth.services.domains.description import describe, parse, passed_through, say_the_same
from reberth.services.domains.identity import Identity, domain_among, uuid_in
from reberth.services.domains.persistence import for_transient

UUID, OTHER = (f"5ab00000-0000-4000-8000-0000000000{end}" for end in ("aa", "bb"))


def disk(file, target="vda", extra=""):
    return f"<disk><source file='{file}'/><target dev='{target}'/>{extra}</disk>"


def domain(*devices, name="app", body=""):
    head = f"<domain>\n  <name>{name}</name>\n  <uuid>{UUID}</uuid>\n{body}\n"
    return f"{head}  <devices>{''.join(devices)}</devices>\n</domain>\n"


def test_memory_in_numa_cells_and_dimms_is_counted():
    cells = "<cpu><numa><cell memory='1' unit='GiB'/><cell memory='524288'/></numa></cpu>"
    dimm = "<memory model='dimm'><target><size unit='MiB'>128</size></target></memory>"
    assert describe(domain(dimm, body=cells)).memory == 1024 + 512 + 128


@pytest.mark.parametrize(
    "xml",
    [
        "<domain><name>a</name><devices><disk/></devices><memory>2048</memory></domain>",
        "<domain><name>a</name><!--<devices>--><memory>2048</memory><!--</devices>--></domain>",
        "<domain><name>a</name><?x <devices>?><memory>2048</memory><?x </devices>?></domain>",
    ],
)
def test_the_size_is_read_wherever_the_devices_stand(xml):
    assert describe(xml).memory == 2


@pytest.mark.parametrize(
    "xml",
    [
        domain("<disk>"),
        domain("<q:disk/>"),
        domain("&undefined;"),
        "<!DOCTYPE d [<!ENTITY e 'x'>]>" + domain(),
        ("<!DOCTYPE d [<!ENTITY e 'x'>]>" + domain()).encode("utf-16-le").decode(),
    ],
    ids=["unclosed", "unbound prefix", "unknown entity", "DOCTYPE", "DOCTYPE as UTF-16"],
)
def test_a_fault_anywhere_in_the_xml_is_found(xml):
    with pytest.raises(BadInput):
        describe(xml)


def test_the_uuid_is_the_domains_own_however_it_is_spelt():
    decoys = f"<!-- <uuid>{OTHER}</uuid> --><metadata><x><uuid>{OTHER}</uuid></x></metadata>"
    bare = UUID.replace("-", "").upper()
    assert uuid_in(f"<domain>{decoys}<uuid> {bare} </uuid></domain>") == UUID
    assert uuid_in(f"<domain>{decoys}</domain>") == ""


def test_a_file_that_was_only_saved_again_says_the_same():
    xml = domain(disk("/a"))
    assert say_the_same(xml, "<!-- mine -->" + xml.replace("\n", "\r\n\t").replace("'", '"'))
    assert not say_the_same(xml, domain(disk("/b")))


@pytest.mark.parametrize(
    ("here", "found"),
    [
        ({"crm": Identity(UUID), "app": Identity(OTHER, "/a")}, "crm"),
        ({"app": Identity(OTHER, "/a")}, "app"),
        ({"app": Identity(OTHER, "/elsewhere")}, UUID),
        ({}, "app"),
    ],
)
def test_a_namesake_is_the_guest_only_on_its_disk(here, found):
    assert domain_among("app", ResourceSpec(xml=domain(disk("/a"))), here) == found


def test_live_disks_replace_the_defined_ones_and_give_up_a_slot_that_is_taken():
    slot = "<address type='pci' slot='0x05'/>"
    cdrom = "<disk device='cdrom'><source file='/iso'/><target dev='sda'/></disk>"
    defined = domain(disk("/a"), disk("/gone", "vdc"), cdrom, f"<interface>{slot}</interface>")
    live = disks.live_disks(parse(domain(disk("/a"), disk("/b", "vdb", slot))), parse(defined))
    booted = parse(disks.with_disks(defined, live))
    assert disks.layout(booted) == {"vda": "/a", "vdb": "/b"}
    assert [len(booted.findall(f".//{each}")) for each in ("address", "*[@device]")] == [1, 1]
    assert disks.live_disks(parse(domain(disk("/a"))), parse(domain(disk("/a"), cdrom))) == ""


BAY = "<address type='drive' controller='0' bus='0' unit='1'/>"


def cd(target, more=""):
    return f"<disk device='cdrom'><source file='/iso'/><target dev='{target}'/>{more}</disk>"


@pytest.mark.parametrize(
    ("edited", "boots"),
    [
        pytest.param([disk("/a"), "<sound/>"], {"vda": "/a", "sda": "/b"}, id="no disk"),
        pytest.param([disk("/a.s1")], {"vda": "/a.s1", "sda": "/b"}, id="a snapshot"),
        pytest.param([], {"sda": "/b"}, id="removed"),
        pytest.param([disk("/a"), disk("/b", "vdc")], {"vda": "/a", "vdc": "/b"}, id="its image"),
        pytest.param([disk("/a"), cd("sda")], {"vda": "/a"}, id="its target"),
        pytest.param([disk("/a"), cd("sdc", BAY)], {"vda": "/a"}, id="its place on the bus"),
    ],
)
def test_an_edit_costs_a_crashed_guest_only_the_live_disks_that_it_touches(edited, boots):
    live, after = domain(disk("/a"), disk("/b", "sda", BAY)), domain(*edited)
    left = disks.after_edit(live, parse(domain(disk("/a"))), parse(after))
    assert disks.layout(parse(disks.with_disks(after, left) if left else after)) == boots


def test_an_edited_disk_comes_before_a_live_one_and_keeps_its_slots():
    slots = "<address type='pci' slot='5'/><boot order='2'/>"
    before, after = domain(disk("/a")), domain(disk("/a.s1"), disk("/c", "vdc", slots))
    live = disks.after_edit(
        domain(disk("/a"), disk("/b", "sda", slots)), *map(parse, (before, after))
    )
    booted = disks.writable(parse(disks.with_disks(after, live)))
    assert [disks.path_of(each) for each in booted] == ["/a.s1", "/c", "/b"]
    assert [len(each.findall("address") + each.findall("boot")) for each in booted] == [0, 2, 0]


@pytest.mark.parametrize("other", [cd("sda"), cd("sdc", BAY)])
def test_a_live_disk_keeps_a_place_that_the_next_boot_gives_to_a_cd(other):
    booted = parse(disks.with_disks(domain(other), domain(disk("/b", "sda", BAY))))
    assert [disks.path_of(each) for each in booted.iter("disk")] == ["/b"]


def test_a_hidden_password_comes_back_or_is_made_up_but_is_never_empty():
    xml = domain("""<graphics type='vnc' passwd="it's" passwdValidTo='2030'/>""")
    hidden = passwords.hidden(xml)
    assert "it's" not in hidden
    assert passwords.restored(hidden, xml, lambda: "new") == xml
    assert "passwd='new'" in passwords.restored(hidden, "", lambda: "new")


def test_a_transient_guest_keeps_its_live_disks_and_its_declared_cpu():
    fixed = "  <cpu mode='custom'>\n    <model>EPYC</model>\n  </cpu>"
    stored = domain(disk("/a"), body="<cpu mode='host-model'/>")
    assert for_transient(domain(disk("/a"), body=fixed), stored, False) == stored
    made = parse(for_transient(domain(disk("/a.s1"), body=fixed), stored, True))
    assert (disks.first(made), made.find("cpu").attrib) == ("/a.s1", {"mode": "host-model"})


def test_nvram_is_found_where_the_xml_does_not_name_it():
    parts = firmware.parts(parse(domain(body="<os firmware='efi'/>")))
    assert str(parts["NVRAM"]) == "/var/lib/libvirt/qemu/nvram/app_VARS.fd"


@pytest.mark.parametrize(
    ("device", "kind"),
    [
        ("<hostdev mode='subsystem' type='pci'/>", "PCI"),
        ("<hostdev type='mdev'/>", "mediated"),
        ("<hostdev type='usb'><source/></hostdev>", "USB"),
        ("<interface type='hostdev'/>", "network"),
        ("<hostdev type='usb'><source startupPolicy='optional'/></hostdev>", None),
        ("<interface type='hostdev'><teaming type='transient'/></interface>", None),
        ("<!-- <hostdev type='pci'/> -->", None),
    ],
)
def test_which_host_devices_rule_out_a_live_migration(device, kind):
    assert passed_through(domain(device)) == kind
