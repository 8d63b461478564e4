"""`reberth roll`."""

from typing import Annotated

import typer

from reberth.services.cli import output, server, values
from reberth.services.cli.changing import DryRun, Force, Reason
from reberth.services.cli.options import (
    DEFAULT_PREFIX,
    AllowRestart,
    Json,
    Prefix,
    RedisUrl,
    Yes,
)


def roll(
    command: Annotated[
        str, typer.Option("--exec", metavar="CMD", help="Run by sh here, with REBERTH_HOST set.")
    ],
    health: Annotated[
        str | None, typer.Option(metavar="CMD", help="Then repeated until it succeeds.")
    ] = None,
    hosts: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these hosts, in this order.")
    ] = None,
    reboots: Annotated[
        bool, typer.Option("--reboots", help="CMD reboots the host: wait for its next boot.")
    ] = False,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="DURATION",
            parser=values.duration,
            help="For each wait.  [default: none, but 30min for a host to be back and healthy]",
        ),
    ] = None,
    allow_restart: AllowRestart = False,
    dry_run: DryRun = False,
    force: Force = False,
    reason: Reason = "",
    yes: Yes = False,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """For each host in turn: drain it, run a command, wait until it is back, and undrain it.

    It stops at the first failure. Run it again to go on from there. At the end, every resource
    is back where it was.
    """
    from reberth.services.cli import journal
    from reberth.services.cli.rolling import Roll, Terms

    terms = Terms(command, health, reboots, timeout, allow_restart, force, reason, json)
    with (
        server.connect(redis, prefix) as client,
        journal.opened(client, values.names(hosts), yes or dry_run) as progress,
    ):
        rolling = Roll(client, terms, progress)
        if dry_run:
            rolling.rehearse()
        else:
            rolling.run()
    if json:
        output.document({"hosts": progress.hosts, "done": progress.done})
