"""Reads the domains' definitions from libvirt, and again only those that may have changed."""

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events.definitions import (
    GuestSnapshot,
)
from reberth.services.agent.drivers.base import Unreachable
from reberth.services.agent.drivers.libvirt.records import Records
from reberth.services.agent.drivers.libvirt.virsh import Entry, Listing, Virsh
from reberth.services.agent.readings import Dump, reading_of
from reberth.services.agent.tasks import Reading

# libvirt announces no snapshot, but it replaces its own files whenever a domain changes.
_CONFIGS, _STATUSES = Path("/etc/libvirt/qemu"), Path("/run/libvirt/qemu")
_SNAPSHOTS = Path("/var/lib/libvirt/qemu/snapshot")
_REREAD = 60.0
_BATCH = 50


class _Known(NamedTuple):
    stamp: object
    at: float
    dump: Dump
    reading: Reading


class Reader:
    def __init__(self, virsh: Virsh, records: Records, local: bool) -> None:
        """`local`: libvirt keeps its files in the usual places on this host."""
        self._virsh, self._records, self._local = virsh, records, local
        self._known: dict[str, _Known] = {}  # By UUID.
        self._lock = threading.Lock()

    def folders_stamp(self) -> object:
        """Changes when any domain does."""
        return _stamp(_CONFIGS, _STATUSES) if self._local else None

    def dump(self, uuid: str) -> Dump:
        """As of the latest read."""
        known = self._known.get(uuid)
        return known.dump if known else Dump("", "", ())

    def all(self, listing: Listing) -> dict[str, Reading]:
        with self._lock:
            entries, now = listing.entries, time.monotonic()
            present = {entry.uuid for entry in entries.values()}
            self._known = {
                uuid: known
                for uuid, known in self._known.items()
                if uuid in present or known.at > listing.at
            }
            self._records.drop_absent(present, listing.at)
            stale = [name for name in entries if self._is_stale(name, entries[name], now)]
            for start in range(0, len(stale), _BATCH):
                self._read_leniently({name: entries[name] for name in stale[start:][:_BATCH]})
            readings = {
                entry.uuid: self._reading(entry.uuid, "autostart" in listing.hazards.get(name, ()))
                for name, entry in entries.items()
                if entry.uuid in self._known
            }
        leaving = self._records.leaving()
        return {uuid: _departed(leaving[uuid]) for uuid in leaving.keys() - present} | readings

    def afresh(self, name: str, entry: Entry) -> Reading:
        with self._lock:
            self._read({name: entry})
            return self._reading(entry.uuid, autostart=False)

    def _reading(self, uuid: str, autostart: bool) -> Reading:
        record, reading = self._records.get(uuid), self._known[uuid].reading
        summary, definition = reading.summary, reading.definition
        if record.leaving and not record.leaving.summary.departed:
            summary = replace(summary, snapshots=record.leaving.summary.snapshots)
            definition = replace(definition, snapshots=record.leaving.definition.snapshots)
        untouched = bool(summary.xml) and summary.xml == record.untouched
        summary = replace(summary, autostart=autostart, basis=record.basis, untouched=untouched)
        return Reading(summary, definition)

    def _stamp_of(self, name: str, entry: Entry) -> object:
        files = _stamp(_CONFIGS / f"{name}.xml", _STATUSES / f"{name}.xml", _SNAPSHOTS / name)
        return (name, entry.active, entry.persistent, files) if self._local and files else None

    def _is_stale(self, name: str, entry: Entry, now: float) -> bool:
        known = self._known.get(entry.uuid)
        if known is None or known.stamp is None or now - known.at > _REREAD:
            return True
        return known.stamp != self._stamp_of(name, entry)

    def _read_leniently(self, entries: Mapping[str, Entry]) -> None:
        """A domain may go while it is read. It then keeps its last reading until the next look."""
        try:
            self._read(entries)
        except Unreachable:
            self._virsh.listing()  # Raises if libvirt itself is the trouble.
            for name in entries if len(entries) > 1 else ():
                self._read_leniently({name: entries[name]})

    def _read(self, entries: Mapping[str, Entry]) -> None:
        stamps = {name: self._stamp_of(name, entry) for name, entry in entries.items()}
        commands = [
            command
            for entry in entries.values()
            for command in (
                ["dumpxml", "--inactive", "--security-info", entry.uuid],
                ["dumpxml", "--migratable", entry.uuid] if entry.active else ["echo"],
                ["snapshot-list", "--name", "--topological", entry.uuid],
            )
        ]
        answers = iter(self._virsh.ask(commands))
        for (name, entry), inactive, live, names in zip(
            entries.items(), answers, answers, answers, strict=True
        ):
            dump = Dump(
                f"{inactive}\n" if entry.persistent else "",
                live and f"{live}\n",
                self._snapshots(entry, names.splitlines()),
            )
            before = self._known.get(entry.uuid)
            reading = reading_of(name, dump, before.reading if before else None)
            self._known[entry.uuid] = _Known(stamps[name], time.monotonic(), dump, reading)

    def _snapshots(self, entry: Entry, names: list[str]) -> tuple[GuestSnapshot, ...]:
        if not names:
            return ()
        whose = f"--domain={entry.uuid}"
        dumps = [
            ["snapshot-dumpxml", whose, f"--snapshotname={name}", "--security-info"]
            for name in names
        ]
        # This one fails if no snapshot is the current one.
        (current,) = self._virsh.ask([["snapshot-current", "--name", whose]], all_or_nothing=False)
        return tuple(
            GuestSnapshot(name, xml, name == current)
            for name, xml in zip(names, self._virsh.ask(dumps), strict=True)
        )


def _departed(reading: Reading) -> Reading:
    return replace(reading, summary=replace(reading.summary, active=False, departed=True))


def _stamp(*paths: Path) -> list[tuple[int, int]]:
    stamps = []
    for path in paths:
        with suppress(OSError):
            stat = os.stat(path)
            stamps.append((stat.st_ino, stat.st_mtime_ns))
    return stamps
