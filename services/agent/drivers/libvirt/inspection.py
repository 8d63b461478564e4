"""What ties a domain to this host, and what this host lacks to run one."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from defusedxml import ElementTree

from reberth.events.errors import BadInput
from reberth.events.orders import Inspection
from reberth.services.agent.drivers.libvirt.virsh import Virsh, complaint
from reberth.services.agent.tasks import Answer
from reberth.services.poolfile.domains import describe

_SHARED_FILESYSTEMS = re.compile(r"nfs4?|ceph|cifs|smb3|gfs2|ocfs2|lustre|gpfs|beegfs|fuse\..+")
_SHARED_DEVICES = re.compile(
    r"/dev/(drbd|rbd|mapper/(mpath|3[0-9a-f]{16})|disk/by-path/.*-(iscsi|fc)-"
    r"|disk/by-id/dm-(uuid|name)-mpath)"
)


def answer(virsh: Virsh, question: Inspection) -> Answer:
    active = {name: entry for name, entry in virsh.listing().entries.items() if entry.active}
    domains = virsh.definitions(active) if question.describe else {}
    whole = virsh.definitions(active, "--security-info") if question.describe else {}
    mounts = Path("/proc/self/mounts").read_text(errors="replace")
    local = {name: tuple(ties(whole.get(name, xml), mounts)) for name, xml in domains.items()}
    host = _Host(virsh)
    lacks = {name: tuple(host.lacks(xml)) for name, xml in question.domains.items()}
    return Answer(domains, _nonempty(local), _nonempty(lacks))


def _nonempty(lists: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    return {name: items for name, items in lists.items() if items}


def ties(xml: str, mounts: str) -> Iterator[str]:
    root: Element = ElementTree.fromstring(xml)
    for source in root.iterfind("devices/disk//source"):
        if (path := source.get("file")) and not _is_shared(path, mounts):
            yield f"local disk {path}"
        elif (path := source.get("dev")) and not _SHARED_DEVICES.match(path):
            yield f"block device {path}, which may be local"
        elif volume := source.get("volume"):
            yield f"volume {volume} of storage pool {source.get('pool')}, which may be local"
    for source in root.iterfind("devices/filesystem/source[@dir]"):
        if not _is_shared(source.attrib["dir"], mounts):
            yield f"local directory {source.get('dir')}"
    for device in root.iterfind("devices/hostdev"):
        yield f"passthrough {device.get('type', 'host')} device"
    if root.find("devices/interface[@type='hostdev']") is not None:
        yield "passthrough network device"
    if (nvram := root.findtext("os/nvram", "").strip()) and not _is_shared(nvram, mounts):
        yield f"local NVRAM {nvram}"
    if root.find("devices/tpm") is not None:
        yield "local TPM state"
    if root.find("devices/graphics[@passwd]") is not None:
        yield "console password, which is left out of the stored XML"


def _is_shared(path: str, mounts: str) -> bool:
    real, kinds = Path(os.path.realpath(path)), {}
    for line in mounts.splitlines():
        _, point, kind, *_ = line.split()
        kinds[Path(re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point))] = kind
    kind = next((kinds[place] for place in (real, *real.parents) if place in kinds), "")
    return bool(_SHARED_FILESYSTEMS.fullmatch(kind))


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
        root: Element = ElementTree.fromstring(xml)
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
