import os
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from reberth.events.spec import StorageSpec
from reberth.services.agent.slots.layout import SIZE
from reberth.services.agent.slots.media import Media
from tests import needs
from tests.agent.slots.hosts import beat, check_formatting_at_once, check_life, kind
from tests.waiting import until

LARGE = 4 * SIZE + 512


@pytest.fixture
def attach(tmp_path):
    """Makes loop devices, and returns each as a storage."""
    needs.root()
    losetup = needs.program("losetup")

    def attached(size=SIZE, *options, data=()):
        image = tmp_path / f"lun{len(os.listdir(tmp_path))}"
        with image.open("wb") as file:
            file.truncate(size)
            for offset, part in data:
                os.pwrite(file.fileno(), part, offset)
        ran = subprocess.run([losetup, "-f", "--show", *options, image], capture_output=True)
        if ran.returncode:
            needs.lacking("loop devices")
        device = ran.stdout.decode().strip()
        stack.callback(subprocess.run, [losetup, "-d", device], check=True)
        return StorageSpec(device)

    with ExitStack() as stack:
        yield attached


def first_sector(spec):
    with open(spec.path, "rb") as device:
        return device.read(4096)


def assert_refused(media, spec):
    before = first_sector(spec)
    assert kind(media.perform(beat(spec, format=True))) == "foreign"
    assert first_sector(spec) == before


@pytest.mark.parametrize("sector_size", ["512", "4096"])
def test_life(attach, sector_size):
    check_life(attach(SIZE + int(sector_size), "--sector-size", sector_size))


def test_formatting_at_once(attach):
    check_formatting_at_once(attach())


@pytest.mark.parametrize("program", ["mkfs.ext4", "mkswap"])
def test_a_filesystem_is_refused(media, attach, program):
    spec = attach()
    subprocess.run([needs.program(program), spec.path], check=True, capture_output=True)
    assert_refused(media, spec)


@pytest.mark.parametrize(
    "signature",
    [
        (510, b"\x55\xaa"),
        (512, b"LABELONE"),
        (4096, b"\xfc\x4e\x2b\xa9"),
        (65600, b"_BHRfS_M"),
        (SIZE - 1, b"\1"),
        (LARGE - 8192 - 512, b"\xfc\x4e\x2b\xa9"),
        (LARGE - 512, b"EFI PART"),
    ],
    ids=["mbr", "lvm", "raid-1.2", "btrfs", "last-slot", "raid-1.0", "backup-gpt"],
)
def test_a_signature_at_either_end_is_refused(media, attach, signature):
    assert_refused(media, attach(LARGE, data=[signature]))


def test_a_small_device_is_refused(media, attach):
    assert_refused(media, attach(SIZE - 4096))


def test_a_read_only_device_is_a_fault(media, attach):
    assert kind(media.perform(beat(attach(SIZE, "-r"), format=True))) == "unreadable"


def test_a_device_that_is_claimed_is_refused(media, attach):
    spec = attach()
    with open(os.open(spec.path, os.O_RDONLY | os.O_EXCL)):  # As a mount or LVM claims it.
        assert_refused(media, spec)
    assert media.perform(beat(spec, format=True)) == "clean"


def test_the_empty_disk_of_a_running_guest_is_refused(media, attach):
    spec = attach()
    argv = [needs.program("qemu-io"), "-f", "raw", spec.path]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        assert qemu.stdout.read(8) == b"qemu-io>"
        assert_refused(media, spec)


def test_a_path_that_now_leads_to_another_device_shows(media, attach, tmp_path):
    first, second, link = attach(), attach(), tmp_path / "by-id"
    spec = StorageSpec(str(link))
    link.symlink_to(first.path)
    assert media.perform(beat(spec, format=True)) == "clean"
    link.unlink()
    link.symlink_to(second.path)
    assert kind(media.perform(beat(spec))) == "blank"


def test_a_device_that_is_no_longer_used_is_let_go(attach, media):
    def is_open(spec):
        return any(os.path.realpath(fd) == spec.path for fd in Path("/proc/self/fd").iterdir())

    kept, dropped = attach(), attach()
    with closing(Media(linger=0.05)) as hasty:
        assert media.perform(beat(kept, format=True)) == "clean"
        assert hasty.perform(beat(dropped, format=True)) == "clean"
        until(lambda: not is_open(dropped), "the device to be closed")
    assert is_open(kept)
