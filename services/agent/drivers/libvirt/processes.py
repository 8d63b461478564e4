"""Which guests a host has, found without libvirt's help."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

STARTING = Path("/run/reberth-starting")  # The start gate notes each start here, by UUID.
_PROC = Path("/proc")
_NAME = re.compile(r"guest=((?:[^,]|,,)*)")


def guests(proc: Path = _PROC, starting: Path = STARTING) -> dict[str, str]:
    """The names of those that have a QEMU process or are about to, by UUID."""
    found = begun(proc, starting)  # First, as a note is removed only once the process exists.
    return found | {uuid: name for _, uuid, name in qemus(proc)}


def qemus(proc: Path = _PROC) -> Iterator[tuple[int, str, str]]:
    """The pid of each, and its guest's UUID and name."""
    for pid in filter(str.isdecimal, os.listdir(proc)):
        with suppress(FileNotFoundError, ProcessLookupError):
            words = (proc / pid / "cmdline").read_text(errors="replace").split("\0")
            values = dict(pairwise(words))
            if "-uuid" in values and (name := _NAME.match(values.get("-name", ""))):
                yield int(pid), values["-uuid"], name[1].replace(",,", ",")


def begun(proc: Path = _PROC, starting: Path = STARTING) -> dict[str, str]:
    """A start dies with the libvirt daemon that began it."""
    found = {}
    for note in starting.glob("*"):
        with suppress(FileNotFoundError):
            daemon, _, name = note.read_text(errors="replace").rstrip("\n").partition(" ")
            if (proc / daemon).exists():
                found[note.name] = name or note.name
    return found
