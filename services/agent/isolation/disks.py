"""Where one guest's writes go."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element

from msgspec import Struct

from reberth.events.spec import ResourceSpec
from reberth.services.agent.isolation import mounts, sockets
from reberth.services.agent.isolation.endpoints import CEPH, CannotCut, Endpoint, endpoint
from reberth.services.agent.isolation.mounts import Mount
from reberth.services.agent.isolation.qemu import OpenFile, Qemu
from reberth.services.agent.isolation.routes import Place, Routes, block_device
from reberth.services.domains.description import parse
from reberth.services.domains.disks import writable

_STATUS = Path("/run/libvirt/qemu")
_USUAL_PORTS = {"nbd": 10809, "iscsi": 3260, "nfs": 2049, "rbd": 6789, "gluster": 24007}
_LOOKS = 3
_ANY_PORT = ("rbd", "gluster", "nfs")  # The server that is named tells QEMU of others.


class Disks(Struct, frozen=True):
    places: list[Place]  # Those that the kernel writes to for it.
    direct: set[Endpoint]  # Those that QEMU speaks to itself.

    def endpoints(self, routes: Routes) -> set[Endpoint]:
        return self.direct.union(*map(routes.of_place, self.places))


def live_domain(name: str) -> Element | None:
    """From the file in which libvirt keeps a running domain, with the disks that it has now."""
    try:
        return parse((_STATUS / f"{name}.xml").read_text(errors="replace")).find("domain")
    except FileNotFoundError:
        return None


def of_process(qemu: Qemu, routes: Routes) -> Disks:
    """It must be frozen, so that it opens nothing more."""
    if (domain := live_domain(qemu.name)) is None:
        raise CannotCut(f"libvirt has no record of its disks in {_STATUS}")
    disks = _beside_its_files(domain, qemu.socket_inodes(), routes)
    for file, mount in _open_files(qemu, routes):
        if not file.written:
            continue
        if mount is None:
            raise CannotCut(f"{file.name} is on a filesystem that has been unmounted")
        disks.places.append((mount.is_local and block_device(file.link)) or mount)
    return disks


def locked_on_nfs(qemu: Qemu, routes: Routes) -> list[tuple[OpenFile, Mount]]:
    for _ in range(_LOOKS):
        with suppress(OSError):  # It has just closed a file, or is ending.
            files = _open_files(qemu, routes) if qemu.exists else []
            return [(f, mount) for f, mount in files if f.locked and mount and mount.locks_on_nfs]
    return []


def of_ended(name: str, spec: ResourceSpec, routes: Routes) -> Disks:
    """For a guest whose QEMU has ended. The kernel may still hold what it wrote."""
    if (domain := live_domain(spec.domain or name)) is None:
        domain = parse(spec.xml or "<domain/>")
    disks = _beside_its_files(domain, set(), routes)
    paths = (source.get("file") or source.get("dev") for source in _sources(domain))
    disks.places.extend(routes.place_of(path) for path in paths if path)
    return disks


def _open_files(qemu: Qemu, routes: Routes) -> list[tuple[OpenFile, Mount | None]]:
    """Each with its mount as the agent sees it, since libvirt gives QEMU a namespace."""
    own = {mount.device: mount for mount in routes.mounts.values()}
    known = mounts.of_process(qemu.pid) | routes.mounts
    seen = {number: own.get(mount.device, mount) for number, mount in known.items()}
    return [(file, seen.get(file.mount)) for file in qemu.open_files()]


def _beside_its_files(domain: Element, inodes: set[int], routes: Routes) -> Disks:
    if domain.find("devices/hostdev[@type='scsi']") is not None:
        raise CannotCut("it has a SCSI device of the host's")
    for disk in writable(domain):
        if disk.get("type") in ("vhostuser", "vhostvdpa", "nvme"):
            raise CannotCut(f"it has a {disk.get('type')} disk, which QEMU does not write itself")
    folders = domain.iterfind("devices/filesystem/source[@dir]")
    remote = (source for source in _sources(domain) if source.get("protocol"))
    return Disks(
        [routes.place_of(folder.attrib["dir"]) for folder in folders],
        {found for source in remote for found in _of_network_disk(source, inodes)},
    )


def _of_network_disk(source: Element, inodes: set[int]) -> set[Endpoint]:
    """A frozen QEMU makes no new connection, so its own and the closed ones are all there are."""
    protocol, hosts = source.attrib["protocol"], source.findall("host")
    if protocol not in _USUAL_PORTS or any(host.get("transport", "tcp") != "tcp" for host in hosts):
        raise CannotCut(f"its {protocol} disk {source.get('name', '')} is not reached by plain TCP")
    ports = {int(host.get("port") or _USUAL_PORTS[protocol]) for host in hosts}
    found = set()
    for each in sockets.outgoing():
        named = each.port in ports
        if each.inode in inodes:
            used = named or protocol in _ANY_PORT
        else:
            ceph = protocol == "rbd" and any(place.covers("", each.port) for place in CEPH)
            used = not each.inode and each.unsent > 0 and (named or ceph)
        if used:
            found.add(endpoint(each.address, each.port))
    return found


def _sources(domain: Element) -> Iterator[Element]:
    """With those of backing images and mirrors, which a block job writes to."""
    return (source for disk in writable(domain) for source in disk.iter("source"))
