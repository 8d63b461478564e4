"""The parser, put together from the table of commands one command at a time."""

from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from reberth.events.support.text import unknown
from reberth.services.cli import config
from reberth.services.cli.click_types import Command, Context, HelpFormatter
from reberth.services.cli.command_table import COMMAND_CLASSES, COMMANDS, DAEMONS, SECTIONS
from reberth.services.cli.display import output


@cache
def load(name: str) -> Command:
    module, attribute = COMMANDS[name].target.split(":")
    target = getattr(import_module(f"{__package__}.commands.{module}"), attribute)
    holder = typer.Typer(rich_markup_mode=None, add_completion=False)
    if isinstance(target, typer.Typer):
        for subcommand in target.registered_commands:
            subcommand.cls = COMMAND_CLASSES.get(subcommand.callback, subcommand.cls)
        holder.add_typer(target, name=name)
    else:
        settings = {"auto_envvar_prefix": f"REBERTH_{name.upper()}"} if name in DAEMONS else None
        holder.command(name, cls=COMMAND_CLASSES.get(target), context_settings=settings)(target)
    command = typer.main.get_group(holder).commands[name]
    config.offer(command)
    return command


class _Commands(TyperGroup):
    def list_commands(self, ctx: Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        if cmd_name in COMMANDS:
            return load(cmd_name)
        if ctx.resilient_parsing:
            return None
        raise unknown("command", cmd_name, COMMANDS)

    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        widest = max(map(len, COMMANDS))
        for title, entries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(widest), e.summary) for n, e in entries.items()])


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(f"reberth {version('reberth')}")
        raise typer.Exit


def _reberth(
    ctx: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """High availability for pools of KVM/libvirt hosts.

    New here? Try `reberth demo`. Every command has its own --help.
    """
    if ctx.invoked_subcommand is None:
        output.text(ctx.get_help() + "\n")


def parser() -> Command:
    settings: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    if output.width() < 52:  # Left alone, help is never narrower than 50 columns.
        settings["terminal_width"] = output.width() - 1
    app = typer.Typer(cls=_Commands, rich_markup_mode=None, context_settings=settings)
    app.callback(invoke_without_command=True)(_reberth)
    return typer.main.get_command(app)
