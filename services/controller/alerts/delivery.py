"""Has the workers deliver each alert, and its end, trying again until they have."""

from itertools import islice

from reberth.events import facts
from reberth.events.jobs import Job, Notified
from reberth.services.controller.context import Context

TRIES = 10
LOST = 120.0  # A job that has said nothing for this long is issued again.
AT_ONCE = 100


def decide(ctx: Context) -> None:
    for position in islice(ctx.state.outbox, AT_ONCE):
        if ctx.leader.delivery.sent.every(str(position), LOST, background=True):
            ctx.turn.jobs.append(Job("notify", str(position)))


def notified(ctx: Context, note: Notified) -> None:
    if note.position not in ctx.state.outbox:
        return
    tries = ctx.leader.delivery.tries
    tries[note.position] += 1
    if note.problem and tries[note.position] < TRIES:
        wait = 2.0 ** (tries[note.position] - 1)
        ctx.leader.delivery.sent.start(str(note.position), wait, background=True)
        return
    del tries[note.position]
    ctx.leader.delivery.sent.cancel(str(note.position))
    ctx.record(facts.AlertDelivered(alert=note.position, problem=note.problem), note.position)
