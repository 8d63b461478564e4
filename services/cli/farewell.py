"""`reberth leave` and `rebuild`."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reberth.events import commands
from reberth.events.client import Client
from reberth.events.errors import BadInput, Refused, TimedOut
from reberth.events.redis.log import Log
from reberth.events.redis.server import Unavailable
from reberth.events.support.text import listing
from reberth.services.actor import signed
from reberth.services.audit import transfer
from reberth.services.audit.sources import Files
from reberth.services.cli import server
from reberth.services.cli.display import output
from reberth.services.cli.options import confirm
from reberth.services.cli.sending import SendOptions, send
from reberth.services.cli.waiting import Deadline
from reberth.services.membership import backups, health, leaving, roster
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.pool import Pool

_FOR_AUTOSTART = 60.0


class Terms(NamedTuple):
    keep_guests: bool
    dry_run: bool
    force: bool
    reason: str
    yes: bool
    timeout: float | None
    json: bool


def leave(files: MemberFiles, name: str, terms: Terms) -> None:
    own = name == files.name
    if not (own and leaving.was_expelled(files)):
        with server.connect_member(files) as client:
            try:
                client.link.call("PING")
            except Unavailable as error:
                if not (own and terms.force):
                    raise
                output.warn(error.message)
                _confirm(f"Leave without telling the pool, which may fence {name}?", terms)
            else:
                _part(client, Pool(files, client.link), name, terms)
    if own and not terms.dry_run:
        leaving.clear_out(files)


def _part(client: Client, pool: Pool, name: str, terms: Terms) -> None:
    census, host = pool.census(), client.board.host(name)
    if list(census.roster.members) == [name]:
        _confirm(
            f"{name} is the last member. End the pool, and leave its guests as they are?", terms
        )
        _let_go(client, name, terms)
        return
    leaving.require_able_to_go(census, name)
    left = roster.without(census.roster, [name])
    primary = next(iter(left.servers or left.carriers))
    if cost := health.cost_of_a_failure(roster.assigned(left, primary, census.heard(), ())):
        output.warn(f"without {name}, {cost}")
    _confirm(f"Take {name} out of the pool, and revoke its credentials?", terms)
    occupied = host is not None and host.state == "up" and host.resources > 0
    if occupied and terms.keep_guests:
        _let_go(client, name, terms)
    elif occupied:
        _send(client, commands.Drain(hosts=(name,)), terms)
    if host and not (occupied and terms.dry_run):
        _send(client, commands.Remove(hosts=(name,)), terms)
    if not terms.dry_run and name in pool.census().roster.members:
        leaving.expel(pool, name)


def _let_go(client: Client, name: str, terms: Terms) -> None:
    """Its guests become ordinary domains, with the autostart that they came with."""
    held = tuple(each for each, view in client.status().resources.items() if view.host == name)
    if not held:
        return
    _send(client, commands.Remove(resources=held), terms)

    def restored() -> bool:
        state = server.live_state(client)
        return not (state.armed and state.hosts[name].owed_autostart)

    try:
        Deadline(_FOR_AUTOSTART).until(restored, f"{name} has not turned autostart back on", 0.5)
    except TimedOut as error:
        output.warn(error.message)


def _confirm(question: str, terms: Terms) -> None:
    confirm(question, terms.yes or terms.dry_run)


def _send(client: Client, command: commands.Command, terms: Terms) -> None:
    reason = terms.reason or "leave"
    command = replace(command, dry_run=terms.dry_run, force=terms.force, reason=reason)
    if error := send(client, command, SendOptions(timeout=terms.timeout, json=terms.json)).error:
        raise error


def rebuild(
    files: MemberFiles, file: Path | None, lost: tuple[str, ...], yes: bool
) -> tuple[Path, int] | None:
    """The backup and the number of its events, unless a copy of the log was left."""
    with server.connect_member(files) as client:
        if lost:
            _go_on_alone(client, files, lost, yes)
        remedy = "if members are gone for good, name them with --without"
        Pool(files, client.link).until(
            lambda census: files.name in census.heard(), f"the pool has no Redis primary; {remedy}"
        )
        log = Log(client.link)
        if log.blank_head() is None:
            if lost:
                return None
            raise Refused("not-empty", "the pool still has its log, so there is nothing to rebuild")
        backup = file or next(reversed(backups.listed(files.backups)), None)
        if backup is None:
            remedy = "run this on a member that carried the pool, or name a file"
            raise BadInput("no-backup", f"there is no backup in {files.backups}; {remedy}")
        actor = signed(commands.Disarm()).actor
        return backup, transfer.restore(log, Files([backup]), actor, reason="rebuild").events


def _go_on_alone(client: Client, files: MemberFiles, lost: tuple[str, ...], yes: bool) -> None:
    if files.roster().members.keys().isdisjoint(lost) and files.roster().servers == (files.name,):
        return  # An earlier run came this far.
    with suppress(Unavailable):
        if client.board.led():
            raise Refused("has-majority", "the pool is working; use `reberth leave --host NAME`")
    alone = leaving.carried_alone(files, lost)
    danger = "If they are only cut off, there will be two pools, each fencing the other's hosts."
    confirm(f"Have you made sure that {listing(lost)} will never come back? {danger}", yes)
    files.keep(alone)
