"""Follows a file or a block device down to the network, through /proc and /sys alone."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from reberth.services.agent.isolation import mounts
from reberth.services.agent.isolation.endpoints import (
    ANYWHERE,
    CEPH,
    CannotCut,
    Endpoint,
    endpoint,
    plain_address,
)
from reberth.services.agent.isolation.mounts import Mount

Place = Mount | str  # Where a disk is: on a filesystem, or a block device by its MAJOR:MINOR.

_NFS_PORT, _RPCBIND_PORT = 2049, 111
_ON_A_SHARED_DISK = ("gfs2", "ocfs2")
_STACKED = re.compile(r"dm-\d+|md\w+|bcache\d+")
_NEVER_SHARED = re.compile(r"/(ata\d+|usb\d+|mmc_host|z?ram\d+)(/|$)")
_REMOTE = re.compile(r"/(rport-[^/]+|drbd\d+|nbd\d+|etherd![^/]+|ublkb\d+|rnbd\d+)(/|$)")


class Routes:
    """Each `of_` gives the endpoints that writes go to, or raises `CannotCut`."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._proc, self._sys = root / "proc", root / "sys"
        self.mounts = mounts.parse(os.fsdecode((self._proc / "self/mountinfo").read_bytes()))

    def place_of(self, path: str) -> Place:
        real, mount = mounts.locate(path, self.mounts)
        return (mount.is_local and block_device(real)) or mount

    def of_path(self, path: str) -> set[Endpoint]:
        return self.of_place(self.place_of(path))

    def of_place(self, place: Place) -> set[Endpoint]:
        return self._of_mount(place) if isinstance(place, Mount) else self._of_device(place)

    def nfs_figure(self, mount: Mount, name: str) -> str:
        """One of what the kernel tells of a mount, such as `pnfs` or `lease_expired`."""
        for entry in _read(self._proc / "self/mountstats").split("\ndevice "):
            heading = mounts.unescape(entry.partition("\n")[0])
            figure = re.search(rf"\b{name}=([^,\n]*)", entry)
            if figure and f" mounted on {mount.point} with " in heading:
                return figure[1]
        return ""

    def pnfs_layout(self, mount: Mount) -> str:
        return self.nfs_figure(mount, "pnfs").removeprefix("not configured")

    def _of_mount(self, mount: Mount) -> set[Endpoint]:
        if mount.is_nfs:
            return self._of_nfs(mount)
        if mount.kind == "ceph":
            return self._of_ceph()
        if mount.kind in _ON_A_SHARED_DISK:
            return self._of_device(mount.device)
        if not mount.is_local:
            raise CannotCut(f"{mount.point} is a {mount.kind} filesystem")
        if not mount.device.startswith("0:"):
            return self._of_device(mount.device, may_be_shared=False)
        if mount.source.startswith("/dev/") and (device := block_device(Path(mount.source))):
            return self._of_device(device, may_be_shared=False)  # As btrfs shows it.
        return set()

    def _of_device(self, number: str, may_be_shared: bool = True) -> set[Endpoint]:
        """Without `may_be_shared`, a disk that does not look remote is taken for this host's."""
        return self._of_disk(self._sys / "dev/block" / number, may_be_shared)

    def _of_disk(self, link: Path, may_be_shared: bool) -> set[Endpoint]:
        disk = link.resolve(strict=True)
        if (disk / "partition").exists():
            disk = disk.parent
        place = f"/{disk.relative_to(self._sys.resolve())}"
        if _STACKED.fullmatch(disk.name):
            below = (disk / "slaves").iterdir()
            return {found for each in below for found in self._of_disk(each, may_be_shared)}
        if (disk / "loop").exists():
            return self.of_path(_read(disk / "loop/backing_file"))
        if re.fullmatch(r"rbd\d+", disk.name):
            return self._of_ceph()
        if session := re.search(r"/(host\d+)/session(\d+)/", place):
            return self._of_iscsi(disk.name, session[1], session[2])
        if disk.name.startswith("nvme"):
            return _of_nvme(disk)
        if "/rport-" in place:
            raise CannotCut(f"{disk.name} is on Fibre Channel")
        if _REMOTE.search(place) or (may_be_shared and not _NEVER_SHARED.search(place)):
            raise CannotCut(f"other hosts may share {disk.name}, by a path that is not known")
        return set()

    def _of_iscsi(self, name: str, host: str, session: str) -> set[Endpoint]:
        if (driver := _read(self._sys / "class/scsi_host" / host / "proc_name")) != "iscsi_tcp":
            raise CannotCut(f"{name} is on iSCSI through {driver}, which bypasses the firewall")
        found = set()
        for connection in self._sys.glob(f"class/iscsi_connection/connection{session}:*"):
            address, port = connection / "persistent_address", connection / "persistent_port"
            found.add(endpoint(_read(address), _read(port)))
            with suppress(OSError, ValueError):  # Where it was sent on to, while it is connected.
                found.add(endpoint(_read(connection / "address"), _read(connection / "port")))
        if not found:
            raise CannotCut(f"the iSCSI portal of {name} is not known")
        return found

    def _of_nfs(self, mount: Mount) -> set[Endpoint]:
        if mount.options.get("proto", "").startswith("rdma"):
            raise CannotCut(f"{mount.point} is NFS over RDMA, which bypasses the firewall")
        server = plain_address(mount.options.get("addr", ""))
        ports = {int(mount.options.get("port", 0)) or _NFS_PORT}
        if not mount.options.get("vers", "").startswith("4"):  # It asks rpcbind for the port.
            ports |= {_RPCBIND_PORT, *self._rpc_ports(server)}
        layout = self.pnfs_layout(mount)
        if layout and "FILES" not in layout:
            raise CannotCut(f"{mount.point} writes straight to disks, by {layout}")
        if layout or int(mount.options.get("max_connect", 1)) > 1:  # It has other servers too.
            return {endpoint(ANYWHERE, port) for port in (_NFS_PORT, *ports)}
        return {endpoint(server, port) for port in ports}

    def _rpc_ports(self, server: str) -> set[int]:
        ports = set()
        for transport in self._sys.glob("kernel/sunrpc/xprt-switches/*/xprt-*"):
            with suppress(OSError):
                if plain_address(_read(transport / "dstaddr")) == server:
                    ports |= set(re.findall(r"dst_port=(\d+)", _read(transport / "xprt_info")))
        return set(map(int, ports)) - {0}

    def _of_ceph(self) -> set[Endpoint]:
        """The kernel's client. Its map shows any OSD that was told to bind another port."""
        maps = "\n".join(map(_read, self._sys.glob("kernel/debug/ceph/*/osdmap")))
        ports = set(map(int, re.findall(r"^osd\d+\s+\S+:(\d+)\s", maps, re.M))) - {0}
        others = (port for port in ports if not any(each.covers("", port) for each in CEPH))
        return {*CEPH, *(endpoint(ANYWHERE, port) for port in others)}


def block_device(path: Path) -> str | None:
    """Its MAJOR:MINOR, if it is one."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if stat.S_ISBLK((status := path.stat()).st_mode):
            return f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}"
    return None


def _of_nvme(disk: Path) -> set[Endpoint]:
    """Its parent is one controller, or a subsystem with a controller for each path."""
    found = set()
    for file in [*disk.glob("device/transport"), *disk.glob("device/nvme*/transport")]:
        if (transport := _read(file)) == "tcp":
            fields = dict(re.findall(r"(\w+)=([^,]*)", _read(file.with_name("address"))))
            found.add(endpoint(fields["traddr"], fields["trsvcid"]))
        elif transport != "pcie":
            raise CannotCut(f"{disk.name} is on NVMe over {transport}")
    return found


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()).strip()
