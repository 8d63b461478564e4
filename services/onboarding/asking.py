"""Questions for agents and workers. They go through the controller, which alone addresses them."""

from reberth.events.client import Client
from reberth.events.commands import Command, Inspect, Outcome
from reberth.events.errors import ReberthError, Refused
from reberth.events.redis import inboxes
from reberth.events.reports import Inspected
from reberth.services.actor import signed
from reberth.workers.jobs.requests import Tryout


def inspect(client: Client, question: Inspect, timeout: float) -> dict[str, Inspected]:
    """Hosts that do not answer in time are left out."""
    outcome = ask(client, question, timeout)
    return inboxes.inspections(client.link, outcome.id, question.hosts, timeout)


def try_out(client: Client, hosts: tuple[str, ...], timeout: float) -> dict[str, Tryout]:
    """Hosts that no worker has tried in time are left out."""
    from reberth.workers import tryouts  # It loads rq, which only `doctor` needs.

    outcome = ask(client, Inspect(hosts=hosts, by_workers=True), timeout)
    return tryouts.collect(client.link, outcome.id, hosts, timeout)


def ask(client: Client, command: Command, timeout: float) -> Outcome:
    if not client.board.led():
        raise ReberthError("no-leader", "no controller leads; run `reberth up` first")
    outcome = client.ask(signed(command), timeout)
    if outcome.refused:
        raise Refused(outcome.refused.code, outcome.refused.message)
    return outcome
