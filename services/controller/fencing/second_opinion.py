"""Finds out while a host is up whether its hypervisor could be asked (safety rule 11)."""

from reberth.events.alerts import Alert
from reberth.events.drivers import hypervisor_among
from reberth.events.jobs import ASK_HYPERVISOR, HypervisorAsked, Job
from reberth.services.controller.context import Context
from reberth.services.controller.fencing import waits
from reberth.services.projector.state import Host

RETRY = 30.0
TRIES = 2  # Before an alert, since one slow answer is no fault.
_TOKEN = "check"


def is_wanted(ctx: Context, name: str, host: Host) -> bool:
    spec = ctx.state.spec
    askable = spec.hosts[name].uri and hypervisor_among(host.machine.drivers)
    return bool(askable) and spec.settings.second_opinion == "alert"


def decide(ctx: Context, name: str, host: Host) -> None:
    own = ctx.leader.second_opinion
    if not is_wanted(ctx, name, host):
        ctx.alert(Alert.NO_SECOND_OPINION, name, None)
    elif ctx.liveness.hears(name) and not host.machine.blind:
        period = waits.between_checks(name, ctx.state.spec.settings.fence_check or 3600)
        good = own.misses.get(name) == 0
        occasion = host.boot, ctx.state.spec.hosts[name].uri, good
        if own.asked.every(name, period if good else RETRY, occasion, background=True):
            ctx.turn.jobs.append(Job(ASK_HYPERVISOR, f"{name}/{_TOKEN}"))


def checked(ctx: Context, note: HypervisorAsked) -> None:
    name, misses = note.host, ctx.leader.second_opinion.misses
    if name not in ctx.state.hosts:
        return
    if note.domains is not None:
        misses[name] = 0
        ctx.alert(Alert.NO_SECOND_OPINION, name, None)
    elif note.problem or (note.token == _TOKEN and ctx.liveness.hears(name)):
        misses[name] = misses.get(name, 0) + 1
        if note.problem or misses[name] >= TRIES:
            why = note.problem or "it does not answer, though its agent does"
            ctx.alert(
                Alert.NO_SECOND_OPINION, name, f"the workers cannot ask {name} what it runs: {why}"
            )
    ctx.reconsider(name)
