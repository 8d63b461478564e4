"""Takes commands one at a time, in order, so that no two of them spend the same room."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.commands import Command, Outcome
from reberth.events.errors import BadInput, ReberthError
from reberth.events.steps import Refusal
from reberth.services.controller.background import Task, submit
from reberth.services.controller.commands.as_typed import (
    as_typed,
    first_few,
    named_hosts,
    named_resources,
    shortened,
)
from reberth.services.controller.context import Context
from reberth.services.controller.guests import protect_new
from reberth.services.controller.hosts import membership

_LONGEST_LOGGED = 2000  # Characters of a refusal.
_LONGEST_ANSWERED = 20_000


@dataclass(frozen=True)
class Decision:
    """A handler changes nothing itself. `act` runs once the command is logged as accepted."""

    outcome: Outcome
    act: Callable[[], int | None] | None = None  # Returns the plan that it made, if any.
    logged: bool = True  # False for a report, which leaves an event only if it changes something.


# None: it waits for the hosts, on a timer, and is to be called again.
Handler = Callable[[Context, Any], Decision | Task[Decision] | None]


class Dispatcher:
    def __init__(self, ctx: Context, handlers: Mapping[type, Handler]) -> None:
        self._ctx = ctx
        self._handlers = handlers
        self._queue: deque[Command] = deque()
        self._busy = False
        self._waiting = False
        self._own: Command | None = None  # The controller's, whose answer nobody waits for.

    def receive(self, command: Command) -> None:
        self._queue.append(command)

    @property
    def idle(self) -> bool:
        return not self._queue

    def serve(self) -> None:
        self._waiting = False
        if not self._queue and (own := protect_new.next_command(self._ctx)):
            self._own = own
            self.receive(own)
        while self._queue and not (self._busy or self._waiting):
            self._busy = True
            submit(self._ctx, self._consider(self._queue[0]), self._conclude, self._refuse)

    def _consider(self, command: Command) -> Task[Decision | None]:
        decision = self._handlers[type(command)](self._ctx, command)
        if decision is None or isinstance(decision, Decision):
            return decision
        return (yield from decision)

    def _refuse(self, error: Exception) -> None:
        """Even for a bug: left in the stream, the command would bring down every leader in turn."""
        refusal = Refusal("internal-error", repr(error))
        if isinstance(error, ReberthError):
            refusal = Refusal(error.code, error.message)
        self._conclude(Decision(Outcome(refused=refusal, bad_input=isinstance(error, BadInput))))

    def _conclude(self, decision: Decision | None) -> None:
        self._busy, self._waiting = False, decision is None
        if decision is None:
            return
        command, outcome = self._queue.popleft(), decision.outcome
        if refusal := outcome.refused:  # It may quote the command, and is kept for a day.
            refusal = replace(refusal, message=shortened(refusal.message, _LONGEST_ANSWERED))
            outcome = replace(outcome, refused=refusal)
            decision = Decision(outcome)
        if not command.dry_run:
            outcome = self._carry_out(command, decision)
        if command is not self._own:
            answer = replace(outcome, id=command.id, position=self._ctx.state.position)
            self._ctx.turn.outcomes.append(answer)

    def _carry_out(self, command: Command, decision: Decision) -> Outcome:
        ctx, outcome = self._ctx, decision.outcome
        actor = command.actor or "unknown"
        if refusal := outcome.refused:
            told = _as_logged(command)
            told |= {key: first_few(told[key]) for key in ("hosts", "resources")}
            message = shortened(refusal.message, _LONGEST_LOGGED)
            with ctx.because(None, actor):
                ctx.record(facts.CommandRefused(code=refusal.code, message=message, **told))
            return outcome
        accepted = None
        if decision.logged:
            with ctx.because(None, actor):
                accepted = ctx.record(
                    facts.CommandAccepted(forced=command.force, **_as_logged(command))
                )
        with ctx.because(accepted, actor):
            plan = decision.act() if decision.act else None
        membership.follow(ctx)
        return replace(outcome, plan=plan or outcome.plan)


def _as_logged(command: Command) -> dict[str, Any]:
    return {
        "id": command.id,
        "command": as_typed(command),
        "reason": command.reason,
        "hosts": named_hosts(command),
        "resources": named_resources(command),
    }
