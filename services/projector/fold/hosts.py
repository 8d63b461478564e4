"""Events about hosts: boots, silence, fencing and service."""

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.proofs import PROOFS
from reberth.events.slots import WatchdogTerms
from reberth.services.projector.fold import health
from reberth.services.projector.fold.pool import lease_of, merged
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import Claim, Fencing, Host, Search, State

folds = Folds()

REMEMBERED = 8  # Retired boot ids and losses, per host.


def _with_resources(state: State, name: str) -> Host:
    """A host whose change also changes what can be said of its resources."""
    host = state.host(name)
    state.touched.resources |= host.holds | host.expects
    return host


def _unseen_arrivals(state: State, name: str) -> set[str]:
    """Guests on their way to a host whose agent may know nothing of them."""
    holds = {each: state.resources[each].holds.get(name) for each in state.hosts[name].expects}
    return {
        each for each, hold in holds.items() if not hold or hold.state in ("unknown", "stopped")
    }


@folds.on
def _joined(state: State, event: facts.HostJoined) -> None:
    host = _with_resources(state, event.host)
    host.state, host.cause = "up", event.position
    host.boot, host.incarnation, host.last_report = event.boot, event.incarnation, -1
    host.boot_id, host.identity = event.boot_id, event.identity
    host.longest_lease = lease_of(state.spec.settings, event)
    host.terms, host.unsure, host.echoed, host.slot_verdict = WatchdogTerms(), None, {}, None
    host.poisoned = host.resumed = False
    host.agent_left = host.power_on = host.watchdog_armed = host.shutting_down = False
    host.silent_for, host.booting, host.away_in_doubt = 0.0, False, False
    host.returned = event.position if event.was_away else host.returned
    health.begin_boot(host)
    host.fencing = host.fence_failed = host.condemned = host.revoked = None


@folds.on
def _witnessed(state: State, event: facts.ReturnWitnessed) -> None:
    state.host(event.host).returned = 0


@folds.on
def _agent_restarted(state: State, event: facts.AgentRestarted) -> None:
    host = _with_resources(state, event.host)
    host.incarnation, host.agent_left, host.shutting_down = event.incarnation, False, False
    host.last_report = -1


@folds.on
def _agent_left(state: State, event: facts.AgentLeft) -> None:
    host = _with_resources(state, event.host)
    host.agent_left = True
    # An agent that knows of nothing that it leaves behind disarms its watchdog.
    if not host.others and host.holds.keys() <= _unseen_arrivals(state, event.host):
        host.machine, host.watchdog_armed = replace(host.machine, watchdog=None), False


@folds.on
def _inventoried(state: State, event: facts.HostInventoried) -> None:
    host = _with_resources(state, event.host) if event.machine else state.host(event.host)
    host.machine = event.machine or host.machine
    if host.machine.quarantined and not host.watchdog_armed:  # The log has lost its arming.
        host.unsure = 0
    host.watchdog_armed |= host.machine.watchdog is not None
    host.watchdog_armed &= host.is_guarded or host.machine.nowayout or host.machine.quarantined
    host.resumed &= host.machine.quarantined
    host.others = merged(host.others, event.others)
    host.left_running |= dict.fromkeys(event.left_running)
    state.generation = max(state.generation, event.generation)


@folds.on
def _shut_off_listed(state: State, event: facts.ShutOffListed) -> None:
    host = state.host(event.host)
    host.shut_off = merged(host.shut_off, event.domains)


@folds.on
def _silent(state: State, event: facts.HostSilent) -> None:
    host = state.host(event.host)
    host.silent_for, host.booting = event.seconds, host.booting and bool(event.seconds)


@folds.on
def _booting(state: State, event: facts.HostBooting) -> None:
    host = state.host(event.host)
    host.silent_for, host.booting = 0.0, True


@folds.on
def _shutting_down(state: State, event: facts.HostShuttingDown) -> None:
    host = state.host(event.host)
    host.shutting_down, host.cause = True, event.position


@folds.on
def _lost(state: State, event: facts.HostLost) -> None:
    host = _with_resources(state, event.host)
    host.state, host.cause, host.fence_failed = "lost", event.position, None


