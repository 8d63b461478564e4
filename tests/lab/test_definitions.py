"""A guest has one definition, on its holder, and the pool's copy keeps up with it."""

import json
import re
import shutil

import pytest

from tests.lab.linux import LinuxGuest

pytestmark = pytest.mark.lab

MEMORY = "<memory unit='MiB'>32</memory>"


def migrate(pool, guest, source, target, by):
    if by == "hand":
        source.migrate(guest, target)
    else:
        pool.do("migrate", guest.name, target.name)
    pool.await_running(guest, on=target, boots=len(guest.lives))
    pool.await_defined(guest, on=target)


def stop_and_start(pool, guest):
    boots = len(guest.lives) + 1
    pool.do("stop", guest.name, "--yes")
    pool.do("start", guest.name)
    return pool.await_running(guest, boots=boots)


def crash(pool, guest, host):
    boots = len(guest.lives) + 1
    host.signal_qemu(guest, "KILL")
    return pool.await_running(guest, boots=boots)


# Where the definition is


def test_a_guest_that_moved_is_an_ordinary_domain_on_its_holder_alone(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("moved")
    pool.protect(guest, h1)
    pool.await_defined(guest, on=h1)
    migrate(pool, guest, h1, h2, by="reberth")

    h2.virsh("setmaxmem", guest.uuid, "48M", "--config")
    image = guest.plug(h2, "data", "--persistent")
    pool.do("stop", guest.name, "--yes")
    assert h2.virsh("list", "--inactive", "--name").split() == [guest.name]

    pool.do("start", guest.name)
    host = pool.await_running(guest, boots=2)
    assert image in host.disks_of(guest).values()
    assert "<memory unit='KiB'>49152</memory>" in host.virsh("dumpxml", guest.uuid)


def test_a_host_that_returns_loses_its_leftover_definition(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("leftover")
    h1.virsh(f"define {guest.file}; start {guest.name}")
    pool.protect(guest, h1)
    pool.fail_over(guest, h1, boots=2)
    pool.revive(h1)
    pool.await_defined(guest, on=h2)
    assert guest.disk.exists()


def test_a_transient_guest_becomes_persistent_without_a_restart(pool):
    h1, _ = pool.hosts
    guest = pool.lab.guest("transient")
    h1.virsh("create", guest.file)
    pool.protect(guest, h1)
    pool.await_defined(guest, on=h1)
    guest.await_ticks(boots=1)


@pytest.mark.parametrize("autostart", [True, False])
def test_remove_leaves_an_ordinary_domain_with_its_autostart_as_found(pool, autostart):
    h1, h2 = pool.hosts
    guest = pool.lab.guest(f"removed-{autostart}")

    def starts_at_boot(host):
        return guest.uuid in host.virsh("list", "--all", "--autostart", "--uuid")

    h1.virsh(f"define {guest.file}; start {guest.name}")
    if autostart:
        h1.virsh("autostart", guest.uuid)
    pool.do("disarm", "--yes")
    pool.protect(guest, h1)
    pool.do("arm", "--disable-autostart", "--yes")
    pool.until(lambda: not starts_at_boot(h1), "autostart to be off")
    migrate(pool, guest, h1, h2, by="reberth")
    assert not starts_at_boot(h2)

    pool.do("remove", guest.name, "--yes")
    pool.until(lambda: starts_at_boot(h2) == autostart, "autostart to be as it was")
    pool.throughout(1, lambda: h2.defines(guest) and starts_at_boot(h2) == autostart, "no change")
    guest.await_ticks(boots=1)


# Snapshots


@pytest.mark.parametrize("between", ["nothing", "migration", "apply"])
def test_a_stop_and_start_boots_the_top_of_a_snapshot(pool, between):
    h1, h2 = pool.hosts
    guest = pool.lab.guest(f"top-{between}", qcow2=True)
    pool.protect(guest, h1)
    top = guest.snapshot(h1, "s1")
    if between == "migration":
        pool.do("migrate", guest.name, h2.name)
    elif between == "apply":
        pool.await_learnt(guest, str(top))
        pool.apply()
        assert str(top) in pool.exported_xml(guest)
    host = stop_and_start(pool, guest)
    assert host.disks_of(guest) == {"vda": top}


@pytest.mark.parametrize("away", ["controller", "agent"])
def test_a_snapshot_made_during_a_restart_is_learnt(pool, away):
    h1, h2 = pool.hosts
    guest = pool.lab.guest(f"no-{away}", qcow2=True)
    pool.protect(guest, h1)
    if away == "controller":
        pool.stop_daemon("controller")
        try:
            top = guest.snapshot(h1, "s1")
        finally:
            pool.start_daemon("controller")
    else:
        h1.disable_agent()
        top = guest.snapshot(h1, "s1")
        pool.revive(h1)
    pool.await_learnt(guest, str(top))
    pool.fail_over(guest, h1, boots=2)
    assert h2.disks_of(guest) == {"vda": top}


def test_snapshots_follow_a_drain_and_a_failover(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("snapshots", qcow2=True)

    def await_snapshots(host):
        pool.until(lambda: host.snapshots_of(guest) == {"older", "newer"}, "both snapshots")
        assert host.virsh("snapshot-current", "--name", guest.uuid).strip() == "newer"
        assert host.virsh("snapshot-parent", guest.uuid, "newer").strip() == "older"
        assert host.disks_of(guest) == {"vda": top}

    pool.protect(guest, h1)
    guest.snapshot(h1, "older")
    top = guest.snapshot(h1, "newer")
    try:
        pool.do("drain", h1.name)
    finally:
        pool.do("undrain", h1.name, "--stay")
    pool.await_running(guest, on=h2)
    await_snapshots(h2)
    pool.await_learnt(guest, str(top))
    pool.fail_over(guest, h2, boots=2)
    await_snapshots(h1)


@pytest.mark.parametrize("missed", ["snapshot", "commit"])
def test_a_missed_change_of_image_blocks_the_guest_until_its_host_is_back(pool, missed):
    h1, h2 = pool.hosts
    guest = LinuxGuest(pool.lab, f"missed-{missed}")
    pool.protect(guest, h1)
    if missed == "commit":
        pool.await_learnt(guest, str(guest.snapshot(h1, "s1", "--no-metadata")))
        h1.disable_agent()
        h1.virsh("blockcommit", guest.uuid, "vda", "--active", "--pivot", "--wait")
        newer = guest.disk
    else:
        h1.disable_agent()
        newer = guest.snapshot(h1, "s1")
    guest.await_ticks()
    h1.power("off")

    pool.await_resource(guest, state="blocked")
    assert newer.name in pool.status().resources[guest.name].reason
    assert not h2.runs(guest)
    pool.revive(h1)
    assert pool.await_running(guest, boots=2).disks_of(guest) == {"vda": newer}


def test_start_as_is_overrides_the_block(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("as-is", qcow2=True)
    pool.protect(guest, h1)
    h1.disable_agent()
    top = guest.snapshot(h1, "s1")
    h1.power("off")
    pool.lab.run("qemu-io", "-c", "write 512k 512", top)  # This guest writes nothing itself.
    pool.await_resource(guest, state="blocked")
    pool.do("start", guest.name, "--as-is", "--yes")
    pool.await_running(guest, on=h2, boots=2)
    assert h2.disks_of(guest) == {"vda": guest.disk}


# Edits and disks


@pytest.mark.parametrize("started_by", ["hand", "reberth"])
def test_an_edit_of_a_stopped_guest_holds_at_its_start_and_at_a_failover(pool, started_by):
    h1, _ = pool.hosts
    guest = pool.lab.guest(f"edited-{started_by}")
    pool.protect(guest, h1)
    pool.shut_down(guest, h1)
    new = shutil.copy(guest.disk, guest.disk.with_suffix(".new"))
    h1.edit(guest, str(guest.disk), str(new))
    if started_by == "hand":
        h1.virsh("start", guest.uuid)
    else:
        pool.do("start", guest.name)
    host = pool.await_running(guest, boots=2)
    assert host.disks_of(guest) == {"vda": new}
    pool.await_learnt(guest, str(new))
    assert pool.fail_over(guest, host, boots=3).disks_of(guest) == {"vda": new}


@pytest.mark.parametrize("by", ["reberth", "hand"])
def test_a_disk_added_away_from_home_outlasts_the_way_back_and_an_edit(pool, by):
    home, away = pool.hosts
    guest = pool.lab.guest(f"away-{by}")
    home.virsh(f"define {guest.file}; start {guest.name}")
    pool.protect(guest, home)
    migrate(pool, guest, home, away, by)
    image = guest.plug(away, "data", "--persistent")
    migrate(pool, guest, away, home, by)
    home.virsh("desc", guest.uuid, "--config", "back at home")
    pool.await_learnt(guest, "back at home")
    assert str(image) in pool.exported_xml(guest)
    assert image in stop_and_start(pool, guest).disks_of(guest).values()


def test_a_live_disk_is_back_after_a_failover_or_a_crash_and_goes_at_a_clean_stop(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("live-disk")
    pool.protect(guest, h1)
    image = guest.plug(h1, "data", "--live")
    pool.await_learnt_disk(image)
    assert str(image) not in pool.exported_xml(guest)

    pool.fail_over(guest, h1, boots=2)
    assert image in h2.disks_of(guest).values()
    assert image not in h2.disks_of(guest, "--inactive").values()
    assert image in crash(pool, guest, h2).disks_of(guest).values()
    assert stop_and_start(pool, guest).disks_of(guest) == {"vda": guest.disk}


def test_a_rename_is_followed(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("app")
    h1.virsh(f"define {guest.file}; start app")
    pool.protect(guest, h1)
    pool.shut_down(guest, h1)
    h1.virsh("domrename", "app", "crm")
    h1.virsh("start", "crm")
    pool.do("start", "app")
    pool.await_running(guest, on=h1, boots=2)
    pool.await_learnt(guest, "<name>crm</name>")
    assert (h1.domains, h2.domains) == (["crm"], [])

    pool.apply()
    migrate(pool, guest, h1, h2, by="reberth")
    pool.fail_over(guest, h2, boots=3)
    assert h1.virsh("list", "--all", "--name").split() == ["crm"]


# The pool file


def test_a_changed_file_is_installed_for_the_next_boot_unless_both_sides_changed(pool):
    h1, _ = pool.hosts
    guest = pool.lab.guest("applied")
    pool.protect(guest, h1)
    guest.rewrite(MEMORY, f"<title>first from the file</title>{MEMORY}")
    pool.apply()
    pool.until(lambda: "first from the file" in h1.definition_of(guest), "the file's XML")

    h1.edit(guest, "first from the file", "from virsh")
    pool.await_learnt(guest, "from virsh")
    guest.rewrite("first from the file", "second from the file")
    refused = pool.apply("--json", check=False)
    assert refused.returncode == 3, refused
    assert json.loads(refused.stdout)["error"]["code"] == "definition-conflict"
    assert "from virsh" in refused.stdout and "second from the file" in refused.stdout
    assert "from virsh" in h1.definition_of(guest)

    pool.apply("--force")
    pool.until(lambda: "second from the file" in h1.definition_of(guest), "the file's XML")
    assert "second from the file" in pool.exported_xml(guest)
    guest.await_ticks(boots=1)


@pytest.mark.parametrize(("declared", "reserved"), [(320, 320), (16, 32)])
def test_memory_that_differs_from_the_xml_is_warned_of(pool, declared, reserved):
    guest = pool.lab.guest(f"sized{declared}")
    applied = pool.protect(guest, pool.hosts[0], memory=f"{declared}MiB")
    warnings = [line for line in applied.stderr.splitlines() if "memory" in line]
    assert any(guest.name in line for line in warnings), applied.stderr
    assert pool.status().resources[guest.name].memory == reserved


def test_memory_given_only_in_numa_cells_counts(pool):
    guest = pool.lab.guest("numa")
    cells = "".join(f"<cell id='{n}' cpus='{n}' memory='24' unit='MiB'/>" for n in (0, 1))
    guest.rewrite(MEMORY, f"<vcpu>2</vcpu><cpu><numa>{cells}</numa></cpu>")
    pool.protect(guest, pool.hosts[0])
    assert pool.status().resources[guest.name].memory == 48


# What the pool must not do to a guest


def test_a_guest_paused_by_a_full_datastore_is_kept_and_resumes(pool):
    h1, _ = pool.hosts
    guest = LinuxGuest(pool.lab, "thin")
    pool.protect(guest, h1, ops={"monitor": {"interval": "1s"}})
    process = h1.virsh("domid", guest.uuid)
    image = guest.new_image("data", pool.lab.datastore)
    pool.lab.fill_datastore()
    guest.plug(h1, "data", "--persistent", image=image)

    pool.await_resource(guest, state="paused", host=h1.name)
    (alert,) = pool.until(lambda: pool.alerts("guest-paused"), "the alert")
    assert guest.name in alert.message
    pool.throughout(5, lambda: h1.virsh("domid", guest.uuid) == process, "the same QEMU")

    pool.lab.free_datastore()
    guest.await_disk("data")
    pool.await_running(guest, on=h1, boots=1)
    pool.until(lambda: not pool.alerts("guest-paused"), "the alert to end")


def test_the_console_keeps_a_password_that_the_pool_never_stores(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("console")
    secret = "s3-sam3"
    guest.rewrite("<panic", f"<graphics type='vnc' listen='127.0.0.1' passwd='{secret}'/><panic")

    def password_on(host):
        return re.findall("passwd='(.+?)'", host.virsh("dumpxml", "--security-info", guest.uuid))

    h1.virsh(f"define {guest.file}; start {guest.name}")
    pool.do("adopt")
    pool.protect(guest, h1)
    h1.virsh("desc", guest.uuid, "--config", "edited")
    pool.await_learnt(guest, "edited")
    migrate(pool, guest, h1, h2, by="reberth")
    assert password_on(h2) == [secret]
    host = stop_and_start(pool, guest)
    assert password_on(host) == [secret]

    (random,) = password_on(pool.fail_over(guest, host, boots=3))
    assert random != secret
    stored = pool.do("log", "export").stdout + pool.do("export").stdout
    assert secret not in stored
    assert random not in stored


def test_host_model_stays_host_model(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("host-model")
    guest.rewrite(MEMORY, f"{MEMORY}<cpu mode='host-model'/>")
    pool.protect(guest, h1)
    migrate(pool, guest, h1, h2, by="hand")  # Only the running guest's fixed model arrives.
    h2.virsh("desc", guest.uuid, "--config", "edited")
    pool.await_learnt(guest, "edited")
    declared = re.compile("<cpu mode=.host-model")
    assert declared.search(h2.definition_of(guest))
    assert declared.search(pool.exported_xml(guest))
    pool.fail_over(guest, h2, boots=2)
    assert declared.search(h1.definition_of(guest))
