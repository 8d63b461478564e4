"""Each event of the log as a sentence that is safe to print."""

from collections.abc import Iterable, Mapping
from typing import assert_never

from reberth.events import facts
from reberth.events.health import Standing
from reberth.events.proofs import PROOFS
from reberth.events.slots import SLOT_VERDICTS
from reberth.events.steps import Step, Unplaced
from reberth.events.support.text import counted, duration, listing, printable

_SERVICE: dict[facts.Service, str] = {
    "open": "is open to resources again",
    "cordoned": "was cordoned",
    "draining": "is being drained",
    "maintenance": "is in maintenance",
    "standby": "was put on standby",
    "resting": "is resting",
}
_STANDINGS: dict[Standing, str] = {
    "unknown": "is no longer judged by {}",
    "well": "has {}",
    "absent": "has not reached {} since it booted",
    "failing": "has trouble with {}",
    "shared": "has trouble with {}, as most hosts have",
    "lost": "has lost {}",
}
_DEFINITION_ACTIONS: dict[facts.DefinitionAction, str] = {
    "make-persistent": "make {} persistent",
    "replace": "replace its definition of {} with the pool's",
    "undefine": "undefine what is left of {}",
}


def sentence(event: facts.Event) -> str:
    return printable(_wording(event))


def _wording(e: facts.Event) -> str:
    match e:
        case facts.LeaderElected():
            return f"{e.leader} became the leader"
        case facts.HistoryDoubted():
            return _because("History may be incomplete, so nothing gets a new holder", e.reason)
        case facts.HistoryTrusted():
            return "Every host is accounted for, and history is trusted again"
        case facts.PoolRestored():
            return "The log was restored from an export"
        case facts.PoolChanged():
            return _because("The pool changed", "; ".join(e.changes or _changes(e)))
        case facts.ModeSet():
            return "The pool was armed" if e.mode == "armed" else "The pool now only observes"
        case facts.CommandAccepted():
            verb = "forced" if e.forced else "ran"
            return _because(f"{e.actor or 'Someone'} {verb} `{e.command}`", e.reason)
        case facts.CommandRefused():
            reason = f" ({e.reason})" if e.reason else ""
            return f"{e.actor or 'Someone'} was refused `{e.command}`{reason}: {e.message}"
        case facts.Withheld(action=None):
            return f"An armed pool would do nothing more about {e.resource or e.host}"
        case facts.Withheld():
            return f"Only observing {e.resource or e.host}; an armed pool would act: {e.action}"
        case facts.AlertRaised():
            return f"Alert {e.code}: {e.message}"
        case facts.AlertCleared():
            return f"Alert {e.code} is over" + (f" for {e.subject}" if e.subject else "")
        case facts.AlertDelivered(problem=None):
            return f"The alert at #{e.alert} was delivered"
        case facts.AlertDelivered():
            return f"The alert at #{e.alert} could not be delivered: {e.problem}"

        case facts.HostJoined():
            return f"{e.host} joined" + (f", in boot {e.boot}" if e.boot else " by heartbeat alone")
        case facts.AgentRestarted():
            return f"The agent on {e.host} began incarnation {e.incarnation}"
        case facts.AgentLeft():
            return f"The agent on {e.host} said it was stopping; its resources run on"
        case facts.HostInventoried():
            return _because(f"{e.host} reported its inventory", "; ".join(_strangers(e)))
        case facts.HostLost():
            power = ", and its power reads off" if e.reads_off else ""
            return f"{e.host} is lost: silent for {duration(e.silent_for)}{power}"
        case facts.HostSilent(seconds=0):
            return f"{e.host} is sending heartbeats again"
        case facts.HostSilent():
            return f"{e.host} has been silent for {duration(e.seconds)}"
        case facts.ReturnWitnessed():
            return _because(
                f"{e.host} may take work", f"{e.by} knows of its return" if e.by else ""
            )
        case facts.HostBooting():
            return f"{e.host} may still be booting, as the other hosts have just done"
        case facts.HostShuttingDown():
            return f"{e.host} is shutting down"
        case facts.PowerOnOrdered():
            return f"{e.host} is to be switched on again"
        case facts.PowerOnDropped():
            return f"{e.host} is left off, as an operator has taken charge of it"
        case facts.FenceClaimed(power_on=True):
            return f"A worker on {e.claimant.hostname} takes the job of switching {e.host} on"
        case facts.ClaimEnded(on=True):
            return f"{e.host} was switched on"
        case facts.FailuresForgiven():
            hosts = listing(dict.fromkeys(host for host, _ in e.failures))
            return f"{e.resource} has nowhere else to run, and may be tried again on {hosts}"
        case facts.ResourceTraced():
            return f"{e.resource} last ran on {e.host}, as the agent there remembers"
        case facts.RestartAllowed():
            return f"{e.resource} may start again on {e.host} while history is in doubt"
        case facts.LeaseReset():
            return f"Lease {e.lease} is set back, as the clock was ahead"
        case facts.HostContested():
            who = "Two machines claim" if e.contested else "Only one machine still claims"
            return f"{who} the name {e.host}"
        case facts.HostReturned():
            return f"{e.host} was heard again"
        case facts.ServiceSet():
            return _because(f"{e.host} {_SERVICE[e.service]}", e.why)
        case facts.HostCondemned(resource=None):
            return f"{e.host} is no longer due to be fenced"
        case facts.HostCondemned():
            return f"{e.host} is to be fenced, because {e.resource} failed there"
        case facts.DeviceJudged():
            verdict = "is trusted" if e.verdict == "trusted" else "proves nothing"
            return _because(f"The fence device of {e.host} ({e.agent}) {verdict}", e.evidence)
        case facts.FenceOrdered():
            attempt = f" (attempt {e.tries})" if e.tries > 1 else ""
            return _because(f"Fencing of {e.host} was ordered{attempt}", e.why)
        case facts.FenceClaimed():
            return f"A worker on {e.claimant.hostname} began to fence {e.host}"
        case facts.ClaimEnded():
            if e.off:  # The proof that follows repeats the evidence.
                return f"The worker powered {e.host} off"
            return _because(f"The worker could not prove {e.host} off", e.message)
        case facts.FenceDropped():
            return _because(f"Fencing of {e.host} {'failed' if e.failed else 'was dropped'}", e.why)
        case facts.WatchdogRevoked():
            counted_off = f"it counts as off within {duration(e.wait)}"
            return _because(f"The watchdog lease of {e.host} was revoked; {counted_off}", e.why)
        case facts.RevocationWithdrawn():
            return _because(f"The watchdog lease of {e.host} is no longer revoked", e.why)
        case facts.WatchdogTermsSet(released=True):
            return f"The watchdog of {e.host} is to be disarmed"
        case facts.WatchdogTermsSet():
            slots = f", or its slot on {listing(e.slots)}" if e.slots else " alone"
            return f"The watchdog of {e.host} is to be fed on its lease{slots}"
        case facts.HostsVouchedFor():
            return f"The log has lost nothing about the watchdog of {listing(e.hosts)}"
        case facts.QuarantineLifted():
            return f"{e.host} was not counted as off, so it may leave its quarantine"
        case facts.SlotsAssigned():
            return f"Slots on shared storage were given to {listing(e.slots)}"
        case facts.SlotEchoed(by=None):
            return f"No other host can read the slot of {e.host} on {e.storage} any more"
        case facts.SlotEchoed():
            return f"{e.by} read back what {e.host} wrote to its slot on {e.storage}"
        case facts.SlotJudged():
            if e.verdict is None:
                return f"No host can say any more whether the slot of {e.host} advances"
            return _because(f"{e.host} is {SLOT_VERDICTS[e.verdict]}", e.evidence)
        case facts.PoisonOrdered():
            return f"The slot of {e.host} on {listing(e.storage)} is to be poisoned"
        case facts.HostFenced():
            return _because(f"{e.host} {PROOFS[e.proof].as_event}", e.evidence)
        case facts.DrillEnded():
            outcome = "passed" if e.passed else "failed"
            return _because(f"The fence drill of {e.host} {outcome}", e.message)

        case facts.ResourceWanted():
            return _because(f"{e.resource} is now meant to be {e.state}", e.why)
        case facts.RestartDue():
            return f"{e.resource} is due for a restart"
        case facts.Ordered():
            return _order(e)
        case facts.OrderEnded():
            return _because(_result(e), e.message)
        case facts.ResourceSeen(state="unknown"):
            return f"{e.host} cannot tell how {e.resource} is"
        case facts.ResourceSeen(paused=True):
            return f"{e.resource} was paused by a disk error on {e.host}"
        case facts.ResourceSeen():
            return f"{e.resource} was seen {e.state} on {e.host}"
        case facts.ResourceReleased():
            verb = "vanished from" if e.vanished else "is no longer on"
            return _because(f"{e.resource} {verb} {e.host}", e.why)
        case facts.SearchBegan():
            asked = "Every host" if e.reach == "everywhere" else "Every host that is up"
            return _because(f"{asked} is asked whether it has {e.resource}", e.why)
        case facts.SearchEnded():
            return f"The search for {listing(e.resources)} ended"
        case facts.MigrationFound():
            return f"{e.resource} was found migrating from {e.source} to {e.to}"
        case facts.MigrationEnded():
            verb = "moved" if e.arrived else "did not move"
            return f"{e.resource} {verb} from {e.source} to {e.to}"
        case facts.OpFailed():
            return f"{e.resource}: {e.rung}" + (f" ({e.message})" if e.message else "")
        case facts.FailuresCleared():
            return _because(f"The {e.op} failures of {e.resource} on {e.host} were cleared", e.why)
        case facts.ResourcePending():
            return _because(f"{e.resource} is pending", e.reason)
        case facts.ResourceRenamed():
            return f"{e.was} was renamed {e.resource}"
        case facts.WishJudged():
            verdict = f"is not met: {e.broken.how}" if e.broken else "is no longer broken"
            return f"The soft rule {e.rule} {verdict}"
        case facts.ReachSet() if e.lacks:
            lacks = listing(f"{host} ({lack})" for host, lack in e.lacks.items())
            return f"{e.resource} cannot run on {lacks}"
        case facts.ReachSet():
            return f"Every host has what {e.resource} needs"

        case facts.StorageJudged():
            standing = _STANDINGS[e.standing].format(f"the storage {e.storage}")
            return _because(f"{e.host} {standing}", e.evidence)
        case facts.UplinksJudged():
            return _because(f"{e.host} {_STANDINGS[e.standing].format('its uplinks')}", e.evidence)
        case facts.StorageLearned():
            return f"The disks of {e.resource} are on {listing(e.storage) or 'no declared storage'}"
        case facts.GuestHung():
            return _because(f"{e.resource} hangs on {e.host}", e.evidence)
        case facts.FailureExcused():
            return _because(f"The failed {e.op} of {e.resource} is not counted", e.why)

        case facts.DefinitionStored():
            return f"XML for {e.resource} was stored as {e.digest}"
        case facts.DefinitionLearned():
            return _because(f"{e.host} has the definition of {e.resource}", listing(_learned(e)))
        case facts.DefinitionOrdered():
            return f"{e.host} was told to {_DEFINITION_ACTIONS[e.action].format(e.resource)}"
        case facts.ShutOffListed():
            return f"Unprotected domains on {e.host}: {'; '.join(_shut_off(e))}"
        case facts.AutostartRestored(done=True):
            return f"{e.domain} has its autostart back on {e.host}"
        case facts.AutostartRestored():
            return f"{e.domain} needs no autostart on {e.host} any more"

        case facts.PlanMade():
            why = f"; {e.why}" if e.why else ""
            steps = f"{_steps(e.steps)}{_unplaced(e.unplaced)}{_figures(e)}"
            return f"Plan {e.plan} ({e.kind}{why}): {steps}"
        case facts.PlanExtended():
            return f"Plan {e.plan} goes on: {_steps(e.steps)}{_unplaced(e.unplaced)}"
        case facts.StepEnded():
            outcome = {"done": "is done", "failed": "failed", "dropped": "was dropped"}[e.outcome]
            return _because(f"The step of plan {e.plan} for {e.resource} {outcome}", e.reason)
        case facts.StepDeferred():
            return _because(f"The step of plan {e.plan} for {e.resource} waits", e.reason)
        case facts.PlanCancelled():
            return _because(f"Plan {e.plan} was cancelled", e.why)
        case facts.PlanEnded():
            return f"Plan {e.plan} ended, {e.outcome}{_unplaced(e.unplaced)}"

        case facts.ShutdownBegan():
            within = f", within {duration(e.deadline)}" if e.deadline else ""
            return f"The site is being shut down{within}"
        case facts.HostReadyForOff():
            return f"{e.host} " + ("may be powered off" if e.ready else "is back from the shutdown")
        case facts.StartupBegan():
            return f"The site is being started, and waits up to {duration(e.wait)} for each host"
        case facts.SiteOpened():
            return _because("Work may begin", f"{listing(e.by) or 'no host'} stored the startup")
        case facts.StartupEnded():
            return "Nothing is kept stopped for the shutdown any more"

        case facts.LeaseReserved():
            return _because(f"The lease {e.lease} reserved {listing(e.hosts) or 'no host'}", e.why)
        case facts.LeaseStarted():
            return f"The lease {e.lease} started on {listing(e.hosts)}"
        case facts.LeaseEnded():
            return _because(f"The lease {e.lease} ended, and its hosts are shared again", e.why)
        case _:
            assert_never(e)


