"""The domains that are defined on a simulated host, for resources that have XML."""

from dataclasses import dataclass
from functools import lru_cache
from uuid import NAMESPACE_OID, uuid5

from msgspec.structs import replace

from reberth.events.definitions import GuestSnapshot, digest
from reberth.events.orders import Define, Undefine
from reberth.events.spec import ResourceSpec
from reberth.services.agent.readings import Dump, reading_of
from reberth.services.agent.tasks import Reading
from reberth.services.domains.description import describe
from reberth.services.domains.identity import uuid_in, with_uuid
from reberth.services.domains.persistence import for_transient

_read = lru_cache(maxsize=4096)(reading_of)


@dataclass(slots=True)
class Domain:
    persistent: str = ""
    live: str = ""
    snapshots: tuple[GuestSnapshot, ...] = ()
    autostart: bool = False
    basis: str = ""
    untouched: str = ""
    last_read: Reading | None = None

    @property
    def name(self) -> str:
        return describe(self.live or self.persistent).name

    def read(self) -> Reading:
        dump = Dump(self.persistent, self.live, self.snapshots)
        self.last_read = _read(self.name, dump, self.last_read)
        summary = self.last_read.summary
        untouched = bool(summary.xml) and summary.xml == self.untouched
        summary = replace(summary, autostart=self.autostart, basis=self.basis, untouched=untouched)
        return Reading(summary, self.last_read.definition)


def identified(spec: ResourceSpec) -> str:
    """Its XML with a UUID, which is the same in every run."""
    return (
        with_uuid(spec.xml, str(uuid5(NAMESPACE_OID, describe(spec.xml).name))) if spec.xml else ""
    )


def spelt_out(xml: str) -> str:
    """libvirt adds its defaults to whatever it is given."""
    default = "<on_reboot>restart</on_reboot>"
    return xml if "<on_reboot>" in xml else xml.replace("</domain>", f"{default}</domain>")


class Domains(dict[str, Domain]):
    """One host's libvirt domains, by UUID. They outlast a power cut."""

    def __init__(self) -> None:
        self.departed: dict[str, Reading] = {}

    def readings(self) -> dict[str, Reading]:
        return self.departed | {uuid: domain.read() for uuid, domain in self.items()}

    def install(self, xml: str, snapshots: tuple[GuestSnapshot, ...]) -> Domain:
        spelt = spelt_out(xml)
        domain = self[uuid_in(xml)] = Domain(
            spelt, "", snapshots, False, digest(xml), digest(spelt)
        )
        self.departed.pop(uuid_in(xml), None)
        return domain

    def end(self, uuid: str) -> None:
        if domain := self.get(uuid):
            domain.live = ""
            if not domain.persistent:
                del self[uuid]

    def depart(self, uuid: str) -> None:
        if domain := self.pop(uuid, None):
            left = domain.read()
            self.departed[uuid] = replace(
                left, summary=replace(left.summary, active=False, departed=True)
            )

    def adopt(self, task: Define) -> None:
        if (domain := self.get(task.uuid)) is None:
            return
        stored = task.xml and with_uuid(task.xml, task.uuid)
        if not domain.persistent:
            xml = for_transient(domain.live, task.xml, task.confirmed)
        elif stored and digest(domain.persistent) == task.replaces:
            xml = stored
        elif domain.basis:
            return
        else:
            xml = ""
        domain.persistent = spelt_out(xml) if xml else domain.persistent
        domain.snapshots = (
            *task.snapshots,
            *(s for s in domain.snapshots if s not in task.snapshots),
        )
        domain.basis = digest(task.xml or domain.persistent)
        domain.untouched = digest(domain.persistent) if xml == stored else ""

    def discard(self, task: Undefine) -> None:
        self.departed.pop(task.uuid, None)
        domain = self.get(task.uuid)
        if domain and not domain.live and digest(domain.persistent) == task.digest:
            del self[task.uuid]
