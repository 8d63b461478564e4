"""The watchdog and the quarantine against a real kernel, without the rest of the agent."""

import json
import shutil
import time

import pytest

from tests.lab.lab import HERE
from tests.machines.machines import PATIENCE, address
from tests.machines.storage import SHARE, STORAGE_NETWORK, Guest
from tests.waiting import until

pytestmark = [pytest.mark.machines, pytest.mark.timeout(3600)]

ARM_AND_DISARM = """
from reberth.services.agent.watchdog import Watchdog
watchdog = Watchdog("{}")
for timeout in (60, 90):
    print(watchdog.feed(timeout), open("/sys/class/watchdog/watchdog0/state").read().strip())
    watchdog.close(disarm=True)
    print(open("/sys/class/watchdog/watchdog0/state").read().strip())
"""


def ask(site, verb, *guests):
    """Each time of a new agent."""
    shutil.copy(HERE / "quarantining.py", site.shared)
    request = {"verb": verb, "guests": {guest.name: guest.xml for guest in guests}}
    ran = site["m1"].run("python3 /lab/quarantining.py redis://switch", stdin=json.dumps(request))
    return json.loads(ran.stdout)


def await_the_share(host, share=SHARE):
    """A connection delivers in order, so all that was queued has landed by then."""
    host.run(f"date >{share}/heard && sync {share}/heard")


@pytest.mark.parametrize("device", ["/dev/watchdog", "/dev/watchdog0"])
def test_the_kernels_watchdog_is_set_disarmed_and_armed_again(site, device):
    script = ARM_AND_DISARM.format(device)
    assert site["m1"].run("python3", stdin=script).stdout.splitlines() == [
        "Armed(timeout=60.0, nowayout=False) active",
        "inactive",
        "Armed(timeout=90.0, nowayout=False) active",
        "inactive",
    ]


def test_a_killed_guests_write_lands_late_and_a_discarded_ones_never(site):
    host, server = site["m1"], site["nfs"]
    killed = Guest(site, server, "killed")
    killed.start_by_hand(host)
    host.cable("down", [STORAGE_NETWORK])
    killed.write(host, 1)
    host.run("kill -KILL $(cat /run/libvirt/qemu/killed.pid)")
    assert not killed.has_written(1)
    host.cable("up")
    await_the_share(host)
    assert killed.has_written(1)

    guests = [Guest(site, server, f"cache-{cache}", cache) for cache in ("none", "writeback")]
    for guest in guests:
        guest.start_by_hand(host)
    host.cable("down", [STORAGE_NETWORK])
    for guest in guests:
        guest.write(host, 1)
    began = time.monotonic()
    assert [ask(site, "discard", guest) for guest in guests] == [None, None]
    print(f"discarded both in {time.monotonic() - began:.0f} s")
    assert host.run("nft list ruleset; virsh list --name").stdout.strip() == ""
    host.cable("up")
    host.run("sync")
    await_the_share(host)
    assert not any(guest.has_written(1) for guest in guests)
    owners = server.run(f"stat -c %U {SHARE}/cache-*.img").stdout.split()
    assert owners == ["libvirt-qemu"] * 2  # libvirt's late chown would lock the next host out.
    guests[0].start_by_hand(site["m2"], boots=2)  # No lock is left on its image.
    site["m2"].run(f"virsh destroy {guests[0].name}")


def on_nfs3_over_ipv6(site):
    source = f"[{address(site['nfs'].number, STORAGE_NETWORK, ipv6=True)}]:{SHARE}"
    site["m1"].run(f"mkdir -p /srv/old && mount -o vers=3 {source} /srv/old")
    return Guest(site, site["nfs"], "nfs3", seen_as="/srv/old/nfs3.img")


def on_iscsi_under_multipath(site):
    guest = Guest(site, site["nfs"], "iscsi", seen_as="/dev/mapper/lun")
    site["nfs"].run(
        "systemctl start tgt && tgtadm -L iscsi -o new -m target -t 1 -T iqn.2026-01.lab:lun && "
        f"tgtadm -L iscsi -o new -m logicalunit -t 1 -l 1 -b {guest.image} && "
        "tgtadm -L iscsi -o bind -m target -t 1 -I ALL"
    )
    for net in (0, 1):
        node = f"iscsiadm -m node -T iqn.2026-01.lab:lun -p {address(site['nfs'].number, net)}"
        site["m1"].run(f"systemctl start iscsid && {node} -o new && {node} --login")
    until(lambda: site["m1"].run("ls /dev/sda /dev/sdb", check=False).returncode == 0, "both paths")
    table = "0 2048 multipath 1 queue_if_no_path 0 1 1 round-robin 0 2 1 /dev/sda 1 /dev/sdb 1"
    site["m1"].run(f"dmsetup create lun --table '{table}'")
    return guest


@pytest.mark.parametrize(
    ("make", "rules"),
    [
        (on_nfs3_over_ipv6, ["ip6 daddr fd78:1::3 tcp dport 2049 drop"]),
        (on_iscsi_under_multipath, [f"ip daddr 10.78.{n}.3 tcp dport 3260 drop" for n in (0, 1)]),
    ],
)
def test_a_quarantine_holds_back_a_queued_write_until_its_release(site, make, rules):
    host, guest = site["m1"], make(site)
    guest.start_by_hand(host)
    host.cable("down")
    guest.write(host, 1)
    assert ask(site, "hold", guest) is None
    host.cable("up")
    counted = guest.lives
    assert ask(site, "hold", guest) is None
    listed = host.run("nft list ruleset").stdout
    assert all(rule in listed for rule in rules)
    await_the_share(host)  # Another path to that server is still open.
    assert guest.lives == counted and not guest.has_written(1)
    assert ask(site, "release") is None
    until(lambda: guest.has_written(1), "the write", PATIENCE)
    guest.await_ticks(boots=1)
    host.run(f"virsh destroy {guest.name}")
