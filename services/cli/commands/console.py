"""`reberth console`."""

import os
import shlex
import shutil
import socket
from typing import Annotated

import typer

from reberth.events.errors import BadInput, ReberthError
from reberth.services.cli import server
from reberth.services.cli.display import output
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl
from reberth.services.console import Kind, locate


def console(
    resource: Annotated[str, typer.Argument(metavar="RESOURCE")],
    serial: Annotated[bool, typer.Option("--serial", help="With `virsh console`.")] = False,
    display: Annotated[bool, typer.Option("--display", help="With `virt-viewer`.")] = False,
    uri: Annotated[
        str | None,
        typer.Option(metavar="TEMPLATE", help="Such as qemu+ssh://root@{host}/system."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the command.")] = False,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Open a guest's serial console, or its display if it has only that, wherever it runs.

    It connects to the host's `uri`, or directly if this is the host. Ctrl-] leaves a serial
    console. With --json nothing is opened.
    """
    if serial and display:
        raise BadInput("usage", "give --serial or --display, not both")
    kind: Kind | None = "serial" if serial else "display" if display else None
    with server.connect(redis, prefix) as client:
        state = server.live_state(client)
    found = locate(state, resource, kind, uri)
    if uri is None and found.host == socket.gethostname():
        found = locate(state, resource, kind, "qemu:///system")
    if json:
        output.document(found)
    elif dry_run:
        output.say(shlex.join(found.command))
    elif program := shutil.which(found.command[0]):
        output.note(f"{resource} is on {found.host}.", "dim")
        os.execv(program, found.command)
    else:
        raise ReberthError("no-program", f"{found.command[0]} is not installed on this machine")
