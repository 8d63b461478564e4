"""`reberth init`, `invite`, `join`, `node`, `members`, `leave`, `rebuild` and `secret`."""

import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reberth.events.errors import BadInput
from reberth.events.redis.server import data_directory
from reberth.events.support.text import counted, listing, timestamp
from reberth.services.cli import values
from reberth.services.cli.display import output
from reberth.services.cli.options import Json, Yes, can_ask
from reberth.services.cli.pool_command import DryRun, Force, Reason, Timeout

if TYPE_CHECKING:
    from reberth.services.membership.files import MemberFiles
    from reberth.services.membership.pool import Pool

Data = Annotated[
    Path | None,
    typer.Option(
        "--data",
        metavar="DIR",
        envvar="REBERTH_DATA",
        help="This member's files.  [default: /var/lib/reberth, or ~/.local/state/reberth]",
    ),
]
Host = Annotated[
    str | None,
    typer.Option("--host", metavar="NAME", help="Its name in the pool.  [default: hostname]"),
]
Address = Annotated[
    str | None,
    typer.Option(
        "--address", metavar="IP", help="Where other members reach it. It must not change."
    ),
]
Port = Annotated[
    int | None,
    typer.Option(
        "--port", metavar="N", min=1, max=65532, help="The first of four in a row.  [default: 8470]"
    ),
]
Install = Annotated[
    bool, typer.Option(help="Start it under systemd. Otherwise write only under --data.")
]
LibvirtTls = Annotated[
    bool, typer.Option(help="Give libvirt the pool's certificates, if it has none.")
]
SecretName = Annotated[str, typer.Argument(metavar="NAME")]

secret = typer.Typer(help="Manage the secrets that fence devices name.", no_args_is_help=True)


def _files(data: Path | None) -> "MemberFiles":
    from reberth.services.membership.files import MemberFiles

    return MemberFiles(data or data_directory())


@contextmanager
def _pool(data: Path | None) -> Iterator["Pool"]:
    from reberth.services.cli import server
    from reberth.services.membership.pool import Pool

    files = _files(data)
    with server.connect_member(files) as client:
        yield Pool(files, client.link)


def init(
    host: Host = None,
    address: Address = None,
    data: Data = None,
    port: Port = None,
    install: Install = True,
    libvirt_tls: LibvirtTls = True,
    json: Json = False,
) -> None:
    """Make a new pool, with this host as its first member.

    It sets up a certificate authority, Redis, Sentinel, a controller, workers, the API and the
    agent, and starts them. No guest is touched. After an interruption, run it again.
    """
    from reberth.services.cli import welcome
    from reberth.services.membership import joining

    wishes = joining.Wishes(data or data_directory(), host, address, port, install, libvirt_tls)
    welcome.finish(joining.init(wishes), wishes, json)


def join(
    token: Annotated[str, typer.Argument(metavar="TOKEN", help="From `reberth invite`.")],
    host: Host = None,
    address: Address = None,
    data: Data = None,
    port: Port = None,
    install: Install = True,
    libvirt_tls: LibvirtTls = True,
    json: Json = False,
) -> None:
    """Make this machine a member of a pool, and start what it needs.

    The first three members carry Redis, Sentinel and a controller. After an interruption, run it
    again with the same token.
    """
    from reberth.services.cli import welcome
    from reberth.services.membership import joining
    from reberth.services.membership.tokens import Token

    wishes = joining.Wishes(data or data_directory(), host, address, port, install, libvirt_tls)
    welcome.finish(joining.join(Token.parse(token), wishes), wishes, json)


def invite(
    witness: Annotated[
        bool,
        typer.Option("--witness", help="For a machine that only breaks ties, and has no guests."),
    ] = False,
    count: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="Print a token for each of N hosts.")
    ] = 1,
    data: Data = None,
    json: Json = False,
) -> None:
    """Print a token with which one machine can join. It works once, within three hours."""
    from reberth.services.membership import credentials, protocol
    from reberth.services.membership.roster import Roster
    from reberth.services.membership.tokens import Token

    if witness and count > 1:
        raise BadInput("usage", "a pool has one witness at most; leave out --count")
    files, made = _files(data), [secrets.token_bytes(16) for _ in range(count)]
    digests = [credentials.digest(each.hex()) for each in made]
    roster = protocol.ask(files, protocol.Invite(digests, witness), Roster)
    services = [each.service for each in roster.controllers]
    tokens = [str(Token(services, files.pin, each, witness)) for each in made]
    expires = timestamp(roster.invitations[digests[0]].expires)
    if json:
        output.document({"token": tokens[0], "tokens": tokens, "expires": expires})
    else:
        output.show(tokens)
        where = "the new machine" if count == 1 else "each new host, with a token of its own,"
        output.note(f"On {where} run `reberth join TOKEN` before {expires}.")


