"""Commands about failures and power: an operator steps in, or outside monitoring reports."""

from reberth.events import commands, facts
from reberth.events.commands import Outcome
from reberth.events.errors import Refused
from reberth.events.support.text import counted, listing
from reberth.services.controller.commands.dispatcher import Decision
from reberth.services.controller.commands.preconditions import known
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import attempts, power_on
from reberth.services.controller.health import excuses
from reberth.services.controller.hosts import agent_reports
from reberth.services.controller.resources import failures
from reberth.services.projector.devices import watchdog_timeout
from reberth.services.projector.state import Host


def cleanup(ctx: Context, command: commands.Cleanup) -> Decision:
    if command.host:
        known("host", command.host, ctx.state.hosts)
    resources = ctx.state.resources
    chosen = (
        [known("resource", command.resource, resources)] if command.resource else resources.values()
    )
    counts = [
        failure
        for resource in chosen
        for failure in resource.all_failures()
        if command.host in (None, failure.host) and command.op in (None, failure.op)
    ]

    def act() -> None:
        for failure in counts:
            failures.clear(ctx, failure, "an operator cleaned up")

    outcome = Outcome(
        message=f"cleared {counted(len(counts), 'fail count')}",
        changes=tuple(f"- {each.resource}: {each.rung}" for each in counts),
        resources=tuple(dict.fromkeys(each.resource for each in counts)),
    )
    return Decision(outcome, act)


def fence(ctx: Context, command: commands.Fence) -> Decision:
    name, host = command.host, known("host", command.host, ctx.state.hosts)
    switchable = attempts.can_switch(ctx, name, command.drill)
    if not switchable and (command.drill or not (watchdog_timeout(host) and host.alive)):
        remedy = f"switch it off by hand, then run `reberth confirm-off {name}`"
        raise Refused("no-fence-device", f"{name} has no fence device to use; {remedy}")
    if command.drill:
        _check_drill(ctx, name, host)

    def act() -> None:
        if command.drill:
            attempts.order(ctx, name, "drill", "a drill")
        else:
            attempts.order(ctx, name, "operator", "an operator asked for it")

    warnings = () if ctx.state.armed or not host.holds else ("not armed: nothing is recovered",)
    outcome = Outcome(
        message=f"fencing {name}", fences=(name,), resources=tuple(host.holds), warnings=warnings
    )
    return Decision(outcome, act)


def _check_drill(ctx: Context, name: str, host: Host) -> None:
    if host.state != "up" or name in ctx.liveness.silent or host.fencing or host.machine.blind:
        raise Refused("host-not-up", f"a drill needs {name} up and well, to see it fall silent")
    running = [*host.holds, *host.others]
    running += [each for each, to in ctx.index.arrivals.items() if to == name]
    if running:
        raise Refused("host-not-empty", f"{name} still has {listing(running)}; drain it first")


def confirm_off(ctx: Context, command: commands.ConfirmOff) -> Decision:
    name, host = command.host, known("host", command.host, ctx.state.hosts)
    beating = ctx.liveness.hears(name)
    if host.alive and beating and not command.force:
        message = f"{name} is sending heartbeats, so it is not off; --force says otherwise"
        raise Refused("host-is-up", message)
    if ctx.liveness.by_host[name].slot_advances and not command.force:
        message = f"{name} is writing to its slot, so it is not off; --force says otherwise"
        raise Refused("host-is-up", message)
    evidence = f"{command.actor or 'an operator'} confirmed it"

    def act() -> None:
        power_on.drop(ctx, name)
        attempts.prove(ctx, name, "confirm-off", evidence)

    return Decision(Outcome(message=f"{name} is taken to be off", resources=tuple(host.holds)), act)


def release_claims(ctx: Context, command: commands.ReleaseClaims) -> Decision:
    claims = list(known("host", command.host, ctx.state.hosts).claims)

    def act() -> None:
        for claim in claims:
            why = "an operator released the claim"
            ctx.record(facts.ClaimEnded(host=command.host, claim=claim, off=False, message=why))

    return Decision(Outcome(message=f"released {counted(len(claims), 'claim')}"), act)


def report_failure(ctx: Context, command: commands.ReportFailure) -> Decision:
    name, host = command.resource, command.host
    known("host", host, ctx.state.hosts)
    resource = known("resource", name, ctx.state.resources)
    if resource.wanted == "ignored":
        raise Refused("ignored", f"{name} is ignored, so its failures are not counted")
    if host not in resource.holds and (resource.holds or resource.last_host != host):
        raise Refused("not-held", f"{name} is not on {host}, so this failure is not counted")
    if why := excuses.for_posted(ctx, name, host):
        raise Refused("host-trouble", f"{why}, so this failure is not counted")

    def act() -> None:
        failures.fail(ctx, name, host, command.op, command.message, posted=True)

    return Decision(Outcome(message="counted", resources=(name,)), act, logged=False)


def report_alive(ctx: Context, command: commands.ReportAlive) -> Decision:
    name, host = command.host, known("host", command.host, ctx.state.hosts)
    if host.state == "fenced":
        raise Refused("host-fenced", f"{name} is fenced; only its own agent can bring it back")

    def act() -> None:
        if host.state == "unknown":
            ctx.record(facts.HostJoined(host=name, boot=0))
        agent_reports.sign_of_life(ctx, name)

    return Decision(Outcome(message="heard"), act, logged=False)