@folds.on
def _returned(state: State, event: facts.HostReturned) -> None:
    host = _with_resources(state, event.host)
    host.state, host.cause, host.fence_failed = "up", event.position, None
    host.silent_for, host.booting, host.slot_verdict = 0.0, False, None


@folds.on
def _contested(state: State, event: facts.HostContested) -> None:
    state.host(event.host).contested = event.contested


@folds.on
def _service_set(state: State, event: facts.ServiceSet) -> None:
    host = state.host(event.host)
    host.service, host.service_why = event.service, event.why
    if event.service == "open":
        host.away, host.losses = {}, []


@folds.on
def _condemned(state: State, event: facts.HostCondemned) -> None:
    host = state.host(event.host)
    host.condemned, host.cause, host.fence_failed = event.resource, event.position, None


@folds.on
def _device_judged(state: State, event: facts.DeviceJudged) -> None:
    state.host(event.host).devices[event.device] = event.verdict


@folds.on
def _fence_ordered(state: State, event: facts.FenceOrdered) -> None:
    host = state.host(event.host)
    host.fencing, host.fence_failed, host.power_on = Fencing(event), None, False


@folds.on
def _fence_claimed(state: State, event: facts.FenceClaimed) -> None:
    host = state.host(event.host)
    when = event.position, event.at
    if event.power_on:
        host.claims[event.claim] = Claim(event.claimant, host.boot, "power-on", *when)
    elif fencing := host.fencing:
        fencing.claim, order = event.claim, fencing.order
        host.claims[event.claim] = Claim(
            event.claimant, order.boot, order.kind, *when, order.was_on
        )


@folds.on
def _claim_ended(state: State, event: facts.ClaimEnded) -> None:
    host = state.host(event.host)
    del host.claims[event.claim]
    host.power_on &= not event.on
    if host.fencing and host.fencing.claim == event.claim:
        host.fencing.off, host.fencing.devices = event.off, event.devices


@folds.on
def _fence_dropped(state: State, event: facts.FenceDropped) -> None:
    host = state.host(event.host)
    host.fencing, host.fence_failed = None, event.why if event.failed else None
    if event.failed and event.v < 2:  # Since then devices and watchdog are tried side by side.
        host.revoked = None


@folds.on
def _drill_ended(state: State, event: facts.DrillEnded) -> None:
    host = state.host(event.host)
    host.fencing, host.power_on = None, True
    host.power_on_cause = event.position if event.v >= 2 else 0


@folds.on
def _power_on_ordered(state: State, event: facts.PowerOnOrdered) -> None:
    host = state.host(event.host)
    host.power_on, host.power_on_cause = True, event.position
    host.power_ons = [*host.power_ons, event.at][-REMEMBERED:]


@folds.on
def _power_on_dropped(state: State, event: facts.PowerOnDropped) -> None:
    state.host(event.host).power_on = False


@folds.on
def _fenced(state: State, event: facts.HostFenced) -> None:
    host = _with_resources(state, event.host)
    if event.boot != host.boot:  # Proof about one boot says nothing about the next.
        return
    if host.alive:
        host.retired = [*host.retired, host.boot_id][-REMEMBERED:]
    drilled = host.fencing and host.fencing.order.kind == "drill"
    if (
        host.state == "lost"
        and host.service != "maintenance"
        and not (drilled or host.ready_for_off or host.shutting_down)
    ):
        host.losses = [*host.losses, event.at][-REMEMBERED:]
    host.state, host.proof, host.cause = "fenced", event.proof, event.position
    host.fencing = host.fence_failed = host.revoked = host.withheld = None
    host.unsure, host.slot_verdict, host.poisoned = None, None, False
    host.others, host.left_running, host.silent_for, host.booting = {}, {}, 0.0, False
    proof = PROOFS[event.proof]
    if proof.was_down and not (proof.rests_on_agent and _unseen_arrivals(state, event.host)):
        host.off_since = max(host.off_since, event.since or event.position)
    search = Search("nearby", f"{event.host} was fenced")
    for resource in map(state.resource, host.holds):
        del resource.holds[event.host]
        resource.cause = event.position
        resource.search = resource.search or search
        migration = resource.migration
        resource.orphaned = bool(migration) or not resource.holds
        if migration and migration.source == event.host and not migration.sealed:
            migration.sealed = event.position
    host.holds = {}
