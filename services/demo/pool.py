"""The demo's pool: its Redis, its daemons, its machines and what runs on them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from reberth.events.client import Client
from reberth.events.redis.server import Server
from reberth.events.spec import (
    FenceLevel,
    HostSpec,
    PoolSpec,
    ResourceSpec,
    RuleSpec,
    Settings,
    Tier,
)
from reberth.services.demo.machines import FENCE_AGENT, Machine
from reberth.services.supervisor import redis_server
from reberth.services.supervisor.children import Supervisor, reberth

GIB = 1024
HOSTS = ("h1", "h2", "h3")
_RESOURCES: dict[str, tuple[str, int, Tier]] = {
    "db-1": ("h1", 16, "restart"),
    "web-1": ("h1", 8, "restart"),
    "db-2": ("h2", 16, "restart"),
    "queue": ("h2", 8, "restart"),
    "web-2": ("h3", 8, "restart"),
    "batch": ("h3", 12, "best-effort"),
}
# Each resource signs in, then lives as long as the demo does, even if that is killed.
_SERVICE = 'echo "$REBERTH_HOST $$" > "$1/$REBERTH_RESOURCE"; while kill -0 "$2"; do sleep 1; done'


@dataclass
class Pool:
    folder: Path
    client: Client
    durable: bool
    machines: dict[str, Machine]
    supervisor: Supervisor
    log: IO[bytes]  # Of the supervised daemons.

    def start(self, daemon: str, *flags: str) -> None:
        self.supervisor.start(daemon, reberth(daemon, *flags), output=self.log)

    def spec(self) -> PoolSpec:
        agent = self.folder / "fence_demo"
        hosts = {
            name: HostSpec(96 * GIB, 16, fence=(FenceLevel((machine.device(agent),)),))
            for name, machine in self.machines.items()
        }
        command = ("sh", "-c", _SERVICE, "service", str(self.folder / "running"), str(os.getpid()))
        resources = {
            name: ResourceSpec(
                "process",
                command=command,
                memory=gib * GIB,
                cpus=gib // 4,
                ha=ha,
                host=host,
                migrate="restart",
            )
            for name, (host, gib, ha) in _RESOURCES.items()
        }
        rule = RuleSpec(
            "apart", ("db-1", "db-2"), strict=False, comment="Replicas avoid each other."
        )
        # A busy laptop can stall an agent. A host whose device reads off is not waited for.
        settings = Settings(tolerate=1, host_timeout=60.0)
        return PoolSpec(settings, hosts, resources, {"db-apart": rule})

    def process_of(self, resource: str) -> tuple[str, int] | None:
        """Its host and process id, in the resource's own words."""
        signed = self.folder / "running" / resource
        words = signed.read_text().split() if signed.exists() else []
        return (words[0], int(words[1])) if words else None

    def last_words(self) -> list[str]:
        """The last line of each daemon's log, for when the demo fails."""
        logs = {path.stem: path.read_text(errors="replace") for path in self.folder.glob("*.log")}
        return [f"{name}: {text.splitlines()[-1]}" for name, text in sorted(logs.items()) if text]


@contextmanager
def running() -> Iterator[Pool]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reberth-demo-")))
        (folder / "running").mkdir()
        (folder / "fence_demo").write_text(FENCE_AGENT)
        (folder / "fence_demo").chmod(0o700)
        durable = redis_server.find() is not None
        if durable:
            url = stack.enter_context(redis_server.private(folder))
        else:
            from reberth.services.demo.memory import in_memory

            url = stack.enter_context(in_memory(folder))
        server = Server(url)
        stack.enter_context(_only(server))
        machines = {name: Machine(name, folder / name) for name in HOSTS}
        for machine in machines.values():
            stack.callback(machine.power_off)
        log = stack.enter_context((folder / "daemons.log").open("ab"))
        supervisor = stack.enter_context(Supervisor())
        pool = Pool(folder, stack.enter_context(Client(server)), durable, machines, supervisor, log)
        pool.start("controller", *([] if durable else ["--trial"]))
        pool.start("worker")
        for machine in machines.values():
            machine.power_on()
        yield pool


@contextmanager
def _only(server: Server) -> Iterator[None]:
    """No setting of a real pool on this machine, such as its watchdog, may reach our daemons."""
    before = dict(os.environ)
    for name in before:
        if name.startswith(("REBERTH_", "NOTIFY_")):
            del os.environ[name]
    os.environ.update(server.environment, REBERTH_CONFIG=os.devnull)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
