"""The start gate. These guests have no image lock, so nothing else stops a second copy."""

import pytest

pytestmark = pytest.mark.lab

HOOK = "/etc/libvirt/hooks/qemu.d/reberth"
OPEN = "/run/reberth-gate-open"


def assert_refused(host, guest, command):
    ran = host.run("virsh", "--connect=qemu:///system", command, check=False)
    assert ran.returncode and "Hook script execution failed" in ran.stderr, ran
    assert not host.runs(guest)
    return ran.stderr


def test_only_the_holder_may_start_create_or_restore_a_protected_guest(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("held")
    saved = guest.file.with_suffix(".saved")
    h2.virsh("create", guest.file)
    guest.await_ticks()
    h2.virsh("save", guest.uuid, saved)
    pool.protect(guest, h1, boots=2)

    assert_refused(h2, guest, f"create {guest.file}")
    assert_refused(h2, guest, f"restore {saved}")
    assert_refused(h2, guest, f"define {guest.file}; start {guest.name}")
    pool.await_defined(guest, on=h1)
    guest.rewrite("<name>held</name>", "<name>alias</name>")
    assert_refused(h2, guest, f"create {guest.file}")
    pool.await_running(guest, on=h1, boots=2)


def test_a_host_that_a_guest_has_left_may_not_start_it(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("left")
    pool.protect(guest, h1)
    pool.do("migrate", guest.name, h2.name)
    assert_refused(h1, guest, f"create {guest.file}")
    pool.await_running(guest, on=h2)


@pytest.mark.parametrize("leftover", ["autostart", "managedsave"])
def test_after_a_reboot_the_gate_is_shut_before_the_agent_starts(pool, leftover):
    """libvirt-guests does a `managedsave` at shutdown and a `start` at boot."""
    h1, h2 = pool.hosts
    guest, other = pool.lab.guest(leftover), pool.lab.guest(f"beside-{leftover}")
    h1.virsh(f"define {guest.file}; start {guest.name}")
    pool.protect(guest, h1)
    h1.disable_agent()
    h1.virsh(leftover, guest.uuid)
    pool.fail_over(guest, h1, boots=2)

    h1.power("on")
    assert_refused(h1, guest, f"start {guest.name}")
    h1.virsh("create", other.file)
    other.await_ticks()
    pool.revive(h1)
    pool.await_defined(guest, on=h2)
    pool.await_running(guest, on=h2, boots=2)


def test_a_stopped_guest_may_be_started_where_it_last_ran_in_this_boot(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("stopped")
    pool.protect(guest, h1)
    pool.do("stop", guest.name, "--yes")
    assert_refused(h2, guest, f"create {guest.file}")
    pool.do("start", guest.name)
    pool.await_running(guest, on=h1, boots=2)
    pool.shut_down(guest, h1)
    h1.virsh("start", guest.uuid)
    pool.await_running(guest, on=h1, boots=3)

    pool.shut_down(guest, h1)
    h1.disable_agent()
    h1.power("off")
    h1.power("on")
    assert_refused(h1, guest, f"start {guest.name}")


def test_not_even_the_holder_may_boot_an_old_image_by_hand(pool):
    h1, _ = pool.hosts
    guest = pool.lab.guest("old-xml", qcow2=True)
    pool.protect(guest, h1)
    top = guest.snapshot(h1, "s1")
    pool.shut_down(guest, h1)
    pool.lab.run("qemu-io", "-c", "write 512k 512", top)  # This guest writes nothing itself.

    assert top.name in assert_refused(h1, guest, f"create {guest.file}")
    h1.virsh("start", guest.uuid)
    assert pool.await_running(guest, on=h1, boots=2).disks_of(guest) == {"vda": top}


def test_a_guest_that_was_never_protected_or_is_removed_starts_anywhere(pool):
    h1, h2 = pool.hosts
    guest, other = pool.lab.guest("removed"), pool.lab.guest("unprotected")
    pool.protect(guest, h1)
    h2.virsh(f"define {other.file}; start {other.name}")
    other.await_ticks()

    pool.do("stop", guest.name, "--yes")
    pool.do("remove", guest.name, "--yes")
    pool.until(lambda: not h2.run("virsh", "create", guest.file, check=False).returncode, "a start")
    guest.await_ticks(boots=2)
    assert h2.defines(other)


@pytest.mark.parametrize("flags", ["", "--persistent", "--persistent --undefinesource"])
def test_a_migration_by_hand_passes_and_is_followed(pool, flags):
    h1, h2 = pool.hosts
    guest = pool.lab.guest(f"by-hand-{len(flags.split())}")
    pool.protect(guest, h1)
    h1.migrate(guest, h2, *flags.split())
    pool.await_running(guest, on=h2)
    pool.await_defined(guest, on=h2)
    assert_refused(h1, guest, f"create {guest.file}")


def test_an_open_gate_lets_a_second_copy_through_and_the_alert_names_the_first(pool):
    h1, h2 = pool.hosts
    guest = pool.lab.guest("twin")
    pool.protect(guest, h2)
    pool.lab.guests.remove(guest)  # It is meant to run twice.
    h1.run("touch", OPEN)
    try:
        h1.virsh("create", guest.file)
    finally:
        h1.run("rm", OPEN)
    (alert,) = pool.until(lambda: pool.alerts("duplicate"), "the alert")
    assert "the pool's copy is on h2" in alert.message

    h1.virsh("destroy", guest.uuid)
    pool.until(lambda: not pool.alerts("duplicate"), "the alert to end")
    permits = ("cat", "/var/lib/reberth/permits")
    pool.until(lambda: guest.uuid not in h1.run(*permits).stdout, "the gate to close")
    assert_refused(h1, guest, f"create {guest.file}")
    assert h2.runs(guest)


def test_doctor_names_a_host_without_the_gate_and_the_agent_installs_it(pool):
    _, h2 = pool.hosts
    pool.protect(pool.lab.guest("gated"), h2)

    def without_gate():
        said = [each["message"] for each in pool.findings() if each["code"] == "no-gate"]
        return [host for host in pool.hosts if any(host.name in message for message in said)]

    assert without_gate() == []
    h2.run("rm", HOOK)
    pool.until(lambda: without_gate() == [h2], "doctor to name h2")
    h2.disable_agent()
    pool.revive(h2)
    pool.until(lambda: not h2.run("test", "-x", HOOK, check=False).returncode, "the hook")
    pool.until(lambda: not without_gate(), "doctor to be content")
