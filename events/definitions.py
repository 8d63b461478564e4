"""A guest's definition, as it travels between its host and the pool. It never holds a password."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct


def digest(text: str) -> str:
    """Empty for empty text, so that "there is none" reads the same in either form."""
    return hashlib.sha256(text.encode()).hexdigest()[:20] if text else ""


class GuestSnapshot(Struct, frozen=True, omit_defaults=True, gc=False):
    """libvirt's record of a snapshot. The data is in the disk images."""

    name: str
    xml: str
    current: bool = False


def digest_of_snapshots(snapshots: Iterable[GuestSnapshot]) -> str:
    """Hosts may list them in different orders."""
    return digest("".join(sorted(f"{each.current}{each.xml}" for each in snapshots)))


class Definition(Struct, frozen=True, omit_defaults=True):
    xml: str = ""  # The persistent definition. A transient domain has none.
    # The disks of its latest run, or "" if they are those of `xml`. None: not known.
    live_disks: str | None = None
    snapshots: tuple[GuestSnapshot, ...] = ()


class Summary(Struct, frozen=True, omit_defaults=True, gc=False):
    """One domain on one host. `xml`, `live_disks` and `snapshots` are digests of a `Definition`."""

    name: str
    xml: str = ""
    live_disks: str | None = None
    snapshots: str = ""
    memory: int = 0
    cpus: int = 0
    disk: str = ""  # Its first writable one.
    active: bool = False
    drifted: bool = False  # It runs with another size or other devices than it is defined with.
    autostart: bool = False
    basis: str = ""  # The digest of the pool's XML when this host last took the guest over.
    untouched: bool = False  # It is the pool's XML, as libvirt spells it.
    departed: bool = False  # It migrated away, and this is how it left.
    problem: str = ""  # Why it could not be defined or undefined, or its state not be copied.
    storage: tuple[str, ...] | None = None  # That its disks are on, if it runs and that is known.


class Launch(Struct, frozen=True, omit_defaults=True):
    """What a start needs to know besides the XML."""

    last_host: str | None = None  # None: it has never run or been defined anywhere.
    own: bool = False  # This host's definition is the guest's, not a leftover.
    replaces: str = ""  # The digest of a definition that an `apply` has outdated.
    live_disks: str = ""
    snapshots: tuple[GuestSnapshot, ...] = ()
    guest_state: str | None = None  # The pool's setting.
    as_is: bool = False  # An operator accepts an old image or blank NVRAM and TPM state.


class Protection(Struct, frozen=True, omit_defaults=True):
    """The guests that an armed pool manages, by UUID."""

    uuids: frozenset[str] = frozenset()
    guest_state: str | None = None

    @property
    def digest(self) -> str:
        return digest(" ".join([*sorted(self.uuids), self.guest_state or ""]))
