"""`reberth check`, `plan` and `tolerance`, on the live pool or on a pool file."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reberth.events.errors import BadInput, Refused, TimedOut
from reberth.events.spec import PoolSpec
from reberth.events.steps import Proposal
from reberth.events.support.text import counted, listing
from reberth.services.cli import server, values
from reberth.services.cli.display import output, tables
from reberth.services.cli.options import (
    DEFAULT_PREFIX,
    AllowRestart,
    Hosts,
    Json,
    PoolFile,
    Prefix,
    RedisUrl,
)

if TYPE_CHECKING:
    from reberth.services.forecast import Forecast
    from reberth.services.planner.check import Verdict
    from reberth.services.planner.situation import PlannerInput

At = Annotated[
    str | None,
    typer.Option("--at", metavar="TIME", help="With a file: take its leases as of this time."),
]
plan = typer.Typer(help="Show what a failure or a drain would do. Nothing is changed.")


def check(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the rules as the planner combines them.")
    ] = False,
    pool: PoolFile = None,
    at: At = None,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Check a pool file, or the live pool, for rules that cannot all hold.

    Each conflict is minimal: drop any one of its rules and the rest can hold. Exit code 3 means
    a conflict, and 4 that the solver's budget ran out.
    """
    from msgspec.structs import asdict

    from reberth.services.planner import check as checker

    if file and pool:
        raise BadInput("usage", "name the file once")
    if path := file or pool:
        from reberth.services.planner.offline import leases_at

        spec, moment = _read(path, at)
        leases = leases_at(spec, moment)
    else:
        live = _situation(None, at, redis, prefix)
        spec, leases = live.spec, live.leases
    verdict = checker.check(spec, leases)
    combined = checker.canonical(spec, leases) if explain else []
    if json:
        output.document(asdict(verdict) | ({"explanation": combined} if explain else {}))
    else:
        output.show(part for line in combined for part in output.wrapped(line))
        _show_verdict(verdict, spec)
    if not verdict.proven:
        raise typer.Exit(TimedOut.exit_code)
    if verdict.conflicts:
        raise typer.Exit(Refused.exit_code)


def _show_verdict(verdict: "Verdict", spec: PoolSpec) -> None:
    for warning in verdict.warnings:
        output.warn(warning)
    for conflict in verdict.conflicts:
        output.paragraph(f"Conflict: {listing(conflict.rules, most=len(conflict.rules))}", "bad")
        output.show(output.wrapped(conflict.reason, indent="  "))
    if not verdict.proven:
        output.paragraph("The solver's budget ran out, so there may be other conflicts.", "warn")
    elif not verdict.conflicts:
        parts = {"host": len(spec.hosts), "resource": len(spec.resources), "rule": len(spec.rules)}
        sizes = listing(counted(number, noun) for noun, number in parts.items())
        output.paragraph(f"No conflicts among {sizes}.", "good")


@plan.command()
def fail(
    hosts: Hosts,
    pool: PoolFile = None,
    at: At = None,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Show the recovery if these hosts failed at once.

    It names everything that would stay down. Exit code 3 means that some of that is meant to be
    restarted: it has no place, or would wait for an operator.
    """
    from reberth.services import forecast

    if pool or at:
        found = forecast.of_file(_situation(pool, at, redis, prefix), values.names(hosts))
    else:
        with server.connect(redis, prefix) as client:
            state, led, load = server.live_state(client), client.board.led(), client.board.load()
        found = forecast.of_live_pool(state, values.names(hosts), led, load)
    if json:
        output.document(found)
    else:
        _show_forecast(found)
    if found.unplaced or found.held:
        raise typer.Exit(Refused.exit_code)


def _show_forecast(found: "Forecast") -> None:
    rows: list[list[output.Cell]] = [
        [each.resource, (each.code, style), each.reason]
        for group, style in ((found.held, "bad"), (found.stays_down, "warn"))
        for each in group
    ]
    if down := output.columns(["stays down", "code", "reason"], rows):
        output.show([*down, ""])
    if found.held:
        output.paragraph("Only once that is out of the way would this follow:")
    output.show(tables.proposal(found) or ["Nothing would be started or moved."])
    if found.assumptions:
        output.paragraph(f"This assumes that {'; '.join(found.assumptions)}.", "dim")


@plan.command()
def drain(
    hosts: Hosts,
    allow_restart: AllowRestart = False,
    force: Annotated[bool, typer.Option("--force", help="Plan as if there were no guard.")] = False,
    pool: PoolFile = None,
    at: At = None,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Show the moves that would empty these hosts.

    Exit code 3 means that something could not move, or that the guard would refuse.
    """
    from reberth.services.planner.reserve import guarded

    situation = _situation(pool, at, redis, prefix)
    if pool:
        output.note("This assumes that every host is up.", "dim")
    _show_plan(guarded.drain(situation, values.names(hosts), allow_restart, force), json)


def _show_plan(proposal: Proposal, json: bool) -> None:
    if json:
        output.document(proposal)
    else:
        output.show(tables.proposal(proposal) or ["Nothing would be started or moved."])
        if refusal := proposal.refused:
            output.paragraph(f"Refused ({refusal.code}): {refusal.message}", "bad")
    if proposal.unplaced or proposal.refused:
        raise typer.Exit(Refused.exit_code)


def tolerance(
    tenant: Annotated[
        str | None, typer.Option(metavar="PATH", help="Count only this tenant's resources.")
    ] = None,
    pool: PoolFile = None,
    at: At = None,
    json: Json = False,
    redis: RedisUrl = None,
    prefix: Prefix = DEFAULT_PREFIX,
) -> None:
    """Count the hosts that may fail at once with room left for every `restart` resource.

    The bounds are proven, and equal when the answer is exact.
    """
    from reberth.services.planner.reserve import tolerance as reserve

    situation = _situation(pool, at, redis, prefix)
    found = reserve.tolerance(situation, tenant)
    if json:
        output.document(found)
        return
    target = situation.spec.settings.tolerate
    survives = f"{tenant or 'The pool'} survives {tables.tolerated(found)}"
    style = "good" if found.at_least >= target else "bad"
    output.paragraph(f"{survives}; the target is {target}.", style)
    if found.witness:
        output.paragraph(f"Losing {listing(found.witness, most=20)} would be too much.")
        output.show(tables.unplaced(found.stranded))


def _situation(file: Path | None, at: str | None, redis: str | None, prefix: str) -> "PlannerInput":
    if file is not None:
        from reberth.services.planner.offline import situation_of

        return situation_of(*_read(file, at))
    if at is not None:
        raise BadInput("usage", "--at goes with a pool file; for the past, see `reberth replay`")
    from reberth.services.projector.planner_input import situation

    with server.connect(redis, prefix) as client:
        return situation(server.live_state(client), load=client.board.load())


def _read(file: Path, at: str | None) -> tuple[PoolSpec, float]:
    from reberth.services.poolfile.load import load

    moment = values.moment("now" if at is None else at, time.time())
    return load(file, moment, output.warn), moment
