"""Long planner runs use background threads, while the control loop goes on.

A task is a generator. It gets each slow result with `yield from planned(...)`, which raises
`Stale` if the pool has changed too much meanwhile.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from reberth.events.alerts import Alert
from reberth.services.controller.context import Context
from reberth.services.controller.leader_state import PeriodicTask
from reberth.services.controller.turn import BackgroundResult
from reberth.services.planner.situation import PlannerInput
from reberth.services.projector.resource_status import status_of

T = TypeVar("T")
Task = Generator[Callable[[], Any], Any, T]


class Stale(Exception):
    """The result was planned for a pool that is no longer so."""


def planned(
    ctx: Context,
    before: PlannerInput,
    work: Callable[[], T],
    still_holds: Callable[[PlannerInput, T], bool] = lambda now, result: True,
    *,
    forgive: bool = False,
) -> Task[T]:
    """`work` is pure, and reads only `before`. `forgive` is as it was for `ctx.situation`."""
    revision = ctx.revision
    result: T = yield work
    if ctx.revision != revision:
        now = ctx.situation(forgive)
        if (
            now.spec is not before.spec
            or now.leases != before.leases
            or not still_holds(now, result)
        ):
            raise Stale
    return result


def submit(
    ctx: Context,
    task: Task[T],
    done: Callable[[T], None],
    failed: Callable[[Exception], None],
    *,
    urgent: bool = True,
) -> None:
    """A task changes nothing, so whatever it raises can go to `failed`. Only `done` acts."""

    def resume(result: BackgroundResult) -> None:
        try:
            work = task.throw(result.error) if result.error else task.send(result.value)
        except StopIteration as end:
            done(end.value)
        except Exception as error:
            failed(error)
        else:
            ctx.in_background(work, resume, urgent)

    resume(BackgroundResult(0, None))


def run(ctx: Context, periodic: PeriodicTask, task: Task[T], act: Callable[[T], None]) -> None:
    """One run of a periodic task. After a stale result it is due again, as the pool has changed."""

    def done(result: T) -> None:
        periodic.running = False
        ctx.alert(Alert.INTERNAL_ERROR, periodic.name, None)
        act(result)

    def failed(error: Exception) -> None:
        periodic.running = False
        if not isinstance(error, Stale):
            message = f"the {periodic.name} could not be worked out: {error!r}"
            ctx.alert(Alert.INTERNAL_ERROR, periodic.name, message)

    periodic.running = True
    submit(ctx, task, done, failed, urgent=periodic.urgent)


def pause_for(ctx: Context) -> float:
    """A larger pool takes longer to plan for, so it is planned for less often."""
    return 1.0 + len(ctx.state.resources) // 5000


def settling(ctx: Context) -> frozenset[str]:
    """Resources that cannot be moved only because something is happening to them."""
    state, index = ctx.state, ctx.index
    busy = (*index.pinned, *index.arrivals)
    return frozenset(name for name in busy if not status_of(state, state.resources[name]).settled)
