"""Where a guest keeps its UEFI variables and its TPM state, and where their copy goes."""

from pathlib import Path
from typing import Literal
from uuid import UUID
from xml.etree.ElementTree import Element

from reberth.services.domains import disks

Part = Literal["NVRAM", "TPM state"]

_LIBVIRT = Path("/var/lib/libvirt")


def parts(root: Element) -> dict[Part, Path]:
    """The NVRAM is a file, and the TPM state a directory."""
    found: dict[Part, Path] = {}
    if nvram := _nvram(root):
        found["NVRAM"] = nvram
    if root.find("devices/tpm/backend[@type='emulator']") is not None:
        source = root.find("devices/tpm/backend/source[@path]")
        usual = _LIBVIRT / "swtpm" / str(UUID(root.findtext("uuid", "0" * 32).strip()))
        found["TPM state"] = usual if source is None else Path(source.attrib["path"])
    return found


def copy_folder(root: Element, guest_state: str | None) -> Path | None:
    """By default beside its first file disk, which a failover needs to be shared anyway."""
    if guest_state:
        return Path(guest_state)
    disk = next(filter(None, map(disks.file_of, disks.writable(root))), None)
    return Path(disk).parent / ".reberth" if disk else None


def _nvram(root: Element) -> Path | None:
    nvram, loader = root.find("os/nvram"), root.find("os/loader")
    if nvram is not None and nvram.get("type") in ("network", "block"):
        return None  # It is a disk, and shared like one.
    if nvram is not None and (path := (nvram.text or "").strip() or disks.file_of(nvram)):
        return Path(path)
    settings = {} if loader is None else loader.attrib
    uefi = root.find("os[@firmware='efi']") is not None or settings.get("type") == "pflash"
    if not uefi or settings.get("stateless") == "yes":
        return None
    # With `virt-install --boot uefi`, older libvirt names the file only while the guest runs.
    return _LIBVIRT / "qemu/nvram" / f"{root.findtext('name', '').strip()}_VARS.fd"
