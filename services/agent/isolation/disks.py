"""The endpoints that one guest's writes go to."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from reberth.services.agent.isolation import mounts, sockets
from reberth.services.agent.isolation.endpoints import CEPH, CannotCut, Endpoint, endpoint
from reberth.services.agent.isolation.mounts import Mount
from reberth.services.agent.isolation.qemu import OpenFile, Qemu
from reberth.services.agent.isolation.routes import Routes, block_device
from reberth.services.domains.description import parse
from reberth.services.domains.disks import writable

_STATUS = Path("/run/libvirt/qemu")
_USUAL_PORTS = {"nbd": 10809, "iscsi": 3260, "nfs": 2049, "rbd": 6789, "gluster": 24007}
_ANY_PORT = ("rbd", "gluster", "nfs")  # The server that is named tells QEMU of others.


def live_domain(name: str) -> Element | None:
    """From the file in which libvirt keeps a running domain, with the disks that it has now."""
    try:
        return parse((_STATUS / f"{name}.xml").read_text(errors="replace")).find("domain")
    except FileNotFoundError:
        return None


def of_process(qemu: Qemu, routes: Routes) -> set[Endpoint]:
    """It must be frozen, so that it opens nothing more."""
    if (domain := live_domain(qemu.name)) is None:
        raise CannotCut(f"libvirt has no record of its disks in {_STATUS}")
    found = _beside_its_files(domain, qemu.socket_inodes(), routes)
    for _, place in written(qemu, routes):
        found |= routes.of_mount(place) if isinstance(place, Mount) else routes.of_device(place)
    return found


def of_definition(domain: Element, routes: Routes) -> set[Endpoint]:
    """For a guest whose QEMU has ended. The kernel may still hold what it wrote."""
    found = _beside_its_files(domain, set(), routes)
    for source in _sources(domain):
        if path := source.get("file") or source.get("dev"):
            found |= routes.of_path(path)
    return found


def written(qemu: Qemu, routes: Routes) -> Iterator[tuple[OpenFile, Mount | str]]:
    """Each file that it may write to, with its mount or with the block device that it is."""
    known = routes.mounts | mounts.of_process(qemu.pid)  # libvirt gives it a namespace.
    for file in qemu.written_files():
        if (mount := known.get(file.mount)) is None:
            raise CannotCut(f"{file.name} is on a filesystem that has been unmounted")
        yield file, (mount.is_local and block_device(file.link)) or mount


def _beside_its_files(domain: Element, inodes: set[int], routes: Routes) -> set[Endpoint]:
    if domain.find("devices/hostdev[@type='scsi']") is not None:
        raise CannotCut("it has a SCSI device of the host's")
    for disk in writable(domain):
        if disk.get("type") in ("vhostuser", "vhostvdpa", "nvme"):
            raise CannotCut(f"it has a {disk.get('type')} disk, which QEMU does not write itself")
    found = set()
    for source in domain.iterfind("devices/filesystem/source[@dir]"):
        found |= routes.of_path(source.attrib["dir"])
    for source in _sources(domain):
        if source.get("protocol"):
            found |= _of_network_disk(source, inodes)
    return found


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
