"""`reberth replay`, `verify` and `restore`. `log` is in log.py."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from reberth.events import posting
from reberth.events.commands import Disarm
from reberth.events.errors import BadInput, Refused, TimedOut
from reberth.events.redis.server import locate
from reberth.events.support.text import counted, listing, timestamp
from reberth.services.actor import signed
from reberth.services.audit import changes, moments, transfer
from reberth.services.audit import replay as replaying
from reberth.services.audit import verify as verifying
from reberth.services.audit.sources import Files, Source, Stored
from reberth.services.cli.commands import status
from reberth.services.cli.display import output
from reberth.services.cli.options import DEFAULT_PREFIX, Detach, Json, Patience, Prefix, RedisUrl
from reberth.services.cli.pool_command import Reason

if TYPE_CHECKING:
    from reberth.events.redis.connection import RedisConnection
    from reberth.events.redis.log import Log

Exports = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[FILE]...", help="Archives and an export, oldest first; - is stdin."),
]
KnownHead = Annotated[
    str | None,
    typer.Option("--head", metavar="HASH", help="A head noted earlier, which must be in the log."),
]
_TAKEN_UP_WITHIN = 30.0

DryRun = Annotated[bool, typer.Option("--dry-run", help="Check, and change nothing.")]


def replay(
    files: Exports = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME|POSITION", help="Also an age, such as 2h.  [default: the end]"),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            "--since", "--from", metavar="TIME|POSITION", help="Show only what changed since then."
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List a large pool in full.")] = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
    json: Json = False,
) -> None:
    """Show the pool as it was at any moment, rebuilt from the server's log or from files."""
    moment = None if at is None else moments.parse(at)
    with opened(files, redis, prefix) as history:
        if since is not None:
            _show_comparison(changes.between(history, moments.parse(since), moment), json)
            return
        pool = replaying.status(replaying.state_at(history, moment))
    if json:
        output.document(pool)
    elif pool.position:
        output.say(f"After event {pool.position}, {timestamp(pool.at)}:", "dim")
        status.show(pool, everything)
    else:
        output.say("Nothing had been logged yet.")


def verify(
    files: Exports = None,
    head: KnownHead = None,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
    json: Json = False,
) -> None:
    """Check the hash chain, and that no resource ever had two holders. Exit 3 if not.

    On a server, also check that the snapshot and the published state equal a full replay.
    """
    if files:
        report = verifying.Audit(Files(files), head).run()
        if report.ok and not report.position:
            raise BadInput("empty-log", "the file holds no events")
    else:
        with linked(redis, prefix) as connection:
            report = verifying.server(connection, head)
    _show_report(report, json)
    if not report.ok:
        raise typer.Exit(Refused.exit_code)


def restore(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    head: KnownHead = None,
    dry_run: DryRun = False,
    reason: Reason = "",
    detach: Detach = False,
    timeout: Patience = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
    json: Json = False,
) -> None:
    """Load an export into a server whose log has never held a pool. Controllers may be running.

    The pool comes up disarmed, until every host has reported or is proven off.
    """
    (asked,) = posting.checked([signed(Disarm(reason=reason))])
    if dry_run:
        report = transfer.rehearse(Files(files), head)
    else:
        expected = timeout is not None or _has_controller(redis, prefix)
        with server_log(redis, prefix) as log:
            report = transfer.restore(log, Files(files), asked.actor, head, asked.reason)
        if expected and not detach:
            _await_controller(redis, prefix, timeout)
    for fault in report.faults:
        output.warn(fault.message)
    if json:
        output.document({"restored": not dry_run} | msgspec.structs.asdict(report))
    elif dry_run:
        output.say(f"Would restore {counted(report.events, 'event')}.")
    else:
        output.say(f"Restored {counted(report.events, 'event')}. Any controller takes them up.")
        output.say("The pool touches nothing until every host has reported or is proven off.")


def _has_controller(redis: str | None, prefix: str) -> bool:
    """One that leads a blank log or holds still. A restore may well come before any is started."""
    with linked(redis, prefix) as connection:
        return bool(connection.call("EXISTS", connection.keys.lease, connection.keys.halted))


def _await_controller(redis: str | None, prefix: str, timeout: float | None) -> None:
    from reberth.events.redis.published import PublishedState
    from reberth.services.cli.waiting import Deadline

    with linked(redis, prefix) as connection:
        unled = "the log is restored, and no controller has taken it up yet"
        patience = Deadline(_TAKEN_UP_WITHIN if timeout is None else timeout)
        try:
            patience.until(PublishedState(connection).position, unled)
        except TimedOut:
            if timeout is not None:
                raise
            output.warn(unled)


@contextmanager
def linked(redis: str | None, prefix: str) -> Iterator["RedisConnection"]:
    from reberth.events.redis.connection import RedisConnection

    with RedisConnection(locate(redis, prefix), timeout=30) as connection:
        yield connection


@contextmanager
def server_log(redis: str | None, prefix: str) -> Iterator["Log"]:
    from reberth.events.redis.log import Log

    with linked(redis, prefix) as connection:
        yield Log(connection)


@contextmanager
def opened(files: list[Path] | None, redis: str | None, prefix: str) -> Iterator[Source]:
    if files:
        yield Files(files)
    else:
        with server_log(redis, prefix) as log:
            yield Stored(log)


def _show_comparison(comparison: changes.Comparison, json: bool) -> None:
    if json:
        output.document(comparison)
        return
    output.say(f"From event {comparison.since} to event {comparison.until}:", "dim")
    for change in comparison.declared:
        output.say(str(change))
    rows = [(f"{c.kind} {c.name}", c.before or "-", c.after or "-") for c in comparison.changes]
    output.table(("what", "before", "after"), rows)
    if not (rows or comparison.declared):
        output.say("Nothing is different.")


def _show_report(report: verifying.Report, json: bool) -> None:
    if json:
        first = [{"code": fault.code, "message": fault.message} for fault in report.faults[:1]]
        output.document(msgspec.structs.asdict(report) | ({"error": first[0]} if first else {}))
        return
    for fault in report.faults:
        output.say(f"{fault.code}: {fault.message}", "bad")
    if report.ok:
        output.say(
            f"{counted(report.events, 'event')} verified: {listing(report.checked)}.", "good"
        )
        output.say(f"The head is event {report.position}: {report.head}")
    if report.base:
        output.say(f"A snapshot stood for events 1 to {report.base}; only the archives prove it.")
