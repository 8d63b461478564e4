"""How an agent is started. Light enough for the command line to import."""

from pathlib import Path

from msgspec import Struct

from reberth.events.redis.server import Server


class AgentOptions(Struct, frozen=True, kw_only=True):
    server: Server
    host: str
    state_dir: Path = Path("/var/lib/reberth/agent")
    drivers: tuple[str, ...] = ("libvirt", "ocf")
    boot_id_file: Path = Path("/proc/sys/kernel/random/boot_id")
    libvirt_uri: str = "qemu:///system"
    heartbeat: float = 1.0  # Until the pool names its own.
    watchdog: str | None = None

    @property
    def uses_system_libvirt(self) -> bool:
        return self.libvirt_uri in ("qemu:///system", "qemu+unix:///system")
