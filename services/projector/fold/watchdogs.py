"""Events about watchdogs, quarantines and slots."""

from msgspec.structs import replace

from reberth.events import facts
from reberth.events.slots import WatchdogTerms
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import State

folds = Folds()


@folds.on
def _revoked(state: State, event: facts.WatchdogRevoked) -> None:
    host = state.host(event.host)
    host.revoked = event
    if event.v < 2:
        host.fencing = host.fence_failed = None


@folds.on
def _revocation_withdrawn(state: State, event: facts.RevocationWithdrawn) -> None:
    host = state.host(event.host)
    host.revoked, host.poisoned = None, False


@folds.on
def _poison_ordered(state: State, event: facts.PoisonOrdered) -> None:
    host = state.host(event.host)
    host.poisoned, host.revoked = True, host.revoked and replace(host.revoked, withdrawable=False)


@folds.on
def _terms_set(state: State, event: facts.WatchdogTermsSet) -> None:
    state.host(event.host).terms = WatchdogTerms(event.position, event.slots, event.released)


@folds.on
def _vouched_for(state: State, event: facts.HostsVouchedFor) -> None:
    for host in map(state.host, event.hosts):
        host.unsure = None


@folds.on
def _quarantine_lifted(state: State, event: facts.QuarantineLifted) -> None:
    state.host(event.host).resumed = True


@folds.on
def _slots_assigned(state: State, event: facts.SlotsAssigned) -> None:
    state.slots_pool = event.pool
    for name, slot in event.slots.items():
        state.host(name).slot = state.last_slot = slot


@folds.on
def _slot_echoed(state: State, event: facts.SlotEchoed) -> None:
    host = state.host(event.host)
    if event.by:
        host.echoed[event.storage] = None
    else:
        del host.echoed[event.storage]


@folds.on
def _slot_judged(state: State, event: facts.SlotJudged) -> None:
    host = state.host(event.host)
    host.slot_verdict, host.cause = event if event.verdict else None, event.position
    state.touched.resources |= host.holds
