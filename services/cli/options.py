"""Flags that mean the same in every command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from reberth.events.errors import BadInput, Refused
from reberth.events.redis import server
from reberth.events.support.text import printable
from reberth.services.cli import values

DEFAULT_PREFIX = server.DEFAULT_PREFIX

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
# For commands that by default return once their work is stored.
Detach = Annotated[
    bool, typer.Option("--detach", help="Return once it is stored, even with --timeout.")
]
Patience = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        metavar="DURATION",
        parser=values.duration,
        help="Wait this long for a controller to take it up, or exit with 4.",
    ),
]
Hosts = Annotated[list[str], typer.Argument(metavar="HOST...")]
AllowRestart = Annotated[
    bool, typer.Option("--allow-restart", help="Restart elsewhere what cannot live-migrate.")
]
StopPinned = Annotated[
    bool, typer.Option("--stop-pinned", help="Stop what cannot leave, until `undrain`.")
]
PoolFile = Annotated[
    Path | None, typer.Option("--pool", metavar="FILE", help="Use this file, not the live pool.")
]
RedisUrl = Annotated[
    str | None,
    typer.Option(
        "--redis",
        envvar="REBERTH_REDIS",
        metavar="URL",
        help="The server: redis://, rediss://, unix:// or redis+sentinel://."
        "  [default: the joined pool's, or that of `reberth up`]",
    ),
]
Prefix = Annotated[
    str,
    typer.Option(
        "--prefix",
        envvar="REBERTH_PREFIX",
        metavar="NAME",
        help="Tells apart pools that share a server.",
    ),
]


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not can_ask():
        raise BadInput("needs-confirmation", f"{question} With no terminal to ask on, give --yes.")
    if not typer.confirm(printable(question), err=True):
        raise Refused("declined", "nothing was changed")
