"""`reberth post`, `acl` and `schema`."""

import secrets
import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from reberth.events import posting
from reberth.events.commands import Command
from reberth.events.errors import BadInput
from reberth.events.redis.server import locate
from reberth.events.support.text import counted
from reberth.events.support.units import valid_name
from reberth.services.cli import server, values
from reberth.services.cli.display import output
from reberth.services.cli.options import (
    DEFAULT_PREFIX,
    Detach,
    Json,
    Patience,
    PoolFile,
    Prefix,
    RedisUrl,
)


def post(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="[default: stdin]")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the lines.")] = False,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why, for the lines that do not say.")
    ] = "",
    detach: Detach = False,
    timeout: Patience = None,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Post heartbeats, failures and commands, one JSON object a line.

    A batch is stored whole or not at all, and an id repeated within 24 hours counts once.
    Success means stored, or with --timeout answered: `reberth log` shows what the controller
    made of each.

    \b
    {"type": "op.failed", "id": "probe-7731", "host": "h1", "resource": "db1"}
    """
    from reberth.events.client import Receipt
    from reberth.services.actor import signed

    batch = _read(file)
    if reason:
        batch = posting.checked(replace(each, reason=each.reason or reason) for each in batch)
    receipt = Receipt((), 0, 0)
    if batch and not dry_run:
        with server.connect(redis, prefix) as client:
            receipt = client.post(map(signed, batch))
            if timeout is not None and not detach:
                deadline = time.monotonic() + timeout
                for id in receipt.ids:
                    client.outcome(id, deadline - time.monotonic())
    if json:
        output.document(receipt)
    elif dry_run:
        output.say(f"{counted(len(batch), 'event')} read; nothing was stored.")
    else:
        repeats = f"; {receipt.repeated:,} had been posted before" if receipt.repeated else ""
        output.say(f"{counted(receipt.stored, 'event')} stored{repeats}.")


def _read(file: Path | None) -> list[Command]:
    if file is None or file == Path("-"):
        if sys.stdin is None or (file is None and sys.stdin.isatty()):
            raise BadInput("usage", "name a file of JSON Lines, or pipe them in")
        return posting.read_lines(sys.stdin.buffer)
    try:
        with file.open("rb") as stream:
            return posting.read_lines(stream)
    except OSError as error:
        raise BadInput("unreadable-file", f"cannot read {file}: {error.strerror}") from None


def acl(
    hosts: Annotated[list[str] | None, typer.Argument(metavar="[HOST]...")] = None,
    pool: PoolFile = None,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Print a Redis ACL file: a user for each role and each host's agent, with new passwords.

    The hosts are those named, or those of --pool FILE, or else those of the live pool. The
    file goes to stdout and the passwords to stderr; --json gives both.
    """
    from reberth.services import access
    from reberth.services.poolfile.load import load

    names = [valid_name(host, "host") for host in values.names(hosts)]
    if pool:
        names += [host for host in load(pool, warn=output.warn).hosts if host not in names]
    elif not names:
        with server.connect(redis, prefix) as client:
            names = list(client.board.hosts())
    users = access.users(locate(redis, prefix).prefix, names)
    passwords = {user.name: secrets.token_urlsafe(24) for user in users}
    lines = {user.name: user.line(passwords[user.name]) for user in users}
    if json:
        output.document({"users": {n: {"password": passwords[n], "acl": lines[n]} for n in lines}})
    else:
        output.show(lines.values())
        output.note("The file holds only hashes. These passwords are shown once:", "bold")
        for name, password in passwords.items():
            output.note(f"{name} {password}")


def schema(json: Json = False) -> None:
    """Print the JSON Schema of the pool file, for editors."""
    from reberth.services.poolfile.schema import json_schema

    output.document(json_schema(), indented=not json)
