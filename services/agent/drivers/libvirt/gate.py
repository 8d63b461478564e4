"""Installs the start gate, a libvirt hook that reads what the agent's store writes."""

import fcntl
import os
import shlex
import signal
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from reberth.events.support.files import replace_file
from reberth.services.agent.drivers.libvirt.processes import STARTING
from reberth.services.agent.options import AgentOptions

HOOK = Path("/etc/libvirt/hooks/qemu.d/reberth")
OPEN = Path("/run/reberth-gate-open")
_DAEMONS = ("libvirtd", "virtqemud")


class Gate:
    def __init__(self, options: AgentOptions) -> None:
        places = {
            "@STATE@": options.state_dir.absolute(),
            "@BOOT_ID@": options.boot_id_file.absolute(),
            "@OPEN@": OPEN,
            "@STARTING@": STARTING,
            "@ARRIVING@": "/run/reberth-arriving-",
        }
        script = files(__package__).joinpath("gate.sh").read_text()
        for mark, place in places.items():
            script = script.replace(mark, shlex.quote(str(place)))
        self._script = script.encode()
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


def _handles_hangup(pid: int) -> bool:
    """A daemon that is still starting would die of it, and has yet to look for hooks anyway."""
    caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return bool(int(caught, 16) & 1 << (signal.SIGHUP - 1))
