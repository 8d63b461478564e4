"""Events about storage, uplinks and hung guests."""

from msgspec.structs import replace

from reberth.events import facts
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import Host, State

folds = Folds()

REMEMBERED = 8  # Resets, per guest.


@folds.on
def _storage_judged(state: State, event: facts.StorageJudged) -> None:
    host = state.host(event.host)
    state.touched.resources |= host.holds
    if event.standing == "unknown":
        host.storage.pop(event.storage, None)
    else:
        host.storage[event.storage] = event


@folds.on
def _uplinks_judged(state: State, event: facts.UplinksJudged) -> None:
    state.host(event.host).uplinks = None if event.standing == "well" else event


def begin_boot(host: Host) -> None:
    """A new boot has reached no storage yet, and is not trusted with what the last one lacked."""
    for name in list(host.storage):
        begin_anew(host, name)


def begin_anew(host: Host, storage: str) -> None:
    """It has yet to reach that storage, so a fault there is no loss."""
    verdict = host.storage.get(storage)
    if verdict and verdict.standing == "well":
        del host.storage[storage]
    elif verdict:
        host.storage[storage] = replace(verdict, standing="absent")


@folds.on
def _storage_learned(state: State, event: facts.StorageLearned) -> None:
    state.resource(event.resource).storage = event.storage


@folds.on
def _guest_hung(state: State, event: facts.GuestHung) -> None:
    if event.reset:
        resource = state.resource(event.resource)
        resource.resets = [*resource.resets, event.at][-REMEMBERED:]


@folds.on
def _failure_excused(state: State, event: facts.FailureExcused) -> None:
    resource = state.resource(event.resource)
    hold = resource.holds[event.host]
    hold.failures += event.monitors
    if event.op == "start" or (event.op == "stop" and hold.state != "running"):
        hold.verdict, resource.cause = hold.verdict or "evict", event.position
    if event.op == "stop" and not hold.verdict:
        hold.room_for = None
