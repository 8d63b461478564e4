"""`reberth rule`."""

from typing import Annotated, Any

import msgspec
import typer

from reberth.events import commands
from reberth.events.errors import BadInput
from reberth.events.spec import RuleSpec
from reberth.events.support.units import shown, valid_name
from reberth.services.cli import server, values
from reberth.services.cli.display import output, tables
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl
from reberth.services.cli.pool_command import pool_command

rule = typer.Typer(help="List and change placement rules.")
Name = Annotated[str, typer.Argument(metavar="NAME")]


@rule.command("list")
def list_(json: Json = False, redis: RedisUrl = None, prefix: Prefix = DEFAULT_PREFIX) -> None:
    """Show every rule and its state."""
    with server.connect(redis, prefix) as client:
        rules = client.board.rules() or {}
    if json:
        output.document({"rules": rules})
    else:
        output.show(tables.rules(rules) or ["No rules."])


@rule.command()
@pool_command(guarded=True)
def add(
    name: Name,
    kind: Annotated[
        str, typer.Argument(metavar="TYPE", help="together, apart, location or a plugin's type.")
    ],
    resources: Annotated[list[str], typer.Argument(metavar="RESOURCE...")],
    hosts: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[=PRIORITY],...", help="For location: where they may run."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="LABEL", help="For apart: a host label, such as rack.")
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A plugin's own key; the value is JSON or text."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict/--soft", help="A must, or a wish.")] = True,
    disabled: Annotated[bool, typer.Option("--disabled", help="Add it turned off.")] = False,
    comment: Annotated[str, typer.Option(metavar="TEXT", help="What the rule is for.")] = "",
) -> commands.AddRule:
    """Add a rule. A strict one migrates running resources into line.

    For example: reberth rule add db-apart apart db1 db2 --by rack
    """
    typed = values.pairs("--option", option)
    options = {key.lower().replace("-", "_"): _plain(value) for key, value in typed.items()}
    if hosts:
        options["hosts"] = _priorities(values.names(hosts))
    if by:
        options["by"] = by
    spec = RuleSpec(kind.lower(), values.names(resources), strict, not disabled, comment, options)
    return commands.AddRule(name=valid_name(name, "rule"), rule=spec)


@rule.command()
@pool_command(guarded=True)
def enable(name: Name) -> commands.EnableRule:
    """Turn a rule on, unless it contradicts the others."""
    return commands.EnableRule(name=name)


@rule.command()
@pool_command(guarded=True)
def disable(name: Name) -> commands.DisableRule:
    """Turn a rule off, and keep it."""
    return commands.DisableRule(name=name)


@rule.command()
@pool_command(guarded=True)
def remove(name: Name) -> commands.RemoveRule:
    """Remove a rule."""
    return commands.RemoveRule(name=name)


def _plain(typed: str) -> Any:
    try:
        return msgspec.json.decode(typed)
    except (ValueError, RecursionError):
        return typed


def _priorities(hosts: tuple[str, ...]) -> list[str] | dict[str, int]:
    if not any("=" in host for host in hosts):
        return list(hosts)
    priorities = {}
    for typed in hosts:
        host, equals, priority = typed.partition("=")
        try:
            priorities[host] = int(priority) if equals else 0
        except ValueError:
            raise BadInput("usage", f"{shown(typed)}: a priority is a whole number") from None
    return priorities
