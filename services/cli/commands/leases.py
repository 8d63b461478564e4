"""`reberth lease`."""

from typing import Annotated

import typer

from reberth.events import commands
from reberth.events.errors import BadInput
from reberth.events.spec import LeaseSpec
from reberth.events.support.units import valid_name
from reberth.services.cli import server, values
from reberth.services.cli.display import output, tables
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl
from reberth.services.cli.pool_command import pool_command, surroundings

lease = typer.Typer(help="List and change leases, which dedicate hosts to tenants.")
Name = Annotated[str, typer.Argument(metavar="NAME")]
End = Annotated[
    str | None,
    typer.Option("--end", "--until", metavar="TIME", help="RFC 3339, or from now, such as +30d."),
]


@lease.command("list")
def list_(json: Json = False, redis: RedisUrl = None, prefix: Prefix = DEFAULT_PREFIX) -> None:
    """Show every lease with its state and hosts."""
    with server.connect(redis, prefix) as client:
        pool = client.board.pool()
    leases = pool.leases if pool else {}
    if json:
        output.document({"leases": leases})
    else:
        output.show(tables.leases(leases) or ["No leases."])


@lease.command()
@pool_command(guarded=True)
def add(
    ctx: typer.Context,
    name: Name,
    tenants: Annotated[
        list[str], typer.Option("--tenants", "--tenant", metavar="A,B", help="Whose it is.")
    ],
    hosts: Annotated[
        list[str] | None, typer.Option("--hosts", "--host", metavar="A,B", help="Its hosts.")
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Or have this many hosts chosen.")
    ] = None,
    match: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=VALUE", help="Choose only such hosts.")
    ] = None,
    confine: Annotated[bool, typer.Option(help="The tenants run nowhere else.")] = True,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="[default: now]")] = None,
    end: End = None,
) -> commands.AddLease:
    """Dedicate hosts to tenants. At the start, others are migrated off and the tenants on.

    For example: reberth lease add acme --tenants acme --count 2 --match rack=a --end +30d
    """
    now = surroundings(ctx).now
    spec = LeaseSpec(
        tenants=values.names(tenants),
        hosts=values.names(hosts),
        count=count,
        match=values.pairs("--match", match),
        confine=confine,
        start=None if start is None else values.moment(start, now),
        end=None if end is None else values.moment(end, now),
    )
    return commands.AddLease(name=valid_name(name, "lease"), lease=spec)


@lease.command()
@pool_command(guarded=True)
def extend(
    ctx: typer.Context,
    name: Name,
    end: End = None,
    open_ended: Annotated[bool, typer.Option("--open-ended", help="Until released.")] = False,
) -> commands.ExtendLease:
    """Give a lease a later end, or none."""
    if (end is None) != open_ended:
        raise BadInput("usage", "give either --end TIME or --open-ended")
    until = None if end is None else values.moment(end, surroundings(ctx).now)
    return commands.ExtendLease(name=name, end=until)


@lease.command()
@pool_command(guarded=True)
def release(name: Name) -> commands.ReleaseLease:
    """End a lease now. Nothing is stopped: its hosts become shared again."""
    return commands.ReleaseLease(name=name)
