"""Default policy never gives up on a resource, and says so while it keeps trying."""

from reberth.events import facts
from reberth.events.alerts import Alert
from reberth.events.facts import OpFailed
from reberth.services.controller.context import Context
from reberth.services.controller.resources import failures, restart_policy
from reberth.services.projector.state import Resource


def decide(ctx: Context, name: str, resource: Resource) -> None:
    barring = _barring(ctx, name, resource)
    if barring and ctx.state.armed:
        _forgive_when_due(ctx, name, barring)
    recent = [each for each in resource.all_failures() if failures.is_recent(ctx, each)]
    if recent:
        calm_in = min(restart_policy.recent_for(each) - ctx.age(each.at) for each in recent)
        ctx.leader.retries.calm.start(name, calm_in, background=True)
    retried = _latest([*barring, *(each for each in recent if _is_retried(resource, each))])
    ctx.alert(
        Alert.RESOURCE_RETRYING, name, _in_words(retried) if retried else None, resource.cause
    )
    looping = resource.should_run and any(map(_is_crash_loop, recent))
    message = f"{name} keeps failing soon after it starts, so each restart waits longer"
    ctx.alert(Alert.CRASH_LOOP, name, message if looping else None, resource.cause)


def _barring(ctx: Context, name: str, resource: Resource) -> list[OpFailed]:
    """The failures that default policy holds against a resource that has nowhere to run."""
    stuck = (resource.pending or resource.halted) and resource.wanted == "started"
    if not stuck or resource.holds or resource.search:
        return []
    spec = ctx.state.spec.resources[name]
    return [each for each in resource.all_failures() if restart_policy.is_forgivable(spec, each)]


def _forgive_when_due(ctx: Context, name: str, barring: list[OpFailed]) -> None:
    wait = max(restart_policy.forgiven_after(each) - ctx.age(each.at) for each in barring)
    if wait > 0:
        ctx.leader.retries.due.start(name, wait, background=True)
        return
    forgiven = tuple((each.host, each.op) for each in barring)
    ctx.record(facts.FailuresForgiven(resource=name, failures=forgiven), barring[-1].position)


def _is_retried(resource: Resource, failure: OpFailed) -> bool:
    if failure.op == "stop":
        hold = resource.holds.get(failure.host)
        owed = hold is not None and (hold.verdict == "evict" or failure.storage_lost)
        return failure.action == "restart" and owed
    again = failure.op == "start" and (failure.action == "retry" or failure.streak > 1)
    return again and resource.wanted == "started" and not resource.halted and not resource.seen_on


def _is_crash_loop(failure: OpFailed) -> bool:
    restarted = failure.op == "monitor" and failure.action == "restart"
    return restarted and failure.streak >= restart_policy.CRASH_LOOP


def _latest(found: list[OpFailed]) -> OpFailed | None:
    return max(found, key=lambda each: each.position, default=None)


def _in_words(failure: OpFailed) -> str:
    verb = "be stopped" if failure.op == "stop" and failure.action == "restart" else "run"
    said = failure.message and f": {failure.message}"
    return f"{failure.resource} cannot {verb}, and is tried again and again{said}"
