"""The agent's readings of network devices, and its rule for a hang."""

import pytest

from reberth.events.health import HUNG_AFTER, HealthReport
from reberth.services.agent.health.hangs import Hangs
from reberth.services.agent.health.sysfs import read_links
from reberth.services.agent.health.uplinks import Links, Uplinks
from reberth.services.agent.tasks import Silence
from reberth.services.controller.health import policy


def network(folder, down=()):
    """br0 has a guest, and lies on a VLAN of a bond. virbr0 has a guest and no port."""
    devices = {
        "eth0": ["device"],
        "eth1": ["device"],
        "eth2": ["device"],
        "eth3": ["device"],
        "bond0": ["lower_eth0", "lower_eth1"],
        "bond0.7": ["lower_bond0"],
        "br0": ["bridge", "lower_bond0.7", "lower_vnet0", "lower_veth0"],
        "br1": ["bridge", "lower_eth2"],
        "virbr0": ["bridge", "lower_vnet1"],
        "vnet0": ["tun_flags"],
        "vnet1": ["tun_flags"],
        "macvtap0": ["macvtap", "lower_eth3"],
        "veth0": [],
    }
    for index, (name, entries) in enumerate(devices.items()):
        (folder / name).mkdir()
        files = dict.fromkeys(entries, "") | {"ifindex": index, "carrier": int(name not in down)}
        for entry, text in (files | {"iflink": 99 if name == "veth0" else index}).items():
            (folder / name / entry).write_text(f"{text}\n")
    (folder / "bonding_masters").write_text("bond0\n")
    return folder


def test_only_what_has_a_guest_and_a_physical_port_is_an_uplink(tmp_path):
    links = read_links(network(tmp_path))
    assert (links.used, links.bridges) == ({"br0", "eth3"}, {"br0", "br1"})


@pytest.mark.parametrize(
    ("down", "up"),
    [("", True), ("eth0", True), ("eth0 eth1", False), ("bond0", False), ("bond0.7", False)],
)
def test_a_bridge_needs_one_whole_path_to_a_port(tmp_path, down, up):
    assert read_links(network(tmp_path, down.split())).carrier["br0"] is up


@pytest.mark.parametrize("text", [b"", b"\xff\xfe", None])
def test_a_carrier_that_cannot_be_read_is_none(tmp_path, text):
    carrier = network(tmp_path) / "eth2" / "carrier"
    carrier.unlink() if text is None else carrier.write_bytes(text)
    assert read_links(tmp_path).carrier["br1"] is False


def test_an_uplink_is_remembered_when_its_guests_have_left_and_forgotten_when_it_is_deleted():
    uplinks, bridge = Uplinks(), frozenset(["br0"])
    uplinks.see(Links({"br0": True}, bridge, bridge))
    uplinks.see(Links({"br0": False}, bridge))
    assert (uplinks.own, uplinks.lost) == ({"br0": False}, True)
    uplinks.see(Links({"lo": True}))
    assert (uplinks.own, uplinks.lost) == ({}, False)


def test_a_host_that_never_had_a_guest_is_judged_by_the_bridges_that_others_use():
    uplinks = Uplinks()
    uplinks.see(Links({"br0": True, "spare": False}, frozenset(["br0", "spare"])))
    report = HealthReport(uplinks=uplinks.own, bridges=uplinks.others)
    assert policy.carriers(report, {"br0"}) == {"br0": True}


@pytest.mark.parametrize(
    ("requests", "hung"),
    [
        ([7, 7, 7], True),
        ([7, 7], False),
        ([7, 8, 9, 10], False),
        ([7, 7, None, 7], False),
        ([7, 7, 7, 8], False),
        ([6, 7, 7, 7], True),
    ],
)
def test_a_hang_takes_silence_and_idle_disks_over_three_monitors(requests, hung):
    hangs = Hangs()
    for number, count in enumerate(requests):
        hangs.monitored(number * HUNG_AFTER, "db", 1, count and Silence(count))
    assert ("db" in hangs.hung) is hung
