"""UEFI variables and TPM state follow the guest, though libvirt keeps both on the host."""

import re
import shutil
from contextlib import suppress

import pytest

from tests.lab.linux import LinuxGuest

pytestmark = pytest.mark.lab


def copy_of(guest):
    return guest.disk.parent / ".reberth" / guest.uuid


def change_and_await_copy(pool, guest, host):
    """OVMF and swtpm both keep the value in the clear, so it shows when the copy is fresh."""
    stored = guest.change_firmware(host)

    def copied():
        with suppress(FileNotFoundError):  # The agent is replacing a file.
            data = b"".join(p.read_bytes() for p in copy_of(guest).rglob("*") if p.is_file())
            return stored["uefi"].encode() in data and bytes.fromhex(stored["tpm"]) in data

    pool.until(copied, "a copy of the new state")
    return stored


def test_they_survive_a_migration_a_stop_and_a_rename(pool):
    h1, h2 = pool.hosts
    guest = LinuxGuest(pool.lab, "moved", uefi=True)
    pool.protect(guest, h1)
    stored = guest.change_firmware(h1)
    pool.do("migrate", guest.name, h2.name)
    pool.await_running(guest, on=h2)
    pool.do("stop", guest.name, "--yes")
    h2.virsh("domrename", guest.uuid, "renamed")  # libvirt names the NVRAM file after the domain.
    pool.do("start", guest.name)
    pool.await_running(guest, boots=2)
    assert guest.firmware == stored


def test_they_survive_a_failover_and_another_back_to_a_host_with_older_state(pool):
    h1, h2 = pool.hosts
    guest = LinuxGuest(pool.lab, "failed-over", uefi=True)
    pool.protect(guest, h1)
    stored = change_and_await_copy(pool, guest, h1)
    pool.fail_over(guest, h1, boots=2)
    assert guest.firmware == stored

    pool.revive(h1)
    stored = change_and_await_copy(pool, guest, h2)
    pool.fail_over(guest, h2, boots=3)
    assert guest.firmware == stored


def test_without_a_copy_the_guest_is_blocked_until_its_host_is_back(pool):
    h1, h2 = pool.hosts
    guest = LinuxGuest(pool.lab, "no-copy", uefi=True)
    pool.protect(guest, h1)
    stored = change_and_await_copy(pool, guest, h1)
    h1.disable_agent()
    shutil.rmtree(copy_of(guest))
    h1.power("off")
    pool.await_resource(guest, state="blocked")
    assert not h2.runs(guest)

    pool.revive(h1)
    pool.await_running(guest, boots=2)
    assert guest.firmware == stored


def test_adopt_and_doctor_ask_for_guest_state_when_no_disk_gives_a_place(pool):
    h1, _ = pool.hosts
    guest = LinuxGuest(pool.lab, "diskless", uefi=True)
    guest.rewrite(re.search("<disk .*</disk>", guest.xml, re.S)[0], "")
    h1.virsh(f"define {guest.file}; start {guest.name} --paused")  # It need not boot for this.

    def asks(text):
        return guest.name in text and "guest-state" in text

    def doctor_asks():
        return any(asks(each["message"] + each["remedy"]) for each in pool.findings())

    pool.until(lambda: asks(pool.do("adopt").stderr), "adopt to warn")
    pool.file["resources"][guest.name] = {"xml": str(guest.file)}
    pool.apply()
    pool.await_resource(guest, host=h1.name)
    pool.until(doctor_asks, "doctor to warn")

    folder = pool.lab.directory / "shared/state"
    folder.mkdir()
    try:
        pool.apply(guest_state=str(folder))
        pool.until(lambda: any(folder.glob(f"**/{guest.uuid}/*")), "a copy in that folder")
        pool.until(lambda: not doctor_asks(), "doctor to be content")
    finally:
        pool.apply(guest_state="")
