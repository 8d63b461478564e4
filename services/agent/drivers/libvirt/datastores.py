"""Which of this host's shared filesystems hold its guests' disks."""

from collections.abc import Callable, Iterator, Mapping

from reberth.services.agent.drivers.libvirt.mounts import shared_mount, shared_mounts
from reberth.services.agent.drivers.libvirt.virsh import Virsh
from reberth.services.domains import disks
from reberth.services.domains.description import parse


def find(
    domains: Mapping[str, str], volume_path: Callable[[str, str], str], mounts: str | None = None
) -> dict[str, tuple[str, ...]]:
    """Each shared mount point, with the domains that write to it, if any."""
    found: dict[str, dict[str, None]] = {str(point): {} for point in shared_mounts(mounts)}
    for domain, xml in domains.items():
        for path in _paths(xml, volume_path):
            if point := shared_mount(path, mounts):
                found.setdefault(str(point), {})[domain] = None
    return {point: tuple(users) for point, users in found.items()}


def volume_path(virsh: Virsh, pool: str, volume: str) -> str:
    """Empty if libvirt does not know it."""
    return virsh.run(["vol-path", f"--pool={pool}", f"--vol={volume}"]).out.strip()


def _paths(xml: str, volume_path: Callable[[str, str], str]) -> Iterator[str]:
    for disk in disks.writable(parse(xml)):
        for source in disk.iterfind("source"):
            volume = source.get("volume")
            path = volume_path(source.get("pool", ""), volume) if volume else source.get("file", "")
            if path.startswith("/"):
                yield path
