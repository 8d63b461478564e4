"""`reberth log`: read, follow, export, archive and begin the log."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from reberth.events import chain
from reberth.events.errors import BadInput
from reberth.events.facts import Event
from reberth.events.sentences import sentence
from reberth.events.support.text import counted
from reberth.services.audit import causes, filters, incidents, moments, sources, transfer
from reberth.services.audit.filters import Filter
from reberth.services.cli.commands.audit import DryRun, linked, opened, server_log
from reberth.services.cli.display import output, timeline
from reberth.services.cli.options import DEFAULT_PREFIX, Json, Prefix, RedisUrl, Yes, confirm

if TYPE_CHECKING:
    from reberth.events.redis.log import Log

GLIMPSE = 50  # What a terminal is shown when nothing narrows the log down.

log = typer.Typer()


def _names(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="NAME", help=f"{help} May be repeated.")


@log.callback(invoke_without_command=True)
def read(
    context: typer.Context,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A time, a position, or an age such as 2h.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Likewise.")] = None,
    host: Annotated[list[str] | None, _names("--host", "About this host.")] = None,
    resource: Annotated[list[str] | None, _names("--resource", "About this resource.")] = None,
    types: Annotated[list[str] | None, _names("--type", "Such as host.lost, or host.")] = None,
    actor: Annotated[list[str] | None, _names("--actor", "A user, token or controller.")] = None,
    last: Annotated[
        int | None,
        typer.Option("--last", "-n", min=0, max=10**9, metavar="N", help="Only the last N."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new events.")] = False,
    incident: Annotated[
        bool, typer.Option("--incident", help="Write up outages, with each resource's downtime.")
    ] = False,
    files: Annotated[
        list[Path] | None, typer.Option("--file", metavar="FILE", help="Read an export instead.")
    ] = None,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
    json: Json = False,
) -> None:
    """Show the log, a sentence for each event, with the event that it follows from."""
    if context.invoked_subcommand:
        _refuse_stray_flags(context)
        return
    if follow and (incident or files):
        raise BadInput("bad-usage", "--follow goes with neither --incident nor --file")
    if incident and (types or actor):
        raise BadInput("bad-usage", "incidents are chosen by time, host and resource")
    wanted = Filter(
        None if since is None else moments.parse(since),
        None if until is None else moments.parse(until),
        _set(host),
        _set(resource),
        filters.types_named(_set(types)),
        _set(actor),
    )
    if wanted.resources:
        wanted = _with_former_names(wanted, files, redis, prefix)
    if incident:
        with opened(files, redis, prefix) as source:
            _show_incidents(deque(incidents.incidents(source, wanted), last), json)
    elif files:
        events = wanted.select(sources.events(sources.Files(files)))
        _show(events if last is None else deque(events, last), json)
    else:
        if last is None and wanted == Filter() and not json and sys.stdout.isatty():
            last = GLIMPSE
            output.note(f"The last {GLIMPSE} events at most; --last or --since shows more.", "dim")
        with server_log(redis, prefix) as stored:
            _read_server(stored, wanted, last, follow, json)


@log.command()
def export(
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
    json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print the log as JSON Lines, for `verify`, `replay` and `restore`."""
    with server_log(redis, prefix) as stored:
        transfer.export(sources.Stored(stored), sys.stdout.buffer)


@log.command()
def archive(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")],
    until: Annotated[
        str,
        typer.Option("--until", "--before", metavar="WHEN", help="A time, a position or an age."),
    ] = "7d",
    dry_run: DryRun = False,
    yes: Yes = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
    json: Json = False,
) -> None:
    """Move old events from Redis to a file, which still verifies and joins up with the rest."""
    moment, head = moments.parse(until), None
    with server_log(redis, prefix) as stored:
        span = transfer.archivable(stored, moment)
        what = f"{counted(len(span), 'event')}, {span.start} to {span.stop - 1},"
        if span and not dry_run:
            confirm(f"Move {what} out of Redis to {file}?", yes)
            head = transfer.archive(stored, span[-1], file).head
    if json:
        position = span[-1] if span else None
        output.document({"events": len(span), "position": position, "head": head})
    elif not span:
        output.say(f"Nothing to archive up to {moment}.")
    else:
        output.say(f"{'Would move' if dry_run else 'Moved'} {what} to {file}.")


@log.command()
def begin(
    yes: Yes = False, redis: RedisUrl = None, prefix: Prefix = DEFAULT_PREFIX, json: Json = False
) -> None:
    """Start afresh on a Redis that has lost the pool's log, instead of restoring a backup."""
    from reberth.events.redis import lost_log
    from reberth.events.redis.log import Log

    with linked(redis, prefix) as connection:
        Log(connection).require_blank()
        confirm("Begin a new log, which knows nothing of the pool's past?", yes)
        lost_log.begin(connection)
    if json:
        output.document({"begun": True})
    else:
        output.say("A new log begins. Declare the pool with `reberth apply FILE`.")


def _refuse_stray_flags(context: typer.Context) -> None:
    """Passing over `--redis` here would export or archive the wrong pool."""
    for name in context.params:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            raise BadInput("bad-usage", f"put flags after `log {context.invoked_subcommand}`")


def _with_former_names(
    wanted: Filter, files: list[Path] | None, redis: str | None, prefix: str
) -> Filter:
    if files:  # A pipe can be read only once.
        rereadable = [file for file in files if str(file) != "-" and file.is_file()]
        return wanted.with_names_in(sources.Files(rereadable))
    from reberth.events.redis.published import PublishedState

    with linked(redis, prefix) as connection:
        return wanted.with_former_names(PublishedState(connection))


def _set(names: list[str] | None) -> frozenset[str]:
    return frozenset(name.strip() for given in names or () for name in given.split(","))


def _read_server(stored: "Log", wanted: Filter, last: int | None, follow: bool, json: bool) -> None:
    head = stored.head().position
    past: Iterable[Event] = (
        filters.from_log(stored, wanted, head)
        if last is None
        else filters.latest(stored, wanted, last, head + 1)
    )
    if not follow:
        _show(past, json)
        return
    later = map(chain.decode, stored.follow(head))
    coming = wanted.select(takewhile(lambda event: not wanted.too_late(event), later))
    for event in (event for events in (past, coming) for event in events):
        if json:
            output.text(_encoded(event) + "\n")
        else:
            timeline.show([causes.line(event)])


def _show(events: Iterable[Event], json: bool) -> None:
    if not json:
        timeline.show(map(causes.line, events))
        return
    sys.stdout.buffer.writelines(part.encode() for part in _document(iter(events)))
    sys.stdout.buffer.flush()


def _document(events: Iterator[Event]) -> Iterator[str]:
    """One JSON document, however long the log is. An early error leaves none of it printed."""
    first = next(events, None)
    yield '{"events":[' + (_encoded(first) if first else "")
    yield from (f",\n{_encoded(event)}" for event in events)
    yield "]}\n"


def _encoded(event: Event) -> str:
    return msgspec.json.encode(msgspec.to_builtins(event) | {"sentence": sentence(event)}).decode()


def _show_incidents(found: Iterable[incidents.Incident], json: bool) -> None:
    ordered = sorted(found, key=lambda incident: incident.position)
    if json:
        output.document({"incidents": ordered})
        return
    for incident in ordered:
        timeline.show_incident(incident)
    if not ordered:
        output.say("No outage is on record.")