def node(
    data: Data = None,
    agent: Annotated[bool, typer.Option(help="Run the agent too.")] = True,
    drivers: Annotated[
        str | None, typer.Option(metavar="A,B", help="The agent's, of libvirt, ocf and process.")
    ] = None,
    boot_id_file: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Its content changes with each boot.")
    ] = None,
    libvirt_uri: Annotated[
        str | None, typer.Option(metavar="URI", help="This host's own libvirt.")
    ] = None,
    watchdog: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="For the agent to feed.")
    ] = None,
) -> None:
    """Run all that this member needs, and restart whatever dies. Stopping it leaves guests running.

    What it runs follows the pool: a member is promoted when a carrier leaves.
    """
    from reberth.events.support import daemons
    from reberth.services.agent.drivers.registry import check_drivers
    from reberth.services.membership import node as member

    daemons.configure()
    if drivers is not None:
        check_drivers(values.names([drivers.lower()]))
    given = {"drivers": drivers, "boot-id-file": boot_id_file}
    given |= {"libvirt-uri": libvirt_uri, "watchdog": watchdog}
    flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
    member.run(member.NodeOptions(data or data_directory(), agent, flags))


def members(data: Data = None, json: Json = False) -> None:
    """Show the members, what each runs, and what a failure would cost."""
    from reberth.services.cli import member_table

    with _pool(data) as pool:
        member_table.show(pool.census(), json)


def leave(
    host: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another member, such as a dead one.")
    ] = None,
    keep_guests: Annotated[
        bool, typer.Option("--keep-guests", help="Leave its guests on it, as ordinary domains.")
    ] = False,
    data: Data = None,
    dry_run: DryRun = False,
    force: Force = False,
    reason: Reason = "",
    yes: Yes = False,
    timeout: Timeout = None,
    json: Json = False,
) -> None:
    """Take this machine, or another member, out of the pool, and revoke its credentials.

    Its guests are moved away first. If it was a carrier, another member takes its place.
    """
    from reberth.services.cli import farewell

    files = _files(data)
    name = files.name if host is None else host
    terms = farewell.Terms(keep_guests, dry_run, force, reason, yes, timeout, json)
    farewell.leave(files, name, terms)
    if json:
        output.document({"member": name, "left": not dry_run})
    elif not dry_run:
        output.say(f"{name} is no longer a member.")


def rebuild(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="[default: this member's last backup]")
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Members that are gone for good, with Redis's majority."),
    ] = None,
    data: Data = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Bring the pool back after its Redis is lost, from a backup if no copy is left.

    Guests run on. The pool touches nothing until every host has reported or is proven off.
    """
    from reberth.services.cli import farewell

    lost = values.names(without)
    restored = farewell.rebuild(_files(data), file, lost, yes)
    if json:
        backup, events = (str(restored[0]), restored[1]) if restored else (None, 0)
        output.document({"backup": backup, "events": events, "removed": lost})
        return
    if restored:
        output.say(f"Restored {counted(restored[1], 'event')} from {restored[0]}.")
    if lost:
        output.say(f"The pool goes on without {listing(lost)}.")
        output.say("Once `reberth status` shows such a host as fenced, `reberth remove --host` it.")


@secret.command("set")
def set_secret(name: SecretName, data: Data = None, json: Json = False) -> None:
    """Give every worker the value of `env:NAME`. It is asked for, or read from standard input."""
    from reberth.events.support import encoding
    from reberth.services.cli import member_hooks
    from reberth.services.membership.admission import LONGEST_SECRET

    try:
        piped = b"" if can_ask() or not sys.stdin else sys.stdin.buffer.read(8 * LONGEST_SECRET)
        value = member_hooks.ask_for(name) if can_ask() else encoding.decode(piped).rstrip("\r\n")
    except ValueError as error:
        raise BadInput("bad-secret", f"the secret cannot be read: {error}") from None
    with _pool(data) as pool:
        member_hooks.share(pool, name, value)
    if json:
        output.document({"secret": name})
    else:
        output.say(f"Stored. In a pool file, write env:{name}.")


@secret.command("list")
def list_secrets(data: Data = None, json: Json = False) -> None:
    """Show their names."""
    with _pool(data) as pool:
        names = sorted(pool.census().roster.secrets)
    if json:
        output.document({"secrets": names})
    else:
        output.show(names)


@secret.command("remove")
def remove_secret(name: SecretName, data: Data = None, json: Json = False) -> None:
    """Delete one from every member."""
    from reberth.services.cli import member_hooks

    with _pool(data) as pool:
        member_hooks.share(pool, name, None)
    if json:
        output.document({"removed": name})
    else:
        output.say(f"Removed {name}.")
