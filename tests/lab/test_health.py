"""Real guests that hang, panic or trip their watchdog, real bridges and real mounts."""

import json
import sys

import pytest

from reberth.events.facts import OpFailed, StorageLearned
from reberth.services.agent.drivers.libvirt.guest_agent import GuestAgents
from reberth.services.agent.drivers.libvirt.virsh import Virsh
from tests.lab.lab import PATIENCE
from tests.lab.linux import LinuxGuest
from tests.waiting import until

pytestmark = pytest.mark.lab

CHANNEL = "<channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>"
READ_LINKS = """
import json
from reberth.services.agent.health.sysfs import read_links
links = read_links()
print(json.dumps({name: links.carrier[name] for name in links.used}))
"""


class VirshOn(Virsh):
    def __init__(self, host):
        super().__init__("qemu:///system")
        self._host = host

    def argv(self, *commands):
        return self._host.argv(*super().argv(*commands))


def with_qemu_ga(lab, name):
    """An NMI makes its kernel panic, with no device to tell the host."""
    guest = LinuxGuest(lab, name)
    guest.rewrite("<cmdline>", "<cmdline>guest_agent unknown_nmi_panic ")
    guest.rewrite("</devices>", f"{CHANNEL}</devices>")
    return guest


def failures_of(pool, guest):
    return [each for each in pool.events(OpFailed) if each.resource == guest.name]


def test_silence_counts_only_from_a_guest_that_was_heard_and_has_no_excuse(
    pool, tmp_path, monkeypatch
):
    monkeypatch.setenv("LAB", str(pool.lab.directory))
    host, guest = pool.hosts[0], with_qemu_ga(pool.lab, "hangs")
    virsh = VirshOn(host)
    agents = GuestAgents(virsh, tmp_path)

    def silence():
        return agents.silence(guest.name, virsh.listing().active(guest.name), guest.xml)

    host.virsh("create", guest.file)
    assert silence() is None  # It is still booting.
    until(lambda: host.virsh("domtime", guest.uuid, check=False), "qemu-ga", PATIENCE)
    assert silence() is None
    host.virsh("inject-nmi", guest.uuid)
    found = until(silence, "its silence", PATIENCE)
    assert found.requests > 0
    assert GuestAgents(virsh, tmp_path).silence(
        guest.name, virsh.listing().active(guest.name), guest.xml
    ) == found, "a new agent knows that it was heard, and its disks are idle"  # fmt: skip

    host.virsh("suspend", guest.uuid)
    assert silence() is None
    backup = pool.lab.directory / "backup.xml"
    server = "<server transport='unix' socket='/run/backup.socket'/>"
    backup.write_text(f"<domainbackup mode='pull'>{server}</domainbackup>")
    host.virsh("backup-begin", guest.uuid, backup)
    host.virsh("resume", guest.uuid)
    assert silence() is None


@pytest.mark.parametrize("action", ["reset", "shutdown", "none", "panic"])
def test_a_watchdog_or_a_panic_is_a_failure_whatever_it_leads_to(pool, action):
    host, guest = pool.hosts[0], pool.lab.guest(f"barks-{action}")
    if action == "panic":
        guest.rewrite("<on_crash>destroy", "<on_crash>restart")
    else:
        guest.rewrite("</devices>", f"<watchdog model='ib700' action='{action}'/></devices>")
    pool.protect(guest, host)
    if action == "panic":
        host.virsh("send-key", guest.uuid, "KEY_P")
    else:  # Arm it with no time left.
        host.virsh("qemu-monitor-command", guest.uuid, "--hmp", "o /b 0x443 15")
    pool.until(lambda: failures_of(pool, guest), "a failure")
    pool.await_resource(guest, state="running", settled=True)
    assert [(each.op, each.action) for each in failures_of(pool, guest)] == [("monitor", "restart")]
    assert len(guest.lives) > 1 or pool.until(lambda: len(guest.lives) > 1, "its next boot")


def test_a_bridge_is_an_uplink_by_its_port_and_not_by_its_guests(pool):
    host = pool.hosts[0]

    def ip(*commands):
        for command in commands:
            host.run("ip", *command.split())

    def uplinks():
        return json.loads(host.run(sys.executable, "-c", READ_LINKS).stdout)

    ip("link add port type veth peer name cable", "link add up0 link port type macvlan")
    ip("link add guests type bridge", "link set up0 master guests", "link add nat type bridge")
    try:
        ip(*(f"link set {name} up" for name in ("port", "cable", "up0", "guests", "nat")))
        assert uplinks() == {}
        for bridge in ("guests", "nat"):
            host.run(
                "sh", "-c", "mkdir -p /dev/net; [ -e /dev/net/tun ] || mknod /dev/net/tun c 10 200"
            )
            ip(f"tuntap add tap-{bridge} mode tap", f"link set tap-{bridge} master {bridge} up")
        until(lambda: uplinks() == {"guests": True}, "a carrier", PATIENCE)
        ip("link set cable down")
        until(lambda: uplinks() == {"guests": False}, "no carrier", PATIENCE)
    finally:
        for name in ("guests", "nat", "port", "tap-guests", "tap-nat"):
            host.run("ip", "link", "delete", name, check=False)


def test_a_guest_needs_the_storage_that_shares_a_mount_with_its_disks(pool):
    slots = {"near": pool.lab.directory / "shared" / "slots", "far": pool.lab.datastore}
    slots["near"].mkdir()
    pool.file["storage"] = {name: {"path": str(path)} for name, path in slots.items()}
    try:
        pool.protect(pool.lab.guest("stored"), pool.hosts[0])
        learned = pool.until(lambda: pool.events(StorageLearned), "its storage to be learnt")
        assert [each.storage for each in learned] == [("near",)]
    finally:
        del pool.file["storage"]
        pool.apply("--prune", "--yes")
