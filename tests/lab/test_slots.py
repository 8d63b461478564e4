"""The storage heartbeat under real Linux guests, with slots in a file and in an RBD image.

Redis is on network 0 and Ceph on network 1, so a host can lose one and keep the other.
"""

import json
import shutil
from contextlib import contextmanager

import pytest

from reberth.events.facts import HostFenced, SlotEchoed, SlotJudged
from reberth.services.agent.slots.layout import SECTOR, beat_sector
from tests.ceph import running_ceph
from tests.lab.linux import LinuxGuest
from tests.lab.pool import running_pool

pytestmark = pytest.mark.lab

HOST_TIMEOUT = 8
UNMOVED = {"storage": []}  # Otherwise a guest leaves a host whose slot fails.


@contextmanager
def in_a_file(pool, guest):
    yield {"path": str(pool.lab.directory / "shared/.reberth")}


@contextmanager
def in_ceph(pool, guest):
    """The guest's disk is there too, and `adopt` finds the place for the slots."""
    with running_ceph(pool.lab.directory / "ceph", "10.77.1.254", 3300, pool.lab) as ceph:
        ceph.run("rbd", "create", "--size=1M", "--image-shared", "rbd/db")
        source = f"<source protocol='rbd' name='rbd/db'><config file='{ceph.conf}'/></source>"
        guest.rewrite("<disk type='file'", "<disk type='network'")
        guest.rewrite("type='qcow2'", "type='raw'")
        guest.rewrite(f"<source file='{guest.disk}'/>", source)
        pool.hosts[0].virsh("create", guest.file)
        (storage,) = json.loads(pool.do("adopt", "--json").stdout)["storage"].values()
        yield storage


@contextmanager
def pool_with_slots(medium):
    with running_pool(3) as pool:
        pool.boot()
        guest = LinuxGuest(pool.lab, "db")
        with medium(pool, guest) as storage:
            pool.file["storage"] = {"san": storage}
            pool.file["pool"] |= {"host-timeout": HOST_TIMEOUT, "power-on": False}
            pool.protect(guest, pool.hosts[0], **UNMOVED)
            pool.until(lambda: len({e.host for e in pool.events(SlotEchoed)}) == 3, "the echoes")
            yield pool, guest


def redis_cable(pool, host, state):
    pool.lab.run("ip", "link", "set", f"{host.name}-0", state)


def verdicts(pool, host):
    return [event.verdict for event in pool.events(SlotJudged) if event.host == host.name]


def storage_findings(pool):
    found = json.loads(pool.do("doctor", "--json", check=False).stdout)["findings"]
    return {(f["code"], f["subject"]) for f in found if f["code"] in ("storage", "no-slot")}


@pytest.mark.parametrize("medium", [in_a_file, in_ceph])
def test_an_isolated_host_is_left_alone_until_it_dies(medium):
    with pool_with_slots(medium) as (pool, guest):
        h1 = pool.hosts[0]
        assert storage_findings(pool) == {("storage", "san")}

        redis_cable(pool, h1, "down")
        pool.await_host(h1, "isolated")
        pool.throughout(
            HOST_TIMEOUT, lambda: pool.status().hosts["h1"].state == "isolated", "h1 to be spared"
        )
        guest.await_ticks()
        assert h1.runs(guest)

        # It hangs with the power on, so its BMC cannot tell that it is dead.
        h1.signal_qemu(guest, "STOP")
        h1.signal("/run/agent.pid", "STOP")
        pool.until(lambda: pool.events(HostFenced), "h1 to be fenced")
        pool.await_resource(guest, state="running")
        assert pool.await_running(guest, boots=2) is not h1
        assert verdicts(pool, h1)[:2] == ["isolated", "dead"]


def test_a_hidden_or_replaced_slot_file_raises_an_alert_and_shows_nobody_dead():
    with running_pool(3) as pool:
        _, h2, h3 = pool.hosts
        folder, copy = pool.lab.directory / "shared/.reberth", pool.lab.directory / "copy"
        pool.file["storage"] = {"san": {"path": str(folder)}}
        pool.file["pool"]["host-timeout"] = HOST_TIMEOUT
        pool.file["hosts"]["h3"]["fence"] = []  # So only its slot could be held against it.
        guest = pool.guest("db", h3, **UNMOVED)
        pool.boot()
        pool.until(lambda: len({e.host for e in pool.events(SlotEchoed)}) == 3, "the echoes")

        shutil.copytree(folder, copy)
        slots = folder / "reberth-slots"
        for _ in range(2):  # Until the copy is out of date.
            before = beat_of(slots, 3)
            pool.until(lambda: beat_of(slots, 3) != before, "a beat")  # noqa: B023
        h3.run("mount", "--bind", copy, folder)
        h2.run("mount", "-t", "tmpfs", "-o", "ro", "tmpfs", folder)
        pool.until(
            lambda: {"h2", "h3"} <= {alert.subject for alert in pool.alerts("slot-unusable")},
            "an alert for each",
        )

        redis_cable(pool, h3, "down")  # On the real file its slot stands still, and h1 reads that.
        pool.await_host(h3, "lost")
        pool.throughout(HOST_TIMEOUT / 2, lambda: not verdicts(pool, h3), "no verdict")
        guest.await_ticks()

        redis_cable(pool, h3, "up")
        for host in (h2, h3):
            host.run("umount", "--lazy", folder)
        pool.await_host(h3, "up")
        pool.until(lambda: not pool.alerts("slot-unusable"), "the alerts to end")
        assert not pool.events(HostFenced)


def beat_of(file, slot):
    with file.open("rb") as opened:
        opened.seek(beat_sector(slot) * SECTOR)
        return opened.read(SECTOR)
