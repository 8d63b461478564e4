"""The persistent definition for a guest that runs without one."""

import re
from xml.etree.ElementTree import Element, tostring

from reberth.services.domains import disks
from reberth.services.domains.description import parse, size_of
from reberth.services.domains.identity import uuid_in, with_uuid

_CPU = re.compile(r"^  <cpu\b[^>]*?(/>|>.*?^  </cpu>)", re.S | re.M)


def outline(root: Element) -> object:
    """What a file written by hand, its definition and the running guest all say alike."""
    devices = [len(root.findall(f"devices/{kind}")) for kind in ("interface", "hostdev", "tpm")]
    return root.findtext("name", "").strip(), size_of(root), disks.layout(root), devices


def for_transient(live: str, stored: str | None, confirmed: bool) -> str:
    """The pool's XML if that describes what runs, and otherwise the live XML.

    A `confirmed` one was a host's definition, so what else differs is an edit for the next boot.
    """
    if not stored:
        return live
    running, declared = parse(live), parse(stored)
    uuid, now, then = uuid_in(live), disks.layout(running), disks.layout(declared)
    if confirmed:
        fits = all(now[target] == then[target] for target in now.keys() & then.keys())
    else:
        fits = outline(running) == outline(declared)
    same_name = running.findtext("name") == declared.findtext("name", "").strip()
    if fits and same_name and uuid_in(stored) in ("", uuid):
        return with_uuid(stored, uuid)
    # The live XML spells `host-model` out as this host's CPU, which an older host may lack.
    cpu = declared.find("cpu")
    if cpu is None or cpu.get("mode") != "host-model":
        return live
    cpu[:] = [each for each in cpu if each.tag not in ("numa", "topology")]
    cpu.extend([*running.iterfind("cpu/topology"), *running.iterfind("cpu/numa")])
    return _CPU.sub(lambda _: f"  {tostring(cpu, 'unicode').rstrip()}", live, count=1)
