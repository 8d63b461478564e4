"""Switches a host on again after Reberth has switched it off (safety rule 5)."""

from reberth.events import facts
from reberth.events.jobs import ClaimAsked, Job
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import waits
from reberth.services.projector.state import Host

MOST, WITHIN = 3, 86400.0
SEND_AGAIN = 2.0


def after_fence(ctx: Context, name: str, host: Host) -> None:
    wanted = ctx.state.spec.settings.power_on and not (host.shutting_down or ctx.state.shut_down)
    in_service = host.service not in ("draining", "maintenance")
    if wanted and in_service and sum(ctx.age(at) < WITHIN for at in host.power_ons) < MOST:
        ctx.record(facts.PowerOnOrdered(host=name), host.cause)


def drop(ctx: Context, name: str) -> None:
    """Somebody may be about to open the machine up."""
    if ctx.state.hosts[name].power_on:
        ctx.record(facts.PowerOnDropped(host=name))


def _is_due(ctx: Context, name: str, host: Host) -> bool:
    """A migration to it may need it proven off once more, so that is settled first."""
    held = host.claims or host.expects or ctx.leader.power_on.back_off.running(name)
    # Format 1 left the flag set for good, and somebody may be working on that host by now.
    return host.power_on and bool(host.power_on_cause) and not held


def decide(ctx: Context, name: str, host: Host) -> None:
    own = ctx.leader.power_on
    if not host.power_on:
        own.tries.pop(name, None)
        own.back_off.cancel(name)
    elif _is_due(ctx, name, host) and own.sent.every(name, SEND_AGAIN):
        ctx.turn.jobs.append(Job("power-on", name))


def grant(ctx: Context, note: ClaimAsked) -> None:
    name, host, own = note.host, ctx.state.hosts.get(note.host), ctx.leader.power_on
    if host and _is_due(ctx, name, host):
        claim = facts.FenceClaimed(
            host=name, claim=note.claim, claimant=note.claimant, power_on=True
        )
        ctx.record(claim, host.power_on_cause)
        own.back_off.start(name, waits.before_retry(own.tries[name]), background=True)
        own.tries[name] += 1
