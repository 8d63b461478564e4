"""Commands about the pool as a whole."""

from pathlib import Path
from typing import Annotated

import typer

from reberth.events import commands
from reberth.events.errors import BadInput
from reberth.events.spec import PoolSpec
from reberth.services.cli import server, values
from reberth.services.cli.display import output
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl
from reberth.services.cli.pool_command import pool_command, surroundings


@pool_command(guarded=True)
def apply(
    ctx: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    prune: Annotated[
        bool, typer.Option("--prune", help="Also remove whatever the file does not name.")
    ] = False,
) -> commands.Apply:
    """Add and change hosts, resources, rules and leases to match a pool file.

    A setting that the file leaves out keeps its live value.

    A wrong file changes nothing. --dry-run shows the difference and the moves it would cause.
    """
    from reberth.services.poolfile.load import load_change

    base, now = surroundings(ctx)
    pool, reset = load_change(base / file, now)
    return commands.Apply(pool=pool, prune=prune, reset=reset)


def export(json: Json = False, redis: RedisUrl = None, prefix: Prefix = DEFAULT_PREFIX) -> None:
    """Print the live pool as a pool file, with every setting and each resource's state and host."""
    from reberth.services.projector.views import exported

    with server.connect(redis, prefix) as client:
        print_pool(exported(server.live_state(client)), json, every_setting=True)


def print_pool(spec: PoolSpec, json: bool, every_setting: bool = False) -> None:
    from reberth.services.poolfile import write

    if json:
        output.document(write.document(spec, every_setting))
    else:
        output.text(write.toml(spec, every_setting))


@pool_command(guarded=True)
def remove(
    resources: Annotated[list[str] | None, typer.Argument(metavar="[RESOURCE]...")] = None,
    host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A host that holds nothing.")
    ] = None,
) -> commands.Remove:
    """Stop managing resources or hosts. What is running goes on running, unprotected."""
    if not resources and not host:
        raise BadInput("usage", "name a resource to remove, or give --host NAME")
    return commands.Remove(resources=values.names(resources), hosts=values.names(host))


@pool_command(guarded=True)
def arm(
    disable_autostart: Annotated[
        bool,
        typer.Option("--disable-autostart", help="Turn off libvirt's autostart where it is on."),
    ] = False,
) -> commands.Arm:
    """Let the pool fence hosts and start, stop and move resources.

    Refused while a managed domain has autostart or a managed-save image: with either, a host
    that comes back could start a second copy.
    """
    return commands.Arm(disable_autostart=disable_autostart)


@pool_command()
def disarm() -> commands.Disarm:
    """Touch nothing from now on, and only log what would be done. Resources keep running."""
    return commands.Disarm()
