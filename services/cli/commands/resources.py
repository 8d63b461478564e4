"""Commands about one resource."""

from typing import Annotated

import typer

from reberth.events import commands
from reberth.events.spec import Op
from reberth.services.cli.options import AllowRestart
from reberth.services.cli.pool_command import pool_command

Resource = Annotated[str, typer.Argument(metavar="RESOURCE")]


@pool_command(guarded=True)
def start(
    resource: Resource,
    as_is: Annotated[
        bool,
        typer.Option(
            "--as-is",
            help="Even if it is blocked for an old image or for missing NVRAM or TPM state.",
        ),
    ] = False,
) -> commands.Start:
    """Start a resource and keep it running."""
    return commands.Start(resource=resource, as_is=as_is)


@pool_command()
def stop(resource: Resource) -> commands.Stop:
    """Stop a resource. It stays stopped until `start`, whatever happens to its host."""
    return commands.Stop(resource=resource)


@pool_command()
def restart(resource: Resource) -> commands.Restart:
    """Stop a resource and start it again, on the same host unless another is now preferred."""
    return commands.Restart(resource=resource)


@pool_command(guarded=True)
def migrate(
    resource: Resource,
    host: Annotated[str | None, typer.Argument(metavar="[HOST]")] = None,
    allow_restart: AllowRestart = False,
) -> commands.Migrate:
    """Live-migrate a resource to HOST, or to the best other host.

    Its `together` group goes along. A move that would break a strict rule is refused.
    """
    return commands.Migrate(resource=resource, host=host, allow_restart=allow_restart)


@pool_command()
def cleanup(
    resource: Annotated[str | None, typer.Argument(metavar="[RESOURCE]")] = None,
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Only on this host.")] = None,
    op: Annotated[Op | None, typer.Option(case_sensitive=False, help="Only this op.")] = None,
) -> commands.Cleanup:
    """Forget failures, lift the bans and blocks that they caused, and probe again."""
    return commands.Cleanup(resource=resource, host=host, op=op)
