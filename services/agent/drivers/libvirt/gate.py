"""Installs the start gate, a libvirt hook that reads what the agent's store writes."""

import fcntl
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from reberth.events.support.files import replace_file
from reberth.services.agent.drivers.libvirt import images
from reberth.services.agent.drivers.libvirt.processes import STARTING
from reberth.services.agent.options import AgentOptions
from reberth.services.domains import disks
from reberth.services.domains.description import parse
from reberth.services.domains.identity import uuid_in

HOOK = Path("/etc/libvirt/hooks/qemu.d/reberth")
OPEN = Path("/run/reberth-gate-open")
_DAEMONS = ("libvirtd", "virtqemud")
_AS_LIBVIRT_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "'": "&apos;", '"': "&quot;"}
)


def script(options: AgentOptions) -> bytes:
    places = {
        "@STATE@": options.state_dir.absolute(),
        "@BOOT_ID@": options.boot_id_file.absolute(),
        "@OPEN@": OPEN,
        "@STARTING@": STARTING,
        "@ARRIVING@": "/run/reberth-arriving-",
    }
    text = files(__package__).joinpath("gate.sh").read_text()
    for mark, place in places.items():
        text = text.replace(mark, shlex.quote(str(place)))
    return text.replace("@CHECK_IMAGES@", _image_check()).encode()


class Gate:
    def __init__(self, options: AgentOptions) -> None:
        self._script = script(options)
        self._checked = options.state_dir / "checked"
        shutil.rmtree(self._checked, ignore_errors=True)
        self._lock = (options.state_dir / "gate.lock").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)  # Tells the gate that an agent runs.
        self._not_installed = ""
        if not options.uses_system_libvirt:
            self._not_installed = f"{options.libvirt_uri} is not this host's system libvirt"
            return
        try:
            self._install()
        except OSError as error:
            self._not_installed = f"the agent could not install {HOOK}: {error.strerror}"

    def close(self) -> None:
        self._lock.close()

    @contextmanager
    def admitting(self, xml: str) -> Iterator[None]:
        """Meanwhile the hook does not look at these disks, so no failover depends on its check."""
        paths = filter(None, map(disks.file_of, disks.writable(parse(xml))))
        sources = "".join(f" file='{path.translate(_AS_LIBVIRT_ESCAPES)}'\n" for path in paths)
        note = self._checked / uuid_in(xml)
        self._checked.mkdir(exist_ok=True)
        note.write_bytes(sources.encode())
        try:
            yield
        finally:
            note.unlink(missing_ok=True)

    def why_missing(self) -> str:
        if OPEN.exists():
            return f"{OPEN} holds it open"
        if self._is_installed():
            return self._not_installed
        return self._not_installed or f"{HOOK} was removed or changed; restart the agent"

    def _is_installed(self) -> bool:
        try:
            return HOOK.read_bytes() == self._script and os.access(HOOK, os.X_OK)
        except OSError:
            return False

    def _install(self) -> None:
        if not self._is_installed():
            HOOK.parent.mkdir(parents=True, exist_ok=True)
            replace_file(HOOK, self._script, mode=0o755, draft=HOOK.parent.with_name("reberth.new"))
        # libvirt looks for hooks only as it starts or reloads. A reload disturbs no guest.
        for daemon in _DAEMONS:
            with suppress(FileNotFoundError, ProcessLookupError, ValueError):
                pid = int(Path(f"/run/{daemon}.pid").read_text())
                if Path(f"/proc/{pid}/comm").read_text().strip() == daemon and _handles_hangup(pid):
                    os.kill(pid, signal.SIGHUP)


def _image_check() -> str:
    """The command that runs `images` as this agent would, in libvirt's bare environment."""
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    path = os.pathsep.join(map(os.path.abspath, folders))
    python = [sys.executable, "-P", "-X", "utf8", "-m", images.__name__]
    return shlex.join(["env", f"PYTHONPATH={path}", *python])


def _handles_hangup(pid: int) -> bool:
    """A daemon that is still starting would die of it, and has yet to look for hooks anyway."""
    caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return bool(int(caught, 16) & 1 << (signal.SIGHUP - 1))
