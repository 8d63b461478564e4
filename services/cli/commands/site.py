"""Commands about the whole site."""

from typing import Annotated

import typer

from reberth.events import commands
from reberth.services.cli import values
from reberth.services.cli.pool_command import pool_command

_A_DAY = 86400


def _within_a_day(text: str) -> float:
    seconds = values.duration(text)
    if seconds > _A_DAY:
        raise typer.BadParameter("give at most a day")
    return seconds


@pool_command()
def shutdown(
    deadline: Annotated[
        float | None,
        typer.Option(
            metavar="DURATION",
            parser=_within_a_day,
            help="Be done within this time, powering off the guests that take too long.",
        ),
    ] = None,
) -> commands.Shutdown:
    """Stop everything, dependents first, so that the hosts may be powered off.

    No host is fenced until `startup`, which starts it all again. This powers no host off.
    """
    if deadline == 0:
        raise typer.BadParameter("give it some time, such as 30s", param_hint="--deadline")
    return commands.Shutdown(deadline=deadline)


@pool_command(guarded=True)
def startup(
    wait: Annotated[
        float | None,
        typer.Option(
            metavar="DURATION",
            parser=_within_a_day,
            help="How long a resource waits for its own host before it starts on another: 2min.",
        ),
    ] = None,
) -> commands.Startup:
    """Start what `shutdown` stopped, in order, and where it ran.

    It begins once half of the hosts are up, or with --force at once.
    """
    return commands.Startup() if wait is None else commands.Startup(wait=wait)
