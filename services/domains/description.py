"""A domain's name, UUID, size and host devices, as its XML gives them."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, canonicalize, fromstring
from xml.parsers import expat

from reberth.events.errors import BadInput
from reberth.events.support.units import MOST_MIB, shown

CACHED = 2**9  # A cache keeps its keys alive, and each is a whole domain.

# Unlike sizes in a pool file, libvirt's KB and MB are decimal.
_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtpe", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_DEVICES = {"pci": "PCI", "usb": "USB", "scsi": "SCSI", "scsi_host": "SCSI", "mdev": "mediated"}
_DEVICES_TAG = re.compile("</?devices>")
_PLAINLY_QEMU = re.compile(r"""<domain(>| type=['"](kvm|qemu)['"])""")


class Description(NamedTuple):
    name: str
    uuid: str
    memory: int
    cpus: int


def parse(xml: str) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    # The standard parser is three times as fast. A NUL could hide a DOCTYPE from us, as UTF-16.
    plain = "<!DOCTYPE" not in xml and "\0" not in xml
    try:
        root: Element = fromstring(xml) if plain else ElementTree.fromstring(xml, forbid_dtd=True)
    except DefusedXmlException:
        raise BadInput("bad-xml", "domain XML may not have a DOCTYPE or entities") from None
    except (ElementTree.ParseError, ValueError) as error:
        raise BadInput("bad-xml", f"this is not well-formed XML: {error}") from None
    return root


def _has_markup(xml: str) -> bool:
    """Anything that could hide a tag. One character is found far sooner than two."""
    return "\0" in xml or ("!" in xml and "<!" in xml) or ("?" in xml and "<?" in xml)


def _parse_outline(xml: str) -> Element:
    """Without the devices, where that is safe: their tree takes most of the time."""
    parts = _DEVICES_TAG.split(xml)
    if len(parts) == 3 and not (_has_markup(xml) or "numa" in parts[0] + parts[2]):
        with suppress(expat.ExpatError, ValueError, BadInput):
            expat.ParserCreate(namespace_separator="}").Parse(xml, True)
            return parse(parts[0] + parts[2])
    return parse(xml)


@lru_cache(maxsize=CACHED)
def describe(xml: str) -> Description:
    root = _parse_outline(xml)
    if root.tag != "domain":
        message = f"the XML is {shown(root.tag)}, not a domain; save it with `virsh dumpxml`"
        raise BadInput("bad-xml", message)
    name = root.findtext("name", "").strip()
    if not name or name.startswith("-") or "/" in name or not name.isprintable():
        raise BadInput("bad-xml", "the domain needs a <name>, with no / and no leading -")
    uuid = root.findtext("uuid", "").strip().lower().replace("-", "")
    return Description(name, uuid, *size_of(root))


def foreign_type(xml: str) -> str | None:
    """Its type, unless QEMU runs it. The start gate and the search for guests know no other."""
    if _PLAINLY_QEMU.match(xml):  # This saves parsing every guest of a pool again.
        return None
    kind = parse(xml).get("type", "kvm")
    return None if kind in ("kvm", "qemu") else shown(kind)


def size_of(root: Element) -> tuple[int, int]:
    """MiB and CPUs. With NUMA cells, libvirt adds up them and the DIMMs, whatever <memory> says."""
    memory = root.find("memory")
    total = 0 if memory is None else _bytes(memory, memory.text or "0")
    if cells := root.findall("cpu/numa/cell"):
        dimms = root.findall("devices/memory/target/size")
        total = sum(_bytes(cell, cell.get("memory", "0")) for cell in cells)
        total += sum(_bytes(dimm, dimm.text or "0") for dimm in dimms)
    mib, cpus = math.ceil(total / 2**20), _number("vcpu", root.findtext("vcpu", "1"))
    if mib > MOST_MIB or cpus > 10**6:
        raise BadInput("bad-xml", "the domain's <memory> or <vcpu> is beyond any host")
    return mib, cpus


def passed_through(xml: str | None) -> str | None:
    """The kind of host device, if any, that keeps the domain from migrating live."""
    return _passed_through(xml) if xml and "hostdev" in xml else None


@lru_cache(maxsize=CACHED)
def _passed_through(xml: str) -> str | None:
    root = parse(xml)
    for device in root.findall("devices/hostdev") + root.findall("devices/*[@type='hostdev']"):
        # QEMU unplugs the fast half of a failover pair, and an optional device may go missing.
        unplugged = device.find("teaming[@type='transient']") is not None
        optional = device.find("source[@startupPolicy='optional']") is not None
        requisite = device.find("source[@startupPolicy='requisite']") is not None
        if not (unplugged or optional or requisite):
            kind = device.get("type", "")
            return _DEVICES.get(kind, "network" if device.tag == "interface" else "host")
    return None


def say_the_same(one: str | None, other: str | None) -> bool:
    """Line ends, indentation, quotes and comments aside."""
    if one == other or not (one and other):
        return one == other
    parse(one), parse(other)  # Refuses entities, which `canonicalize` would expand.
    return canonicalize(one, strip_text=True) == canonicalize(other, strip_text=True)


def _bytes(element: Element, amount: str) -> int:
    unit = element.get("unit", "KiB")
    if unit.lower() not in _BYTES:
        raise BadInput("bad-xml", f"libvirt has no memory unit {shown(unit)}")
    return _number(element.tag, amount) * int(_BYTES[unit.lower()])


def _number(tag: str, text: str) -> int:
    if not text.strip().isdecimal() or len(text.strip()) > 20:
        raise BadInput("bad-xml", f"<{tag}> holds {shown(text)}, not a whole number")
    return int(text)