def _because(fact: str, why: str) -> str:
    return f"{fact}: {why}" if why else fact


def _changes(event: facts.PoolChanged) -> Iterable[str]:
    if event.settings is not None:
        yield "new settings"
    sections: dict[str, Mapping[str, object]] = {
        "storage": event.storage,
        "host": event.hosts,
        "resource": event.resources,
        "rule": event.rules,
        "lease": event.leases,
    }
    for kind, members in sections.items():
        for verb, gone in (("set", False), ("removed", True)):
            if names := [name for name, spec in members.items() if (spec is None) == gone]:
                yield f"{kind}{'s' if len(names) > 1 else ''} {listing(names, 4)} {verb}"


def _learned(event: facts.DefinitionLearned) -> Iterable[str]:
    edits = f" ({', '.join(event.changes)})" if event.changes else ""
    if event.xml is not None:
        yield (
            f"domain {event.domain} "
            + ("was changed there" if event.edited else "is defined")
            + edits
        )
    if event.live_disks is not None:
        yield (
            "its disks "
            + ("differ from" if event.live_disks else "are")
            + " those of its next boot"
        )
    if event.snapshots is not None:
        yield f"it has {counted(len(event.snapshots), 'snapshot')}"


def _strangers(event: facts.HostInventoried) -> Iterable[str]:
    for state, gone in (("running", False), ("gone", True)):
        if names := [name for name, seen in event.others.items() if (seen is None) == gone]:
            yield f"{counted(len(names), 'unmanaged domain')} {state} ({listing(names, 4)})"


