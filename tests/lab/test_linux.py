"""The lab's own checks can fail. Plain virsh harms the guests here, and Reberth does not run."""

import pytest

from tests.lab.lab import PATIENCE, Lab
from tests.lab.linux import LinuxGuest, lives_in
from tests.waiting import until

FIRST_LIFE = """
0000000a 1 boot root=0 uefi=blank tpm=blank
0000000a 2 found data=0
0000000a 3 storing beef
0000000a 4 stored beef
0000000a 5 synced data=3
0000000a 6 synced root=12
"""
SECOND_BOOT = "\n0000000b 1 boot root=12 data=3 uefi=beef tpm=beef\n"


@pytest.mark.parametrize(
    ("then", "fault"),
    [
        (SECOND_BOOT.replace("root=12", "root=11"), "lost data: root"),
        (SECOND_BOOT.replace("data=3", "data=2"), "lost data: data"),
        (SECOND_BOOT.replace(" data=3", ""), "lost data: boot 2 lacks"),
        (SECOND_BOOT.replace("uefi=beef", "uefi=blank"), "lost data: uefi"),
        (SECOND_BOOT.replace("tpm=beef", "tpm=f00d"), "lost data: tpm"),
        (SECOND_BOOT + "0000000a 7 synced root=13\n", "ran twice"),
        ("0000000a 6 synced root=12\n", "ran twice"),
        ("0000000a 7 syn0000000a 7 synced root=13\n", "ran twice"),
        ("0000000a 7 failed root\n", "could not write"),
    ],
)
def test_each_fault_shows_in_the_output(then, fault):
    with pytest.raises(AssertionError, match=fault):
        lives_in(FIRST_LIFE + then + "\n")


@pytest.mark.parametrize("torn", ["", "0000", "0000000a 7 synced root=", "\x1b[2J"])
def test_a_power_cut_is_no_fault(torn):
    lives = lives_in(FIRST_LIFE + torn + SECOND_BOOT + "\n")
    assert [life.synced for life in lives] == [{"root": 12, "data": 3}, {}]


@pytest.fixture(scope="module")
def shared_lab():
    with Lab(hosts=2) as made:
        yield made


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    while shared_lab.guests:
        guest = shared_lab.guests.pop()
        for host in shared_lab.hosts:
            host.virsh("destroy", guest.uuid, check=False)


@pytest.mark.lab
def test_a_boot_on_the_image_below_a_snapshot_is_a_loss(lab):
    h1, h2 = lab.hosts
    guest = LinuxGuest(lab, "stale")
    h1.virsh("create", guest.file)
    guest.await_ticks()
    guest.snapshot(h1, "top", "--no-metadata")
    h1.migrate(guest, h2)
    guest.await_ticks()
    h2.virsh("shutdown", guest.uuid)
    until(lambda: not h2.runs(guest), "it to obey the power button", PATIENCE)
    lab.check(guest)

    h1.virsh("create", guest.file)
    with pytest.raises(AssertionError, match="lost data: root"):
        guest.await_ticks(boots=2)


@pytest.mark.lab
def test_a_full_datastore_pauses_the_guest_and_a_second_copy_shows(lab):
    h1, h2 = lab.hosts
    guest = LinuxGuest(lab, "thin")
    h1.virsh("create", guest.file)
    guest.await_ticks()
    image = guest.new_image("data", lab.datastore)
    lab.fill_datastore()
    guest.plug(h1, "data", "--live", image=image)
    until(lambda: "I/O error" in h1.state_of(guest), "a pause", PATIENCE)
    lab.free_datastore()
    h1.virsh("resume", guest.uuid)
    guest.await_disk("data")

    h1.virsh("suspend", guest.uuid)  # Or the second boot might show as a lost count first.
    h2.virsh("create", guest.file)  # No image lock refuses it.
    with pytest.raises(AssertionError, match=r"ran twice: thin was started on \['h2'\]"):
        lab.check(guest)
    until(lambda: len(lives_in(guest.printed, {"data"})) == 2, "the second boot", PATIENCE)
    h1.virsh("resume", guest.uuid)
    with pytest.raises(AssertionError, match="ran twice"):
        until(lambda: not lives_in(guest.printed, {"data"}), "it to print", PATIENCE)


@pytest.mark.lab
def test_a_second_copy_that_only_the_image_lock_stopped_shows(lab):
    h1, h2 = lab.hosts
    guest = lab.guest("locked", qcow2=True)
    h1.virsh("create", guest.file)
    guest.await_ticks()
    lab.check(guest)
    h2.virsh("create", guest.file, check=False)
    with pytest.raises(AssertionError, match="but for the image lock"):
        lab.check(guest)
