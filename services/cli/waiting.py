"""Follow a command's work in the published state until it is over."""

import math
import time
from collections.abc import Callable

from reberth.events import commands
from reberth.events.client import Client
from reberth.events.commands import Command, Outcome
from reberth.events.errors import ReberthError, TimedOut
from reberth.events.facts import DrillEnded
from reberth.events.redis.log import Log
from reberth.events.redis.published import PublishedState
from reberth.events.redis.server import Unavailable
from reberth.events.support.text import listing
from reberth.services.cli.display.progress import Progress
from reberth.services.cli.verdict import Standing

POLL = 0.05


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def until(self, condition: Callable[[], object], otherwise: str, pause: float = POLL) -> None:
        while not condition():
            if self.left <= 0:
                raise TimedOut("timeout", otherwise)
            time.sleep(min(pause, max(self.left, 0)))


def wait(client: Client, command: Command, outcome: Outcome, deadline: Deadline) -> Standing:
    """An outage of Redis or of the controller is waited out, since the work resumes after it."""
    awaited = ["the answer to be published"]
    with Progress() as progress:
        while True:
            began = time.monotonic()
            try:
                if client.board.position() >= outcome.position:
                    standing = _look(client.board, outcome)
                    awaited = standing.awaited()
                    progress.show(standing, client.board.vitals())
                    if not awaited:
                        break
                progress.trouble(None if client.board.led() else "no controller leads")
            except Unavailable as error:
                progress.trouble(error.message)
            if deadline.left <= 0:
                message = f"still waiting for {listing(awaited)}; the work goes on"
                raise TimedOut("timeout", message)
            time.sleep(max(POLL, 3 * (time.monotonic() - began)))
    if outcome.plan and standing.plan is None:
        message = f"plan {outcome.plan} is no longer published; `reberth log` tells how it ended"
        raise ReberthError("plan-unknown", message)
    if isinstance(command, commands.Fence) and command.drill:
        events = Log(client.link).events(after=outcome.position)
        drills = (e for e in events if isinstance(e, DrillEnded) and e.host == command.host)
        standing.drill = next(drills, None)
    return standing


def _look(published: PublishedState, outcome: Outcome) -> Standing:
    """In the order in which things end, so that no later view is older than an earlier one."""
    hosts = {name: host for name in outcome.fences if (host := published.host(name))}
    plan = published.plan(outcome.plan) if outcome.plan else None
    armed = [
        n for n in outcome.releases if (host := published.host(n)) and host.watchdog == "armed"
    ]
    resources = published.resources(outcome.resources)
    return Standing(plan, resources, hosts, still_armed=armed, since=outcome.position)
