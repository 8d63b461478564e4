"""Commands that change the pool.

Each is a plain function from its arguments to a `Command`, registered with `@pool_command`.
`PoolCommand` adds the flags that they all share, sends the `Command` and waits for its work.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, NoReturn, TypeVar

import typer
from typer.core import TyperCommand

from reberth.services.cli import values
from reberth.services.cli.click_types import Context
from reberth.services.cli.command_table import COMMAND_CLASSES
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl, Yes

if TYPE_CHECKING:
    from reberth.events.commands import Command

Build = TypeVar("Build", bound=Callable[..., "Command"])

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
    """The folder and the time of a simulated command, given as the context's object."""

    base: Path
    now: float


def surroundings(ctx: typer.Context) -> Rehearsal:
    """The folder that paths are relative to, and the time that times are relative to."""
    return ctx.obj if isinstance(ctx.obj, Rehearsal) else Rehearsal(Path(), time.time())


class SharedFlags(NamedTuple):
    dry_run: DryRun = False
    force: Force = False
    reason: Reason = ""
    yes: Yes = False
    detach: Detach = False
    timeout: Timeout = None
    json: Json = False
    redis: RedisUrl = None
    prefix: Prefix = DEFAULT_PREFIX


class PoolCommand(TyperCommand):
    """Parses the function's own arguments and the `SharedFlags`."""

    offers_force = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        holder = typer.Typer(rich_markup_mode=None, add_completion=False)
        holder.command()(SharedFlags)
        shared = typer.main.get_command(holder).params
        self.params += [flag for flag in shared if flag.name != "force" or self.offers_force]

    def build(self, ctx: Context) -> tuple["Command", SharedFlags]:
        """What the parsed arguments ask for. Nothing is sent."""
        from msgspec.structs import replace

        own = dict(ctx.params)
        flags = SharedFlags(**{name: own.pop(name) for name in SharedFlags._fields if name in own})
        assert self.callback
        built = ctx.invoke(self.callback, **own)
        return replace(built, dry_run=flags.dry_run, force=flags.force, reason=flags.reason), flags

    def invoke(self, ctx: Context) -> NoReturn:
        command, flags = self.build(ctx)
        from reberth.services.cli import sending, server

        options = sending.SendOptions(
            yes=flags.yes, detach=flags.detach, timeout=flags.timeout, json=flags.json
        )
        client = server.connect(flags.redis, flags.prefix)
        raise typer.Exit(sending.carry_out(client, command, options))


class GuardedPoolCommand(PoolCommand):
    """A command that the controller may refuse as unsafe, unless it has `--force`."""

    offers_force = True


def pool_command(*, guarded: bool = False) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        COMMAND_CLASSES[build] = GuardedPoolCommand if guarded else PoolCommand
        return build

    return register
