"""Puts read-only questions to the agents for the command in hand, and gathers the answers."""

from collections.abc import Mapping

from msgspec.structs import replace

from reberth.events.commands import Command
from reberth.events.drivers import hypervisor_among
from reberth.events.orders import Inspection
from reberth.events.reports import Inspected
from reberth.services.controller.context import Context
from reberth.services.controller.leader_state import InspectionRound
from reberth.services.controller.timers import POOL

ASK_AGAIN = 8.0
PATIENCE = 20.0  # For all of one command's questions, since other commands wait behind it.
_TO_LIST = 15.0


def unlisted_hosts(ctx: Context) -> list[str]:
    """Those that may have domains of which this leader has not been told."""
    return [
        name
        for name, host in ctx.state.hosts.items()
        if host.state == "unknown" or (host.alive and ctx.liveness.by_host[name].revision is None)
    ]


def awaits_listings(ctx: Context, command: Command, only: str | None) -> bool:
    """A new leader knows no domain yet, and nobody knows those of a host just declared."""
    hosts, timer = ctx.state.hosts, ctx.leader.inspections.listing
    coming = (n for n in unlisted_hosts(ctx) if hosts[n].state != "lost" and only in (None, n))
    return any(coming) and not timer.elapsed(POOL, _TO_LIST, command.id, background=True)


def hosts_that_answer(ctx: Context) -> tuple[str, ...]:
    return tuple(
        name
        for name, host in ctx.state.hosts.items()
        if host.state == "up" and not host.agent_left and name not in ctx.liveness.silent
        if (driver := hypervisor_among(host.machine.drivers)) and driver not in host.machine.blind
    )


def ask(
    ctx: Context, command: Command, topic: str, questions: Mapping[str, Inspection]
) -> dict[str, Inspected] | None:
    """The answers by host, or None while some may yet come. Call it again until then."""
    own = ctx.leader.inspections
    if own.command is not command:
        own.command, own.rounds = command, {}
        own.patience.start(POOL, PATIENCE, background=True)
    if topic not in own.rounds:
        own.number += 1
        own.rounds[topic] = InspectionRound(f"{ctx.token}/{own.number}")
    current, subject = own.rounds[topic], (topic,)
    awaited = [h for h in hosts_that_answer(ctx) if h in questions and h not in current.answers]
    if not awaited or not own.patience.running(POOL):
        own.asked.cancel(subject)
        return current.answers
    if own.asked.every(subject, ASK_AGAIN, current.id):
        ctx.turn.notices.extend((host, replace(questions[host], id=current.id)) for host in awaited)
    return None


def answered(ctx: Context, host: str, report: Inspected) -> None:
    for each in ctx.leader.inspections.rounds.values():
        if each.id == report.id:
            each.answers[host], ctx.dirty = report, True
