"""Questions for agents and workers. They go through the controller, which alone addresses them."""

from collections.abc import Sequence

from reberth.events.client import Client
from reberth.events.commands import Command, Inspect, Outcome
from reberth.events.errors import ReberthError, Refused
from reberth.events.redis import inboxes
from reberth.events.reports import Inspected
from reberth.services.actor import signed
from reberth.workers.jobs.requests import Tryout

_AT_ONCE = 20


def inspect(client: Client, question: Inspect, timeout: float) -> dict[str, Inspected]:
    """Hosts that do not answer in time are left out."""
    return inspect_all(client, [question], timeout)


def inspect_all(
    client: Client, questions: Sequence[Inspect], timeout: float
) -> dict[str, Inspected]:
    """Several at a time, but not so many that an answer is gone before it is read."""
    answers: dict[str, Inspected] = {}
    for start in range(0, len(questions), _AT_ONCE):
        ids: dict[str, str] = {}
        for question in questions[start : start + _AT_ONCE]:
            ids |= dict.fromkeys(question.hosts, ask(client, question, timeout).id)
        answers |= inboxes.inspections(client.link, ids, timeout)
    return answers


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
