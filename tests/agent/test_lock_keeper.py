"""The keeper on a local file. `tests/machines` has it on NFS."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from reberth.services.agent.isolation import lock_keeper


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
        guest.kill()
        guest.wait()
        seen.append(is_locked(image))
        raise OSError(errors.pop(0), "no")

    monkeypatch.setattr(os, "fstatvfs", ask_the_server)
    monkeypatch.setattr(lock_keeper, "_AGAIN", 0)
    lock_keeper.main([f"{guest.pid}:0"])
    assert seen == [True] * 4
    assert not is_locked(image)


def test_what_is_closed_already_needs_no_keeping(locked):
    _, guest = locked
    guest.kill()
    guest.wait()
    argv = [sys.executable, "-I", "-S", lock_keeper.__file__, f"{guest.pid}:0"]
    assert subprocess.run(argv, capture_output=True, check=True).stdout == b"\n"


def test_it_says_why_it_cannot_have_a_file(monkeypatch, capsys):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(os, "pidfd_open", refuse)
    lock_keeper.main(["1:0"])
    assert capsys.readouterr().out == "Function not implemented\n"
