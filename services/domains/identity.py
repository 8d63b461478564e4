"""Which domain is which guest. A guest is its UUID, whatever it is called today."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from reberth.events.definitions import digest
from reberth.events.errors import BadInput
from reberth.events.spec import ResourceSpec
from reberth.events.stored_xml import StoredXml
from reberth.services.domains import disks
from reberth.services.domains.description import CACHED, passed_through

_NOT_THE_DOMAINS = re.compile(r"<!--.*?-->|<metadata\b.*?</metadata>", re.S)
_UUID = re.compile(r"<uuid\s*>([^<]*)</uuid")


class Identity(NamedTuple):
    uuid: str
    disk: str = ""  # The first writable one.


@lru_cache(maxsize=CACHED)
def uuid_in(xml: str | None) -> str:
    """As libvirt prints it, or "". An agent asks often, so nothing is parsed."""
    if xml and (found := _UUID.search(_NOT_THE_DOMAINS.sub("", xml))):
        with suppress(ValueError):
            return str(UUID(found[1].strip()))
    return ""


def uuid_of(spec: ResourceSpec) -> str:
    return spec.stored_xml.uuid if spec.stored_xml else uuid_in(spec.xml)


def digest_of(spec: ResourceSpec) -> str:
    return spec.stored_xml.digest if spec.stored_xml else digest(spec.xml or "")


def stored_form(xml: str) -> StoredXml:
    return StoredXml(digest(xml), uuid_in(xml), passed_through(xml))


def with_uuid(xml: str, uuid: str) -> str:
    if uuid_in(xml):
        return xml
    body, end, rest = xml.rpartition("</domain")
    return f"{body}<uuid>{uuid}</uuid>{end}{rest}"


def is_namesake_the_guest(xml: str | None, namesake: Identity) -> bool:
    """A domain that was made again under a new UUID still writes to the guest's disk."""
    uuid = uuid_in(xml)
    if not (xml and uuid and namesake.uuid) or uuid == namesake.uuid:
        return True
    try:
        return namesake.disk in disks.paths(xml)
    except BadInput:
        return False


def domain_among(resource: str, spec: ResourceSpec, domains: Mapping[str, Identity]) -> str:
    """The name that the guest has among a host's domains, or else one that none of them has."""
    name, uuid = spec.domain or resource, uuid_in(spec.xml)
    namesake = domains.get(name)
    if uuid and (namesake is None or namesake.uuid != uuid):
        for other, identity in domains.items():
            if identity.uuid == uuid:
                return other
    return name if namesake is None or is_namesake_the_guest(spec.xml, namesake) else uuid
