"""From a domain as libvirt gives it to the definition that the pool may have."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from reberth.events.definitions import (
    Definition,
    GuestSnapshot,
    Summary,
    digest,
    digest_of_snapshots,
)
from reberth.services.agent.tasks import Reading
from reberth.services.domains import disks, passwords
from reberth.services.domains.description import parse, size_of
from reberth.services.domains.persistence import outline


class Dump(NamedTuple):
    """A domain as libvirt gave it, passwords included."""

    persistent: str  # "" for a transient domain.
    live: str  # "" for one that is shut off.
    snapshots: tuple[GuestSnapshot, ...]


def reading_of(name: str, dump: Dump, before: Reading | None) -> Reading:
    xml = passwords.hidden(dump.persistent)
    persistent = parse(xml) if xml else None
    live = parse(passwords.hidden(dump.live)) if dump.live else None
    live_disks = None
    if live is not None:
        live_disks = disks.live_disks(live, persistent)
    elif before and before.definition.xml == xml:  # After a crash they are still what it needs.
        live_disks = before.definition.live_disks
    snapshots = tuple(replace(each, xml=passwords.hidden(each.xml)) for each in dump.snapshots)
    roots: list[Element] = [root for root in (live, persistent) if root is not None]
    memory, cpus = map(max, zip(*map(size_of, roots), strict=True))
    summary = Summary(
        name=name,
        xml=digest(xml),
        live_disks=live_disks and digest(live_disks),
        snapshots=digest_of_snapshots(snapshots),
        memory=memory,
        cpus=cpus,
        disk=disks.first(roots[0]),
        active=live is not None,
        drifted=outline(roots[0]) != outline(roots[-1]),
    )
    return Reading(summary, Definition(xml, live_disks, snapshots))
