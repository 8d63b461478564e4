import fcntl
import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from reberth.events.spec import StorageSpec
from reberth.services.agent.slots.layout import SECTOR, SIZE, Header
from reberth.services.agent.slots.paths import PathDisk
from reberth.services.agent.slots.sectors import Sectors
from tests import needs
from tests.agent.slots.hosts import beat, check_formatting_at_once, check_life, kind, watch


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "slots"
    shutil.rmtree(tmp_path)  # pytest would keep 64 MiB for each test.


@pytest.fixture
def spec(folder):
    return StorageSpec(str(folder))


@pytest.fixture
def file(media, spec, folder):
    assert media.perform(beat(spec, format=True)) == "clean"
    return folder / "reberth-slots"


def overwrite(file, offset, data):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def test_life(spec):
    check_life(spec)


def test_formatting_at_once(spec, folder):
    check_formatting_at_once(spec)
    assert os.listdir(folder) == ["reberth-slots"]


def test_only_formatting_creates_anything(media, spec, tmp_path):
    assert kind(media.perform(beat(spec))) == kind(media.perform(watch(spec, 1))) == "blank"
    assert not os.listdir(tmp_path)


def test_a_place_that_is_not_there_is_not_made(media, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "gone")
    for path in (tmp_path / "unmounted/slots", tmp_path / "link"):
        assert kind(media.perform(beat(StorageSpec(str(path)), format=True))) == "missing"
    assert os.listdir(tmp_path) == ["link"]


def test_a_device_that_is_not_attached_is_not_blank(media):
    assert kind(media.perform(beat(StorageSpec("/dev/no-such-lun")))) == "missing"


@pytest.mark.parametrize("make", [os.mkfifo, Path.touch, lambda path: path.symlink_to("../x")])
def test_what_is_not_a_slot_file_is_left_alone(media, spec, folder, make):
    folder.mkdir()
    make(folder / "reberth-slots")
    assert kind(media.perform(beat(spec, format=True))) == "foreign"
    assert os.listdir(folder.parent) == ["slots"]


def test_a_path_that_names_a_file_is_left_alone(media, spec, folder):
    folder.write_text("a guest's disk")
    assert kind(media.perform(beat(spec, format=True))) == "foreign"
    assert folder.read_text() == "a guest's disk"


def test_a_crash_while_formatting_leaves_nothing_in_the_way(media, spec, folder):
    folder.mkdir()
    (folder / "reberth-slots.0123456789abcdef.new").write_bytes(bytes(SECTOR))
    (folder / "guest.qcow2").touch()
    assert media.perform(beat(spec, format=True)) == "clean"
    assert sorted(os.listdir(folder)) == ["guest.qcow2", "reberth-slots"]


def test_a_late_format_keeps_the_poison(media, spec):
    with closing(PathDisk(spec.path)) as disk:
        late = Sectors(disk)
        assert late.read(0) is None
        media.perform(beat(spec, format=True))
        media.perform(watch(spec, 1, poison=True))
        late.format(Header("ours"))
    assert media.perform(beat(spec)) == "poisoned"


def test_a_hidden_directory_shows_at_once(media, spec, folder, file):
    hidden = folder.rename(folder.with_name("hidden"))
    assert kind(media.perform(beat(spec))) == "blank"
    hidden.rename(folder)
    assert media.perform(beat(spec)) == "clean"


@pytest.mark.parametrize(
    ("offset", "data", "fault"),
    [
        (30, b"?", "torn"),
        (0, b"QFI\xfb", "foreign"),
        (0, bytes(SECTOR), "foreign"),  # With its header gone, its beats forbid a new one.
        (12 * SECTOR, b"Reberth1 half a poison", "torn"),
    ],
    ids=["header", "image", "no-header", "poison"],
)
def test_damage_never_reads_clean(media, spec, file, offset, data, fault):
    overwrite(file, offset, data)
    assert kind(media.perform(beat(spec, format=True))) == fault


def test_a_torn_slot_spoils_no_other(media, spec, file):
    media.perform(beat(spec, 2))
    overwrite(file, 8 * SECTOR + 30, b"?")
    torn, whole = media.perform(watch(spec, 1, 2))
    assert (torn.kind, whole.beat.identity) == ("torn", "machine2")


def test_io_is_direct_and_durable_and_needs_no_room(spec, file):
    with closing(PathDisk(spec.path)) as disk:
        disk.open()
        flags = fcntl.fcntl(disk._fd, fcntl.F_GETFL)
    assert flags & os.O_DIRECT and flags & os.O_DSYNC
    assert file.stat().st_blocks * 512 >= SIZE


@contextmanager
def mounted(place, *options):
    """The place as it is seen in a mount namespace of its own."""
    needs.root()
    script = 'mount "$@" && echo mounted && read -r _'
    argv = ["unshare", "-m", "sh", "-c", script, "sh", *options, "none", place]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            needs.lacking("mount namespaces")
        yield f"/proc/{holder.pid}/root{place}"


@pytest.mark.parametrize(
    "options", ["-t ramfs", "-t tmpfs -o size=1m", "-t tmpfs -o ro"], ids=["cached", "full", "ro"]
)
def test_an_unfit_filesystem_is_a_fault(media, tmp_path, options):
    with mounted(tmp_path, *options.split()) as place:
        assert kind(media.perform(beat(StorageSpec(place), format=True))) == "unreadable"
        assert not os.listdir(place)
