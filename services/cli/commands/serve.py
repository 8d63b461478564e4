"""`serve`, and the tokens that it accepts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer

from reberth.events.redis.server import locate
from reberth.events.support.text import timestamp, unknown
from reberth.services.api import options
from reberth.services.api.roles import Role
from reberth.services.cli import server
from reberth.services.cli.display import output
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl

if TYPE_CHECKING:
    from reberth.services.api.tokens import Tokens

Name = Annotated[str, typer.Argument(metavar="NAME")]

token = typer.Typer(help="Manage tokens for the HTTP API.", no_args_is_help=True)


def serve(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Off loopback, reads need a token too.")
    ] = options.LISTEN,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its key, if that is in another file.")
    ] = None,
    private: Annotated[
        bool, typer.Option("--private", help="Reads need a token on loopback too.")
    ] = False,
    max_body: Annotated[
        int, typer.Option(metavar="MIB", min=1, max=64, help="The largest body of a request.")
    ] = options.MAX_BODY_MIB,
    request_rate: Annotated[
        int, typer.Option(metavar="N", min=1, help="Requests a second, for each caller.")
    ] = options.REQUEST_RATE,
    event_rate: Annotated[
        int, typer.Option(metavar="N", min=1, help="Posted events a second, for each token.")
    ] = options.EVENT_RATE,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Serve the HTTP API, the console and /metrics."""
    from reberth.events.support import daemons
    from reberth.services.api import daemon

    daemons.configure()
    where = locate(redis, prefix)
    daemon.run(
        options.ServeOptions(
            where, listen, tls_cert, tls_key, private, max_body, request_rate, event_rate
        )
    )


@token.command()
def add(
    name: Name,
    role: Annotated[
        str | None,
        typer.Option("--role", metavar="ROLE", help="viewer (the default), operator or admin."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option("--host", metavar="HOST", help="Only post for this host, and read nothing."),
    ] = None,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
    json: Json = False,
) -> None:
    """Make a token and print it, this once. The log records its NAME as the actor."""
    chosen = (role or ("viewer" if host is None else "host")).strip().lower()
    if chosen not in get_args(Role):
        raise unknown("role", chosen, get_args(Role))
    with _tokens(redis, prefix) as tokens:
        secret = tokens.add(name, cast(Role, chosen), host)
    if json:
        output.document({"name": name, "role": chosen, "host": host, "token": secret})
    else:
        output.say(secret)
        output.note(f"This {chosen} token cannot be shown again; only its hash is stored.", "dim")


@token.command("list")
def list_tokens(
    redis: RedisUrl = None, prefix: Prefix = DEFAULT_PREFIX, json: Json = False
) -> None:
    """Show each token's name and role."""
    with _tokens(redis, prefix) as tokens:
        found = tokens.all()
    if json:
        output.document({"tokens": found})
    elif found:
        rows = [
            (each.name, each.role, each.host or "", timestamp(int(each.created))) for each in found
        ]
        output.table(("name", "role", "host", "created"), rows)
    else:
        output.say("No tokens. Make one with `reberth token add NAME --role operator`.")


@token.command()
def revoke(
    name: Name, redis: RedisUrl = None, prefix: Prefix = DEFAULT_PREFIX, json: Json = False
) -> None:
    """End a token at once, on every server."""
    with _tokens(redis, prefix) as tokens:
        tokens.revoke(name)
    if json:
        output.document({"revoked": name})
    else:
        output.say(f"Revoked {name}.")


@contextmanager
def _tokens(redis: str | None, prefix: str) -> Iterator["Tokens"]:
    from reberth.services.api.tokens import Tokens

    with server.connect(redis, prefix) as client:
        yield Tokens(client.link)
