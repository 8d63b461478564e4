"""What ties a domain to this host, and the answer to an `Inspection`."""

import re
from collections.abc import Iterator
from functools import partial

from reberth.events.orders import Inspection
from reberth.events.support.text import listing
from reberth.services.agent.drivers.libvirt import datastores, lacks
from reberth.services.agent.drivers.libvirt.mounts import is_shared
from reberth.services.agent.drivers.libvirt.reader import Reader
from reberth.services.agent.drivers.libvirt.virsh import Virsh
from reberth.services.agent.tasks import InspectionResult
from reberth.services.domains import firmware, passwords
from reberth.services.domains.description import parse

_SHARED_DEVICES = re.compile(
    r"/dev/(drbd|rbd|mapper/(mpath|3[0-9a-f]{16})|disk/by-path/.*-(iscsi|fc)-"
    r"|disk/by-id/dm-(uuid|name)-mpath)"
)


def answer(virsh: Virsh, reader: Reader, question: Inspection) -> InspectionResult:
    readings = reader.all(virsh.listing())
    dumps = {each.summary.name: reader.dump(uuid) for uuid, each in readings.items()}
    chosen = {
        name: dump
        for name, dump in dumps.items()
        if dump.live or (dump.persistent and question.shut_off)
        if question.only is None or name in question.only
    }
    described = chosen if question.describe else {}
    unshared = {
        name: why
        for name, dump in chosen.items()
        if (why := why_state_is_at_risk(dump.live or dump.persistent, question.guest_state))
    }
    in_use = {name: dump.live or dump.persistent for name, dump in described.items()}
    volume_path = partial(datastores.volume_path, virsh)
    return InspectionResult(
        domains={name: passwords.hidden(d.persistent or d.live) for name, d in described.items()},
        local=_nonempty({n: tuple(ties(d.live or d.persistent)) for n, d in described.items()}),
        lacks=lacks.answers(virsh, question.needs),
        unshared_state=unshared,
        shut_off=tuple(name for name, dump in described.items() if not dump.live),
        datastores=datastores.find(in_use, volume_path) if question.describe else {},
    )


def why_state_is_at_risk(xml: str, guest_state: str | None) -> str | None:
    """A directory that the pool names is taken to be shared, if it is there."""
    root = parse(xml)
    local = [part for part, path in firmware.parts(root).items() if not is_shared(path)]
    folder = firmware.copy_folder(root, guest_state)
    if not local or (folder and (folder.is_dir() if guest_state else is_shared(folder))):
        return None
    if guest_state:
        return f"{guest_state}, where its {listing(local)} would be copied, is not there"
    where = f"{folder}, which may not be shared" if folder else "nowhere, as it has no file disk"
    return f"its {listing(local)} would be copied to {where}"


def _nonempty(lists: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    return {name: items for name, items in lists.items() if items}


def ties(xml: str, mounts: str | None = None) -> Iterator[str]:
    root = parse(xml)
    for source in root.iterfind("devices/disk//source"):
        if (path := source.get("file")) and not is_shared(path, mounts):
            yield f"local disk {path}"
        elif (path := source.get("dev")) and not _SHARED_DEVICES.match(path):
            yield f"block device {path}, which may be local"
        elif volume := source.get("volume"):
            yield f"volume {volume} of storage pool {source.get('pool')}, which may be local"
    for source in root.iterfind("devices/filesystem/source[@dir]"):
        if not is_shared(source.attrib["dir"], mounts):
            yield f"local directory {source.get('dir')}"
    for device in root.iterfind("devices/hostdev"):
        yield f"passthrough {device.get('type', 'host')} device"
    if root.find("devices/interface[@type='hostdev']") is not None:
        yield "passthrough network device"
