"""What ties a domain to this host, and what this host lacks to run one."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from xml.etree.ElementTree import Element, tostring

from reberth.events.errors import BadInput
from reberth.events.orders import Inspection
from reberth.events.support.text import listing
from reberth.services.agent.drivers.libvirt.mounts import is_shared
from reberth.services.agent.drivers.libvirt.reader import Reader
from reberth.services.agent.drivers.libvirt.virsh import Virsh, complaint
from reberth.services.agent.tasks import InspectionResult
from reberth.services.domains import firmware, passwords
from reberth.services.domains.description import describe, parse

_SHARED_DEVICES = re.compile(
    r"/dev/(drbd|rbd|mapper/(mpath|3[0-9a-f]{16})|disk/by-path/.*-(iscsi|fc)-"
    r"|disk/by-id/dm-(uuid|name)-mpath)"
)


def answer(virsh: Virsh, reader: Reader, question: Inspection) -> InspectionResult:
    readings = reader.all(virsh.listing())
    dumps = {each.summary.name: reader.dump(uuid) for uuid, each in readings.items()}
    running = {name: dump for name, dump in dumps.items() if dump.live}
    domains = {name: passwords.hidden(d.persistent or d.live) for name, d in running.items()}
    local = {name: tuple(ties(dump.live)) for name, dump in running.items()}
    unshared = {
        name: why
        for name, dump in running.items()
        if (why := why_state_is_at_risk(dump.live, question.guest_state))
    }
    host = _Host(virsh)
    lacks = {name: tuple(host.lacks(xml)) for name, xml in question.domains.items()}
    if not question.describe:
        domains, local = {}, {}
    return InspectionResult(domains, _nonempty(local), _nonempty(lacks), unshared)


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


class _Host:
    """Many domains ask libvirt the same things, so each question is put once."""

    def __init__(self, virsh: Virsh) -> None:
        self._virsh = virsh
        self._objection = cache(self._ask)

    def _ask(self, *command: str, stdin: str = "") -> str | None:
        ran = self._virsh.run(list(command), stdin=stdin, timeout=20)
        if not ran.ok:
            self._virsh.listing()  # A lack counts only if libvirt is well.
        return None if ran.ok else complaint(ran)

    def lacks(self, xml: str) -> Iterator[str]:
        try:
            describe.__wrapped__(xml)
        except BadInput as error:
            yield f"a usable definition ({error.message})"
            return
        root = parse(xml)
        yield from self._storage(root)
        yield from self._networks(root)
        yield from self._machine(root)

    def _storage(self, root: Element) -> Iterator[str]:
        for source in root.iterfind("devices/disk//source"):
            path, volume = source.get("file") or source.get("dev"), source.get("volume")
            if source.get("startupPolicy") == "optional":
                continue
            if path and not os.path.exists(path):
                yield f"disk {path}"
            pool = source.get("pool")
            if volume and self._objection("vol-path", f"--pool={pool}", f"--vol={volume}"):
                yield f"volume {volume} of storage pool {pool}"
        for place in ("os/loader", "os/kernel", "os/initrd"):
            if (path := root.findtext(place, "").strip()) and not os.path.exists(path):
                yield f"file {path}"

    def _networks(self, root: Element) -> Iterator[str]:
        for source in root.iterfind("devices/interface/source"):
            link = source.get("bridge") or source.get("dev")
            if network := source.get("network"):
                if network not in self._active_networks:
                    yield f"network {network}"
            elif link and not os.path.exists(f"/sys/class/net/{link}"):
                yield f"{'bridge' if source.get('bridge') else 'interface'} {link}"

    @cached_property
    def _active_networks(self) -> list[str]:
        return self._virsh.ask([["net-list", "--name"]])[0].splitlines()

    def _machine(self, root: Element) -> Iterator[str]:
        kind = root.find("os/type")
        wanted = {"virttype": root.get("type"), **({} if kind is None else kind.attrib)}
        wanted = {key: wanted.get(key) for key in ("virttype", "arch", "machine")}
        flags = [f"--{key}={value}" for key, value in wanted.items() if value]
        if objection := self._objection("domcapabilities", *flags):
            yield f"machine {' '.join(filter(None, wanted.values()))} ({objection})"
            return
        cpu = root.find("cpu")
        if cpu is None or cpu.get("mode", "custom") != "custom" or cpu.get("check") == "none":
            return
        compare = ("hypervisor-cpu-compare", "--error", "--file=/proc/self/fd/0", *flags)
        model = cpu.findtext("model")
        if model and self._objection(*compare, stdin=tostring(cpu, "unicode")):
            yield f"CPU model {model}"
