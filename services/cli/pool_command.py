"""A command that changes the pool is a function from its arguments to a `Command`.

`changing` adds the flags that they all share, and the sending and waiting.
"""

import inspect
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

import typer
from msgspec.structs import replace

from reberth.events.commands import Command
from reberth.services.cli import values
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl, Yes

Build = TypeVar("Build", bound=Callable[..., Command])

Detach = Annotated[bool, typer.Option("--detach", help="Do not wait for the work to end.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would happen.")]
Force = Annotated[bool, typer.Option("--force", help="Override the guard. This is logged.")]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why, for the log.")]
Timeout = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        metavar="DURATION",
        parser=values.duration,
        help="Stop waiting after this long, with exit code 4. The work goes on.",
    ),
]


class Rehearsal(NamedTuple):
    """As the context's object, this makes a command return its `Command` unsent."""

    base: Path
    now: float


def surroundings(ctx: typer.Context) -> Rehearsal:
    """The folder that paths are relative to, and the time that times are relative to."""
    return ctx.obj if isinstance(ctx.obj, Rehearsal) else Rehearsal(Path(), time.time())


def pool_command(*, guarded: bool = False) -> Callable[[Build], Callable[..., Command]]:
    def decorate(build: Build) -> Callable[..., Command]:
        own = inspect.signature(build).parameters

        def command(
            *,
            ctx: typer.Context,
            dry_run: DryRun = False,
            force: Force = False,
            reason: Reason = "",
            yes: Yes = False,
            detach: Detach = False,
            timeout: Timeout = None,
            json: Json = False,
            redis: RedisUrl = None,
            prefix: Prefix = DEFAULT_PREFIX,
            **arguments: object,
        ) -> Command:
            built = build(**arguments, **({"ctx": ctx} if "ctx" in own else {}))
            built = replace(built, dry_run=dry_run, force=force, reason=reason)
            if isinstance(ctx.obj, Rehearsal):
                return built
            from reberth.services.cli import sending, server

            manner = sending.SendOptions(yes=yes, detach=detach, timeout=timeout, json=json)
            raise typer.Exit(sending.carry_out(server.connect(redis, prefix), built, manner))

        left_out = {"arguments", *own, *(() if guarded else ("force",))}
        shared = [p for n, p in inspect.signature(command).parameters.items() if n not in left_out]
        parameters = [*own.values(), *shared]
        wraps(build)(command)
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        vars(command).update(__signature__=inspect.Signature(parameters), changes_the_pool=True)
        return command

    return decorate
