"""The checks and answers that command handlers share."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from reberth.events.commands import Outcome
from reberth.events.errors import Refused
from reberth.events.steps import Proposal, Refusal
from reberth.events.support.text import unknown
from reberth.services.controller.background import Stale, Task, planned
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.context import Context
from reberth.services.planner.situation import PlannerInput
from reberth.services.planner.verify import verify

T = TypeVar("T")

_TRIES = 4


def known(kind: str, name: str, members: Mapping[str, T]) -> T:
    if name not in members:
        raise unknown(kind, name, members)
    return members[name]


def require_armed(ctx: Context, dry_run: bool) -> None:
    if dry_run:
        return
    if ctx.state.doubt:
        message = "history may have been lost, so nothing is moved until every host has reported"
        raise Refused("history-doubted", message)
    if not ctx.state.armed:
        raise Refused("not-armed", "the pool only observes; `reberth arm` lets it act")


def plan_command(
    ctx: Context,
    prepare: Callable[[PlannerInput], Callable[[], T]],
    holds: Callable[[PlannerInput, T], bool],
) -> Task[T]:
    """Run the work that `prepare` returns in the background, and again if it comes back stale."""

    def still_holds(last_plan: int | None, now: PlannerInput, answer: T) -> bool:
        return last_plan in (None, ctx.state.last_plan) and holds(now, answer)

    for attempt in range(1, _TRIES + 1):
        before = ctx.situation(forgive=True)
        # Another plan may have spent the reserve, but a busy pool must still take commands.
        check = partial(still_holds, ctx.state.last_plan if attempt < _TRIES else None)
        with suppress(Stale):
            answer: T = yield from planned(ctx, before, prepare(before), check, forgive=True)
            return answer
    raise Refused("pool-busy", "the pool kept changing while this was planned; try again")


def still_valid(situation: PlannerInput, proposal: Proposal) -> bool:
    return bool(proposal.refused) or verify(situation, proposal.steps) is None


def refused(refusal: Refusal, proposal: Proposal) -> Decision:
    """The plan is shown all the same."""
    return Decision(Outcome(refused=refusal, proposal=proposal))


def nothing_to_do(message: str) -> Decision:
    return Decision(Outcome(message=message))


def movers(proposal: Proposal) -> tuple[str, ...]:
    return tuple(dict.fromkeys(step.resource for step in proposal.steps))