def _shut_off(event: facts.ShutOffListed) -> Iterable[str]:
    for state, gone in (("shut off", False), ("started, protected or undefined", True)):
        if names := [name for name, seen in event.domains.items() if (seen is None) == gone]:
            yield f"{listing(names, 4)} {state}"


def _order(event: facts.Ordered) -> str:
    task = {
        "migrate": f"migrate {event.resource} to {event.peer}",
        "watch": f"look for {event.resource} and watch it",
        "forget": f"leave {event.resource} unmanaged",
    }.get(event.op, f"{event.op} {event.resource}")
    return f"{event.host} was ordered to {task}" + " and drop its queued writes" * event.discard


def _result(event: facts.OrderEnded) -> str:
    what = f"The {event.op} of {event.resource} on {event.host}"
    if event.result == "unreachable":
        return f"{what} could not reach its driver"
    if event.result != "ok":
        return f"{what} {'failed' if event.result == 'failed' else 'was interrupted'}"
    if event.op == "watch":
        return f"{event.host} found {event.resource} {event.state}"
    if event.op == "forget":
        return f"{event.host} no longer manages {event.resource}"
    if event.op == "migrate":
        return f"{event.host} finished sending {event.resource}"
    return f"{event.resource} {'started' if event.op == 'start' else 'stopped'} on {event.host}"


def _steps(steps: tuple[Step, ...]) -> str:
    def spelt(step: Step) -> str:
        where = {"start": f"on {step.to}", "stop": f"on {step.source}"}
        why = f" for {step.room_for}" if step.room_for else ""
        return f"{step.op} {step.resource} {where.get(step.op, f'to {step.to}')}{why}"

    return listing(map(spelt, steps), 4) or "no steps"


def _figures(plan: facts.PlanMade) -> str:
    reasons = [f"; {listing(each.resources)}: {each.reason}" for each in plan.advice[:4]]
    busy = listing((f"{host} at {share:.0%}" for host, share in plan.busy.items()), 4)
    return "".join(reasons) + (f"; busy: {busy}" if busy else "")


def _unplaced(unplaced: tuple[Unplaced, ...]) -> str:
    return f"; no place for {listing((u.resource for u in unplaced), 4)}" if unplaced else ""
