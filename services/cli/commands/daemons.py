"""The long-running processes. Each imports only what it runs."""

import gc
import socket
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import fields

from reberth.events.redis.server import locate
from reberth.events.support.units import valid_name
from reberth.services.agent.options import AgentOptions
from reberth.services.cli import values
from reberth.services.cli.options import DEFAULT_PREFIX, Prefix, RedisUrl

Trial = Annotated[
    bool, typer.Option("--trial", help="Arm even on a Redis that evicts keys or keeps nothing.")
]
_AGENT = {field.name: field.default for field in fields(AgentOptions)}


def up(
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="For its own Redis.  [default: /var/lib/reberth, or ~/.local/state/reberth]",
        ),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For the API and console.")
    ] = "127.0.0.1:8470",
    api: Annotated[bool, typer.Option(help="Run the API.")] = True,
    trial: Trial = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Run a controller, workers and the API, and restart any that dies.

    Without --redis it also runs a durable Redis on a private socket, which only agents on this
    machine can reach.
    """
    from reberth.events.support import daemons
    from reberth.services.supervisor import up as supervisor

    daemons.configure()
    supervisor.up(supervisor.UpOptions(data, redis, prefix, listen if api else None, trial))


def controller(
    archive: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="For the log's older events.  [default: archive/PREFIX in the data directory]",
        ),
    ] = None,
    trial: Trial = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Watch the pool and decide. One controller leads, and any further one stands by."""
    gc.set_threshold(200_000)  # Its code and its state are large, long-lived and free of cycles.
    from reberth.events.support import daemons
    from reberth.services.controller.runtime import daemon

    daemons.configure()
    daemon.run(daemon.ControllerOptions(locate(redis, prefix), trial, archive))


def worker(
    fence_threads: Annotated[
        int, typer.Option(min=1, max=4096, metavar="N", help="Hosts to fence at once.")
    ] = 64,
    host: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The host that it runs on, which it must not fence."),
    ] = None,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Send orders, call fence agents and deliver alerts. Any number may run."""
    from reberth.events.support import daemons
    from reberth.workers import daemon

    daemons.configure()
    daemon.run(daemon.WorkerOptions(locate(redis, prefix), fence_threads, host))


def agent(
    host: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="This host's name in the pool.  [default: hostname]"),
    ] = None,
    state_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="On a local disk that survives a reboot.")
    ] = _AGENT["state_dir"],
    drivers: Annotated[
        str, typer.Option(metavar="A,B", help="Of libvirt, ocf and process.")
    ] = ",".join(_AGENT["drivers"]),
    boot_id_file: Annotated[
        Path, typer.Option(metavar="PATH", help="Its content changes with each boot.")
    ] = _AGENT["boot_id_file"],
    libvirt_uri: Annotated[
        str, typer.Option(metavar="URI", help="This host's own libvirt.")
    ] = _AGENT["libvirt_uri"],
    heartbeat: Annotated[
        float,
        typer.Option(
            metavar="DURATION", parser=values.duration, help="Until the pool names its own."
        ),
    ] = _AGENT["heartbeat"],
    watchdog: Annotated[
        str | None,
        typer.Option(metavar="DEVICE", help="Feed this watchdog, which can reset the host."),
    ] = None,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Start, stop, move and monitor this host's resources. Stopping it leaves them running.

    The process driver runs whatever command the pool names, so it is off unless listed.
    """
    from reberth.events.support import daemons
    from reberth.services.agent import daemon

    daemons.configure()
    options = AgentOptions(
        server=locate(redis, prefix),
        host=valid_name(socket.gethostname() if host is None else host, "host"),
        state_dir=state_dir,
        drivers=values.names([drivers.lower()]),
        boot_id_file=boot_id_file,
        libvirt_uri=libvirt_uri,
        heartbeat=heartbeat,
        watchdog=watchdog,
    )
    daemon.run(options)
