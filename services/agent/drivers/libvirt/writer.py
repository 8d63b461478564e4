"""Defines and undefines domains, so that a guest's one definition follows it."""

import secrets
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from reberth.events.definitions import GuestSnapshot, digest
from reberth.events.orders import Define, Undefine
from reberth.services.agent.drivers.libvirt.reader import Reader
from reberth.services.agent.drivers.libvirt.records import GuestRecord, Records
from reberth.services.agent.drivers.libvirt.virsh import STDIN, Entry, Virsh, complaint
from reberth.services.domains import passwords
from reberth.services.domains.description import describe, parse
from reberth.services.domains.identity import uuid_in, with_uuid
from reberth.services.domains.persistence import for_transient

_PATIENCE = 60.0  # The first `define` after a boot or an upgrade makes libvirt probe QEMU.
_new_password = partial(secrets.token_urlsafe, 6)  # VNC takes eight characters.


class Rejected(Exception):
    """libvirt would not do it."""


class Writer:
    def __init__(self, virsh: Virsh, reader: Reader, records: Records) -> None:
        self._virsh, self._reader, self._records = virsh, reader, records

    def install(
        self, xml: str, snapshots: Iterable[GuestSnapshot], old: tuple[str, Entry] | None
    ) -> None:
        """Make the pool's copy this host's definition, in place of a leftover if there is one."""
        uuid, donor = uuid_in(xml), ""
        if old:
            donor = self._reader.dump(old[1].uuid).persistent
            self._undefine(*old)
        self._records.drop(uuid)
        self._define(xml, donor)
        self._take_over(uuid, xml, snapshots, untouched=True)

    def adopt(self, chore: Define) -> None:
        """Make the domain that is here the guest's one definition."""
        if not (found := self._virsh.listing().by_uuid(chore.uuid)):
            return
        name, entry = found
        self.finish_leaving(chore.uuid, migrated=False)
        summary = self._reader.afresh(name, entry).summary
        dump, xml = self._reader.dump(chore.uuid), None
        if not entry.persistent:
            xml = for_transient(dump.live, chore.xml, chore.confirmed)
        elif chore.xml and summary.xml == chore.replaces:
            xml = with_uuid(chore.xml, chore.uuid)
            if not entry.active and (describe(xml).name, uuid_in(xml)) != (name, chore.uuid):
                self.install(xml, chore.snapshots, found)
                return
            self._records.keep_replaced(chore.uuid, dump.persistent)
        if xml:
            self._define(xml, dump.persistent or dump.live)
        elif summary.basis:
            return
        untouched = bool(chore.xml) and xml == with_uuid(chore.xml or "", chore.uuid)
        self._take_over(chore.uuid, chore.xml or "", chore.snapshots, untouched)

    def discard(self, chore: Undefine) -> None:
        if not (found := self._virsh.listing().by_uuid(chore.uuid)):
            self._records.drop(chore.uuid)
        elif not found[1].active and self._reader.afresh(*found).summary.xml == chore.digest:
            self._undefine(*found)
            self._records.drop(chore.uuid)

    def begin_leaving(self, name: str, entry: Entry) -> None:
        reading = self._reader.afresh(name, entry)
        self._records.put(entry.uuid, replace(self._records.get(entry.uuid), leaving=reading))
        for snapshot in reversed(self._reader.dump(entry.uuid).snapshots):
            which = [f"--domain={entry.uuid}", f"--snapshotname={snapshot.name}"]
            self._do(["snapshot-delete", "--metadata", *which])

    def finish_leaving(self, uuid: str, migrated: bool) -> None:
        """Once no migration runs. It may be a later agent that gets to do this."""
        record = self._records.get(uuid)
        if not (left := record.leaving):
            return
        found = self._virsh.listing().by_uuid(uuid)
        if found and left.summary.departed:  # It has come back since.
            self._records.drop(uuid)
        elif found and (found[1].active or not migrated):
            self._add_snapshots(*found, left.definition.snapshots)
            self._records.put(uuid, replace(record, leaving=None))
        else:
            # `migrate --undefinesource` would delete the TPM state too.
            if found:
                self._undefine(*found)
            left = replace(left, summary=replace(left.summary, departed=True))
            self._records.put(uuid, GuestRecord(leaving=left))

    def _take_over(
        self, uuid: str, basis: str, snapshots: Iterable[GuestSnapshot], untouched: bool
    ) -> None:
        if not (found := self._virsh.listing().by_uuid(uuid)):
            raise Rejected("it was undefined again at once")
        self._add_snapshots(*found, snapshots)
        spelt = self._reader.afresh(*found).summary.xml
        record = GuestRecord(digest(basis) or spelt, spelt if untouched else "")
        self._records.put(uuid, record)

    def _add_snapshots(self, name: str, entry: Entry, snapshots: Iterable[GuestSnapshot]) -> None:
        self._reader.afresh(name, entry)
        dump = self._reader.dump(entry.uuid)
        known = {each.name for each in dump.snapshots}
        has_current = any(each.current for each in dump.snapshots)
        for snapshot in (each for each in snapshots if each.name not in known):
            flags = ["--redefine", *["--current"] * (snapshot.current and not has_current)]
            xml = passwords.restored(snapshot.xml, dump.persistent or dump.live, _new_password)
            self._do(["snapshot-create", f"--domain={entry.uuid}", STDIN, *flags], xml)
        self._reader.afresh(name, entry)

    def _define(self, xml: str, donor: str) -> None:
        self._do(["define", STDIN], passwords.restored(xml, donor, _new_password))

    def _undefine(self, name: str, entry: Entry) -> None:
        self._reader.afresh(name, entry)
        xml = self._reader.dump(entry.uuid).persistent
        self._records.keep_replaced(entry.uuid, xml)
        flags = ["--keep-nvram", "--managed-save", "--snapshots-metadata", "--checkpoints-metadata"]
        has_tpm = parse(xml).find("devices/tpm") is not None  # libvirt knows the flag from 8.9.
        self._do(["undefine", entry.uuid, *flags, *["--keep-tpm"] * has_tpm])

    def _do(self, command: list[str], stdin: str = "") -> None:
        if not (ran := self._virsh.run(command, stdin=stdin, timeout=_PATIENCE)).ok:
            self._virsh.listing()  # Raises if libvirt itself is the trouble.
            raise Rejected(complaint(ran))
