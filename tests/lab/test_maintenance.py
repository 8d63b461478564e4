"""Drains and a shutdown of the site, on real guests."""

import json

import pytest

from reberth.events import facts

pytestmark = pytest.mark.lab


def test_a_drain_waits_for_a_backup_and_for_a_block_copy(pool):
    h1, h2 = pool.hosts
    saved, copied = (pool.lab.guest(name, qcow2=True) for name in ("saved", "copied"))
    for guest in (saved, copied):
        pool.protect(guest, h1)
    backup = pool.lab.directory / "backup.xml"
    socket = "<server transport='unix' socket='/run/backup.sock'/>"
    backup.write_text(f"<domainbackup mode='pull'>{socket}</domainbackup>")
    h1.virsh("backup-begin", saved.uuid, backup)
    h1.virsh("blockcopy", copied.uuid, "vda", f"{copied.disk}.copy", "--transient-job")

    pool.do("drain", "h1", "--detach")
    pool.until(lambda: len(pool.alerts("migration-waiting")) == 2, "both moves to wait")
    waits = {each.resource: each.reason for each in pool.events(facts.StepDeferred)}
    assert "backup" in waits["saved"]
    assert "copy of vda" in waits["copied"]
    h1.virsh("domjobabort", saved.uuid)
    h1.virsh("blockjob", copied.uuid, "vda", "--abort")
    for guest in (saved, copied):
        pool.await_running(guest, on=h2)
    assert pool.events(facts.OpFailed) == []
    pool.do("undrain", "h1", "--stay")


def test_a_refusal_by_the_source_leaves_the_only_destination_open(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("unsafe", qcow2=True)
    pool.protect(guest, h1)
    pool.apply(unsafe_migration=False)  # libvirt takes the lab's shared folder for a local one.
    try:
        pool.do("migrate", "unsafe", "h2", "--allow-restart")
    finally:
        pool.apply(unsafe_migration=True)
    pool.await_running(guest, on=h2, boots=2)
    assert faults_of(pool, guest) == ["source"] * 3


def test_a_shutdown_aborts_a_slow_copy_on_the_migration_network(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("big", heavy=True)
    pool.file["hosts"]["h2"]["migration-address"] = "10.77.0.2"  # libvirt would use 10.77.1.2.
    pool.file["pool"]["migration-bandwidth"] = "1MiB/s"
    pool.protect(guest, h1)
    slow_down(h1, "eth0")
    try:
        pool.do("migrate", "big", "h2", "--detach")
        pool.until(lambda: "big" in pool.status().vitals.ends_in, "an estimate of its end")
        assert "10.77.0.2:49152" in h1.run("ss", "-tn").stdout
        qmp = json.dumps({"execute": "query-migrate-parameters"})
        asked = json.loads(h1.virsh("qemu-monitor-command", guest.uuid, qmp))["return"]
        assert asked["max-bandwidth"] == 2**20
        pool.do("shutdown", "--yes", "--deadline=2min")
    finally:
        h1.run("tc", "qdisc", "del", "dev", "eth0", "root")
        del pool.file["hosts"]["h2"]["migration-address"]
        pool.file["pool"]["migration-bandwidth"] = 0
    assert h1.domains + h2.domains == []
    assert faults_of(pool, guest) == ["called-off"]
    for host in pool.hosts:
        host.power("off")
        host.power("on")
    pool.do("startup")
    pool.await_running(guest, on=h1, boots=2)
    assert pool.events(facts.FenceOrdered) == []


@pytest.mark.slow
def test_a_guest_that_outwrites_its_link_is_slowed_and_then_restarted(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("busy")
    pool.protect(guest, h1)
    h1.virsh("send-key", guest.uuid, "KEY_D")
    h1.virsh("migrate-setmaxdowntime", guest.uuid, "1")
    slow_down(h1, "eth1")
    try:
        pool.do("drain", "h1", "--allow-restart", "--detach")
        throttled = "auto_converge_throttle: 99"
        pool.until(lambda: throttled in h1.virsh("domjobinfo", "--rawstats", guest.uuid), throttled)
        pool.await_running(guest, on=h2, boots=2)
    finally:
        h1.throttle_migrations(False)
    assert faults_of(pool, guest) == ["not-converging"]
    pool.do("undrain", "h1", "--stay")


def slow_down(host, link):
    host.run(*f"tc qdisc replace dev {link} root tbf rate 2mbit burst 20k limit 40k".split())


def faults_of(pool, guest):
    ended = pool.events(facts.OrderEnded)
    return [each.fault for each in ended if (each.resource, each.op) == (guest.name, "migrate")]
