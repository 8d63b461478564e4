"""Commands about resources."""

from typing import Annotated

import typer

from reberth.events import commands
from reberth.events.errors import BadInput
from reberth.events.spec import Op, Tier
from reberth.services.cli.options import AllowRestart
from reberth.services.cli.pool_command import pool_command

Resource = Annotated[str, typer.Argument(metavar="RESOURCE")]


@pool_command(guarded=True)
def protect(
    domains: Annotated[list[str] | None, typer.Argument(metavar="[DOMAIN]...")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every unprotected domain.")] = False,
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Only on this host.")] = None,
    ha: Annotated[Tier, typer.Option(case_sensitive=False, help="Its tier.")] = "restart",
    tenant: Annotated[str | None, typer.Option(metavar="PATH", help="Whose it is.")] = None,
) -> commands.Protect:
    """Take libvirt domains into the pool, with no restart and no file.

    It is refused unless another host has the domain's disks, networks, devices and CPU. A domain
    that is shut off stays so. `status` lists the unprotected domains.
    """
    if bool(domains) == everything:
        raise BadInput("usage", "name the domains to protect, or give --all")
    names = tuple(dict.fromkeys(domains or ()))
    return commands.Protect(domains=names, all=everything, host=host, ha=ha, tenant=tenant)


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
