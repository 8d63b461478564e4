"""`reberth post`, `acl` and `schema`."""

import secrets
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import asdict, replace

from reberth.events import posting
from reberth.events.commands import Command
from reberth.events.errors import BadInput, TimedOut
from reberth.events.redis.server import Unavailable, locate
from reberth.events.steps import Refusal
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

if TYPE_CHECKING:
    from reberth.events.client import Client

_PATIENCE = 60.0
_MOST_SHOWN = 20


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
    Success means stored. If a controller leads, its answers are awaited and its refusals shown.
    With --timeout, it is a failure that none came.

    \b
    {"type": "op.failed", "id": "probe-7731", "host": "h1", "resource": "db1"}
    """
    from reberth.events.client import Receipt
    from reberth.services.actor import signed

    batch = _read(file)
    if reason:
        batch = posting.checked(replace(each, reason=each.reason or reason) for each in batch)
    receipt, refused = Receipt((), 0, 0), None
    if batch and not dry_run:
        with server.connect(redis, prefix) as client:
            receipt = client.post(map(signed, batch))
            if not detach:
                refused = _refusals(client, receipt.ids, timeout)
    for id, refusal in islice((refused or {}).items(), _MOST_SHOWN):
        output.warn(f"{id} was refused: {refusal.message}")
    if json:
        output.document(asdict(receipt) | ({} if refused is None else {"refused": refused}))
    elif dry_run:
        output.say(f"{counted(len(batch), 'event')} read; nothing was stored.")
    else:
        repeats = f"; {receipt.repeated:,} had been posted before" if receipt.repeated else ""
        refusals = f"; {len(refused):,} refused" if refused else ""
        output.say(f"{counted(receipt.stored, 'event')} stored{repeats}{refusals}.")


def _refusals(
    client: "Client", ids: Sequence[str], timeout: float | None
) -> dict[str, Refusal] | None:
    """None if there are no answers. A monitor must be able to post while no controller leads."""
    try:
        if timeout is None and not client.board.led():
            output.warn("no controller leads; one will take this up when it does")
            return None
        answers = client.outcomes(ids, _PATIENCE if timeout is None else timeout)
        return {each.id: each.refused for each in answers if each.refused}
    except (TimedOut, Unavailable) as error:
        if timeout is not None:
            raise
        output.warn(error.message)
        return None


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
