"""The keeper on a local file. `tests/machines` has it on NFS."""

import errno
import fcntl
import os
import select
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from reberth.events.spec import ResourceSpec
from reberth.services.agent.drivers.libvirt import processes
from reberth.services.agent.isolation import disks, image_locks, lock_keeper, qemu
from tests.waiting import until


@pytest.fixture
def locked(tmp_path):
    """A file, and a process whose standard input holds the only lock on it."""
    image = tmp_path / "image"
    with image.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        guest = subprocess.Popen(["sleep", "600"], stdin=file)
    with guest:
        yield image, guest
        guest.kill()


def is_locked(image):
    with image.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_a_lock_outlasts_its_guest_until_the_share_answers(locked, monkeypatch):
    image, guest = locked
    errors, seen = [errno.EIO, 512, errno.ETIMEDOUT, errno.ESTALE], []

    def ask_the_server(_):
        seen.append(is_locked(image))
        raise OSError(errors.pop(0), "no")

    def kill_the_guest(*_):
        guest.kill()
        guest.wait()

    monkeypatch.setattr(select, "select", kill_the_guest)
    monkeypatch.setattr(os, "fstatvfs", ask_the_server)
    monkeypatch.setattr(lock_keeper, "_AGAIN", 0)
    lock_keeper.main(guest.pid, [0])
    assert seen == [True] * 4
    assert not is_locked(image)


def test_slow_storage_gets_a_guest_one_keeper_that_ends_with_it(locked, monkeypatch):
    image, guest = locked
    name, looks = f"guest{guest.pid}", []

    def as_if_on_nfs(each, routes):
        looks.append(each)
        return [(SimpleNamespace(link=Path("0")), next(iter(routes.mounts.values())))]

    def keepers():
        return [each for each in image_locks._keepers().values() if each.guest.name == name]

    monkeypatch.setattr(processes, "qemus", lambda: [(guest.pid, name, name)])
    monkeypatch.setattr(disks, "locked_on_nfs", as_if_on_nfs)
    monkeypatch.setattr(image_locks, "_SLOW", 0.01)
    monkeypatch.setattr(image_locks, "_AGAIN", 0.01)
    with image_locks.kept_if_slow():
        until(lambda: len(looks) > 2, "several looks")
    assert len(keepers()) == 1
    guest.kill()
    image_locks.await_release(name, ResourceSpec())
    assert not keepers() and not is_locked(image)


def test_a_keeper_that_fails_leaves_the_other_guests_theirs(locked, monkeypatch):
    _, guest = locked
    name = f"guest{guest.pid}"

    def as_if_on_nfs(each, routes):
        link = Path("0" if each.name == name else "what its keeper dies of")
        return [(SimpleNamespace(link=link), next(iter(routes.mounts.values())))]

    monkeypatch.setattr(processes, "qemus", lambda: [(guest.pid, n, n) for n in ("other", name)])
    monkeypatch.setattr(disks, "locked_on_nfs", as_if_on_nfs)
    assert "the images of other cannot be held open" in image_locks.keep(qemu.running())
    assert name in [each.guest.name for each in image_locks._keepers().values()]


def test_a_guest_that_is_gone_needs_no_keeping(locked, capsys):
    _, guest = locked
    guest.kill()
    guest.wait()
    lock_keeper.main(guest.pid, [0])
    assert capsys.readouterr().out == "\n"


def test_it_says_why_it_cannot_have_a_file(monkeypatch, capsys):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(os, "pidfd_open", refuse)
    lock_keeper.main(os.getpid(), [0])
    assert capsys.readouterr().out == "Function not implemented\n"
