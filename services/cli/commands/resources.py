"""Commands about resources."""

from typing import Annotated, Any

import typer

from reberth.events import commands
from reberth.events.errors import BadInput
from reberth.events.spec import Op, Tier
from reberth.services.cli import values
from reberth.services.cli.options import AllowRestart
from reberth.services.cli.pool_command import pool_command

Resource = Annotated[str, typer.Argument(metavar="RESOURCE")]
Resources = Annotated[list[str] | None, typer.Argument(metavar="[RESOURCE]...")]
Tenant = Annotated[
    str | None, typer.Option("--tenant", metavar="PATH", help="All of this tenant's resources.")
]
Everything = Annotated[bool, typer.Option("--all", help="Every resource that is not ignored.")]


def _chosen(resources: list[str] | None, tenant: str | None, everything: bool) -> dict[str, Any]:
    names = values.names(resources)
    if bool(names) + bool(tenant) + everything != 1:
        raise BadInput("usage", "give one of RESOURCE..., --tenant and --all")
    if len(names) == 1:
        return {"resource": names[0]}
    return {"resources": names, "tenant": tenant, "all": everything}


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
    resources: Resources = None,
    tenant: Tenant = None,
    everything: Everything = False,
    as_is: Annotated[
        bool,
        typer.Option(
            "--as-is",
            help="Even if it is blocked for an old image or for missing NVRAM or TPM state.",
        ),
    ] = False,
) -> commands.Start:
    """Start resources and keep them running."""
    return commands.Start(**_chosen(resources, tenant, everything), as_is=as_is)


@pool_command()
def stop(
    resources: Resources = None, tenant: Tenant = None, everything: Everything = False
) -> commands.Stop:
    """Stop resources. They stay stopped until `start`, whatever happens to their hosts."""
    return commands.Stop(**_chosen(resources, tenant, everything))


@pool_command()
def restart(
    resources: Resources = None, tenant: Tenant = None, everything: Everything = False
) -> commands.Restart:
    """Stop resources and start them again, each on its host unless another is now preferred."""
    return commands.Restart(**_chosen(resources, tenant, everything))


@pool_command()
def rename(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
) -> commands.Rename:
    """Give a resource another name. Its rules, reservation, failures and history go along.

    A guest runs on, and its libvirt domain keeps its name. Any other resource must be stopped.
    """
    return commands.Rename(resource=old, to=new)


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
