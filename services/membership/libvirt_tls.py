"""The pool's authority for a libvirt that has no TLS of its own.

Its files are links into the data directory. So what is ours is plain to see, and nothing else is
ever replaced.
"""

import re
from contextlib import suppress
from pathlib import Path

from reberth.events.errors import ReberthError
from reberth.events.support import programs
from reberth.services.membership.files import Layout

_OWN_SETTINGS = re.compile(rb"^\s*(ca|cert|key|crl)_file\s*=", re.M)
_DAEMONS = ("libvirtd", "virtproxyd")
_ETC = Path("/etc")


def links(files: Layout, etc: Path = _ETC) -> dict[Path, Path]:
    pki = etc / "pki"
    return {
        pki / "CA/cacert.pem": files.authority,
        pki / "CA/cacrl.pem": files.revocations,
        pki / "libvirt/servercert.pem": files.certificate,
        pki / "libvirt/clientcert.pem": files.certificate,
        pki / "libvirt/private/serverkey.pem": files.key,
        pki / "libvirt/private/clientkey.pem": files.key,
    }


def why_not(files: Layout, etc: Path = _ETC) -> str | None:
    """Why this host's libvirt is to be left as it is."""
    configs = [path for name in _DAEMONS if (path := etc / f"libvirt/{name}.conf").exists()]
    if not configs:
        return "libvirt is not installed"
    for link, target in links(files, etc).items():
        if (link.is_symlink() or link.exists()) and not _is_ours(link, target):
            return f"it has {link} already"
    for config in configs:
        if _OWN_SETTINGS.search(config.read_bytes()):
            return f"{config} names certificates of its own"
    return None


def install(files: Layout, etc: Path = _ETC) -> None:
    for link, target in links(files, etc).items():
        for folder in reversed(link.parents):
            if not folder.exists():  # The workers' account must get through, whatever our umask.
                folder.mkdir()
                folder.chmod(0o755)
        with suppress(FileExistsError):
            link.symlink_to(target)


def remove(files: Layout, etc: Path = _ETC) -> None:
    for link, target in links(files, etc).items():
        if _is_ours(link, target):
            link.unlink()


def daemon_in_use() -> str:
    """The one that takes connections from other hosts."""
    return "virtproxyd" if Path("/run/libvirt/virtqemud-sock").exists() else "libvirtd"


def _is_ours(link: Path, target: Path) -> bool:
    return link.is_symlink() and link.readlink() == target


class Reloader:
    """libvirt reads a renewed certificate, or a longer list of revoked ones, only when told to."""

    def __init__(self, files: Layout) -> None:
        self._files = files
        self._loaded: tuple[bytes, bytes] | None = None

    def tend(self) -> None:
        files = self._files
        if not all(_is_ours(link, target) for link, target in links(files).items()):
            return
        current = files.certificate.read_bytes(), files.revocations.read_bytes()
        if current == self._loaded:
            return
        daemon = daemon_in_use()
        argv = ["virt-admin", f"--connect={daemon}:///system", "server-update-tls", daemon]
        if not (ran := programs.run(argv, timeout=60)).ok:
            raise ReberthError("libvirt-tls", f"libvirt did not load it: {ran.complaint}")
        self._loaded = current
