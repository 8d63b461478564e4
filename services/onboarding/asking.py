"""Questions for the agents. They go through the controller, as only it may address them."""

from reberth.events.client import Client
from reberth.events.commands import Command, Inspect, Outcome
from reberth.events.errors import ReberthError, Refused
from reberth.events.redis import inboxes
from reberth.events.reports import Inspected
from reberth.services.actor import signed


def inspect(client: Client, question: Inspect, timeout: float) -> dict[str, Inspected]:
    """Hosts that do not answer in time are left out."""
    outcome = ask(client, question, timeout)
    return inboxes.inspections(client.link, outcome.id, question.hosts, timeout)


def ask(client: Client, command: Command, timeout: float) -> Outcome:
    if not client.board.led():
        raise ReberthError("no-leader", "no controller leads; run `reberth up` first")
    outcome = client.ask(signed(command), timeout)
    if outcome.refused:
        raise Refused(outcome.refused.code, outcome.refused.message)
    return outcome
