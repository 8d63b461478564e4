"""`reberth roll`."""

import os
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reberth.services.cli import server, values
from reberth.services.cli.display import output
from reberth.services.cli.options import (
    DEFAULT_PREFIX,
    AllowRestart,
    Json,
    Prefix,
    RedisUrl,
    StopPinned,
    Yes,
)
from reberth.services.cli.pool_command import DryRun, Force, Reason

if TYPE_CHECKING:
    from reberth.events.redis.server import Server
    from reberth.services.cli.roll_journal import Journal
    from reberth.services.cli.rolling import Terms


def roll(
    command: Annotated[
        str, typer.Option("--exec", metavar="CMD", help="Run by sh here, with REBERTH_HOST set.")
    ],
    health: Annotated[
        str | None, typer.Option(metavar="CMD", help="Then repeated until it succeeds.")
    ] = None,
    hosts: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these hosts, in this order.")
    ] = None,
    reboots: Annotated[
        bool, typer.Option("--reboots", help="CMD reboots the host: wait for its next boot.")
    ] = False,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="DURATION",
            parser=values.duration,
            help="For each wait.  [default: none, but 30min for a host to be back and healthy]",
        ),
    ] = None,
    allow_restart: AllowRestart = False,
    stop_pinned: StopPinned = False,
    dry_run: DryRun = False,
    force: Force = False,
    reason: Reason = "",
    yes: Yes = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Go on in the background, writing to a file.")
    ] = False,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """For each host in turn: drain it, run a command, wait until it is back, and undrain it.

    It stops at the first failure. Run it again to go on from there. At the end, every resource
    is back where it was.
    """
    from reberth.services.cli import roll_journal
    from reberth.services.cli.rolling import Roll, Terms

    terms = Terms(
        command, health, reboots, timeout, allow_restart, stop_pinned, force, reason, json
    )
    with (
        server.connect(redis, prefix) as client,
        roll_journal.opened(client, values.names(hosts), yes or dry_run) as progress,
    ):
        rolling = Roll(client, terms, progress)
        if dry_run:
            rolling.rehearse()
        elif not detach:
            rolling.run()
    shown: dict[str, object] = {"hosts": progress.hosts, "done": progress.done}
    if detach and not dry_run:
        transcript = Path(progress.path).with_suffix(".log")
        pid = _in_the_background(terms, progress, client.link.server, transcript)
        shown |= {"pid": pid, "transcript": str(transcript)}
        if not json:
            output.paragraph(f"The roll goes on as process {pid}, and writes to {transcript}")
    if json:
        output.document(shown)


def _in_the_background(terms: "Terms", progress: "Journal", at: "Server", transcript: Path) -> int:
    """The same roll in a session of its own, so that it outlives the terminal."""
    from reberth.services.supervisor.children import reberth

    given = {"exec": terms.command, "health": terms.health, "timeout": terms.timeout}
    given |= {"reason": terms.reason, "hosts": ",".join(progress.hosts)}
    switches = {"reboots": terms.reboots, "allow-restart": terms.allow_restart}
    switches |= {"stop-pinned": terms.stop_pinned, "force": terms.force, "yes": True}
    flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
    flags += [f"--{flag}" for flag, on in switches.items() if on]
    with transcript.open("ab") as file:
        return subprocess.Popen(
            reberth("roll", *flags),
            env=os.environ | {"REBERTH_REDIS": at.url, "REBERTH_PREFIX": at.prefix},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        ).pid
