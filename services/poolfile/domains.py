"""What a pool needs to know from a libvirt domain's XML."""

import math
from functools import lru_cache
from typing import NamedTuple

from reberth.events.errors import BadInput
from reberth.events.units import MOST_MIB, shown

# Unlike sizes in a pool file, libvirt's KB and MB are decimal.
_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtpe", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


class Domain(NamedTuple):
    name: str
    uuid: str
    memory: int
    cpus: int


@lru_cache(maxsize=2**17)
def describe(xml: str) -> Domain:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root = ElementTree.fromstring(xml, forbid_dtd=True)
    except DefusedXmlException:
        raise BadInput("bad-xml", "domain XML may not have a DOCTYPE or entities") from None
    except (ElementTree.ParseError, ValueError) as error:
        raise BadInput("bad-xml", f"this is not well-formed XML: {error}") from None
    if root.tag != "domain":
        message = f"the XML is {shown(root.tag)}, not a domain; save it with `virsh dumpxml`"
        raise BadInput("bad-xml", message)
    name = root.findtext("name", "").strip()
    if not name or name.startswith("-") or "/" in name or not name.isprintable():
        raise BadInput("bad-xml", "the domain needs a <name>, with no / and no leading -")
    memory = root.find("memory")
    unit = "KiB" if memory is None else memory.get("unit", "KiB")
    if unit.lower() not in _BYTES:
        raise BadInput("bad-xml", f"libvirt has no memory unit {shown(unit)}")
    mib = math.ceil(_number("memory", root.findtext("memory", "0")) * _BYTES[unit.lower()] / 2**20)
    cpus = _number("vcpu", root.findtext("vcpu", "1"))
    if mib > MOST_MIB or cpus > 10**6:
        raise BadInput("bad-xml", "the domain's <memory> or <vcpu> is beyond any host")
    return Domain(name, root.findtext("uuid", "").strip().lower().replace("-", ""), mib, cpus)


def _number(tag: str, text: str) -> int:
    if not text.strip().isdecimal() or len(text.strip()) > 20:
        raise BadInput("bad-xml", f"<{tag}> holds {shown(text)}, not a whole number")
    return int(text)
