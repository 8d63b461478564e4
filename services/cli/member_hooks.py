"""What `apply`, `drain`, `remove` and `roll` do besides, on a member of a pool."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial

import typer
from msgspec.structs import replace

from reberth.events import commands
from reberth.events.alerts import Alert
from reberth.events.client import Client
from reberth.events.commands import Command, Outcome
from reberth.events.errors import Refused, TimedOut
from reberth.events.redis.server import Unavailable
from reberth.events.spec import PoolSpec
from reberth.events.support.text import listing
from reberth.services.cli.display import output
from reberth.services.cli.options import can_ask
from reberth.services.membership import admission, health, protocol
from reberth.services.membership.pool import Pool, have_stepped_aside
from reberth.services.membership.registry import HEARD_WITHIN, Census
from reberth.services.membership.roster import Roster

_TO_CATCH_UP = 120.0
_FAILOVER = 20.0
_TO_REPORT = 30.0
_PASSING = ("redis-unreachable", "redis-no-replicas", "unconfirmed")

Send = Callable[[Command], Outcome]


def answer(client: Client, command: Command, send: Send) -> Outcome:
    """`send` gets the controller's answer."""
    if (pool := Pool.behind(client.link)) is None:
        return send(command)
    send = partial(_once_trusted, client, partial(_through_any_failover, send))
    if isinstance(command, commands.Apply):
        return _apply(pool, client, command, send)
    if isinstance(command, commands.Drain):
        return _drain(pool, command, send)
    if isinstance(command, commands.Remove) and command.hosts and not command.dry_run:
        return _remove(pool, client, command, send)
    return send(command)


def _through_any_failover(send: Send, command: Command) -> Outcome:
    """Under one id, so that it counts once however often it was stored."""
    command = replace(command, id=command.id or secrets.token_hex(12))
    deadline = time.monotonic() + _FAILOVER
    while True:
        try:
            return send(command)
        except Unavailable as error:
            if error.code not in _PASSING or time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def _once_trusted(client: Client, send: Send, command: Command) -> Outcome:
    """A new primary is doubted until every host has reported to it, and nothing moves meanwhile."""
    outcome = send(command)
    if _is_doubted(outcome):
        output.note("waiting for every host to report to the new Redis primary")
    deadline = time.monotonic() + _TO_REPORT
    while _is_doubted(outcome) and time.monotonic() < deadline:
        time.sleep(0.5)
        if not _is_still_in_doubt(client):
            outcome = send(command)
    return outcome


def _is_doubted(outcome: Outcome) -> bool:
    return outcome.refused is not None and outcome.refused.code == "history-doubted"


def _is_still_in_doubt(client: Client) -> bool:
    try:
        pool = client.board.pool()
    except Unavailable:
        return True
    return pool is None or any(each.code == Alert.HISTORY_DOUBTED for each in pool.alerts)


def _apply(pool: Pool, client: Client, command: commands.Apply, send: Send) -> Outcome:
    """It ends once new hosts have reported, so that the next command knows their domains."""
    outcome = send(_completed(pool, command))

    def reported(census: Census) -> bool:
        hosts = client.board.hosts()
        heard = command.pool.hosts.keys() & census.heard().keys() & hosts.keys()
        return all(hosts[name].state != "unknown" for name in heard)

    if not (outcome.refused or command.dry_run):
        with suppress(TimedOut):
            pool.until(reported, "", _FAILOVER)
    return outcome


def _completed(pool: Pool, command: commands.Apply) -> commands.Apply:
    """A member that has no `uri` gets its own, and the secrets that are named reach the workers."""
    roster, hosts = pool.census().roster, dict(command.pool.hosts)
    for name in hosts.keys() & roster.members.keys():
        hosts[name] = replace(hosts[name], uri=hosts[name].uri or roster.members[name].libvirt_uri)
    for name in sorted({*_secrets_of(command.pool)} - roster.secrets.keys()):
        if command.dry_run or not (os.environ.get(name) or can_ask()):
            output.warn(f"the pool has no secret {name} yet; run `reberth secret set {name}`")
        else:
            share(pool, name, os.environ.get(name) or ask_for(name))
            output.note(f"{name} is now known to every worker.")
    return replace(command, pool=replace(command.pool, hosts=hosts))


def _secrets_of(spec: PoolSpec) -> Iterator[str]:
    """Those that a worker reads."""
    levels = (level for host in spec.hosts.values() for level in host.fence)
    values = [value for level in levels for d in level.devices for value in d.params.values()]
    values += [notifier.webhook or "" for notifier in spec.settings.notify]
    return (value.removeprefix("env:") for value in values if value.startswith("env:"))


def ask_for(name: str) -> str:
    return str(typer.prompt(f"Value of {name}", hide_input=True, err=True))


def share(pool: Pool, name: str, value: str | None) -> None:
    admission.valid_secret(name, value)
    pool.await_in_effect(protocol.ask(pool.files, protocol.SetSecret(name, value), Roster))


def _drain(pool: Pool, command: commands.Drain, send: Send) -> Outcome:
    census = pool.census()
    carriers = [name for name in command.hosts if name in census.roster.carriers]
    if command.dry_run or not carriers:
        return send(command)
    with ExitStack() as stack:
        trial = replace(command, dry_run=True)
        if not (have_stepped_aside(census, carriers) or send(trial).refused):
            output.note(f"moving the Redis primary and the leader off {listing(carriers)}")
            stack.enter_context(pool.aside(carriers))
        outcome = send(command)
    census = pool.census()
    servers = census.roster.servers
    if not outcome.refused and 2 * len(census.in_step - census.aside - {*carriers}) <= len(servers):
        needed = listing(name for name in servers if name in {*carriers, *census.aside})
        output.warn(f"the pool's Redis still needs {needed}: while that is off, nothing fails over")
    return outcome


def _remove(pool: Pool, client: Client, command: commands.Remove, send: Send) -> Outcome:
    """A dead member cannot leave by itself, and must not keep its credentials."""
    from reberth.services.membership import leaving

    census, hosts = pool.census(), client.board.hosts()
    outcome = send(command)
    for name in () if outcome.refused else sorted(census.roster.members.keys() & command.hosts):
        if name not in census.heard() or hosts[name].state == "fenced":
            leaving.expel(pool, name)
            output.note(f"{name} is no longer a member, and its credentials are revoked.")
    return outcome


def await_majority_without(client: Client, host: str, timeout: float | None) -> None:
    """Before a roll takes a host down. The one before it may still be catching up."""
    if (pool := Pool.behind(client.link)) is None:
        return
    patience = _TO_CATCH_UP if timeout is None else timeout
    began = pool.census().now

    def needed(census: Census) -> list[str] | None:
        """A member that has just died still counts as heard, so each must report afresh."""
        fresh = {n: each for n, each in census.reports.items() if each.at > began}
        return health.missing_without(census._replace(reports=fresh), host)

    try:
        pool.until(lambda census: needed(census) is None, "", max(patience, HEARD_WITHIN))
    except TimedOut:
        missing = needed(pool.census())
        why = f"{listing(missing)} is not in step" if missing else "no other member can take it"
        message = f"the pool's Redis would stop with {host}, since {why}; see `reberth members`"
        raise Refused("would-lose-majority", message) from None


def own_host(client: Client) -> str | None:
    pool = Pool.behind(client.link)
    return pool.files.name if pool else None
