"""Parse a command line into the `Command` that it would send, for the simulator."""

import time
from pathlib import Path

import typer
from typer.core import TyperGroup

from reberth.events.commands import Command
from reberth.events.errors import BadInput
from reberth.events.support.text import listing, unknown
from reberth.services.cli.app import load
from reberth.services.cli.command_table import COMMANDS, DAEMONS, SECTIONS
from reberth.services.cli.pool_command import PoolCommand, Rehearsal

# These run outside programs, or need real hosts or a real server.
_REAL_ONLY = {*DAEMONS, "demo", "adopt", "roll", "post", "restore", "token", "simulate"}
_REAL_ONLY |= {*SECTIONS["Members"]}
COMMAND_NAMES = tuple(name for name in COMMANDS if name not in _REAL_ONLY)


def commands_of(
    argv: list[str], *, base: Path = Path(), now: float | None = None
) -> Command | None:
    """None for a question. Nothing is sent, asked or printed."""
    name, *rest = argv or [""]
    if name in _REAL_ONLY:
        raise BadInput("not-simulated", f"{name} cannot be simulated")
    if name not in COMMANDS:
        raise unknown("command", name, COMMAND_NAMES)
    command = load(name)
    if isinstance(command, TyperGroup) and not command.invoke_without_command:
        if not rest:
            raise BadInput("usage", f"{name} takes one of {listing(command.commands)}")
        if rest[0] not in command.commands:
            raise unknown("command", f"{name} {rest[0]}", (f"{name} {c}" for c in command.commands))
        command = command.commands[rest.pop(0)]
    rehearsal = Rehearsal(base, time.time() if now is None else now)
    try:
        with command.make_context(name, rest, obj=rehearsal, help_option_names=[]) as ctx:
            return command.build(ctx)[0] if isinstance(command, PoolCommand) else None
    except typer.TyperException as error:
        raise BadInput("usage", error.format_message()) from None
