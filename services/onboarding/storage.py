"""What `doctor` says of the slots, and of the watchdogs that lean on them."""

from collections.abc import Iterator
from functools import partial

from reberth.events.client import Client
from reberth.events.support.text import listing
from reberth.services.onboarding import asking, same_medium
from reberth.services.onboarding.findings import Finding
from reberth.services.projector.state import State


def examine(client: Client, state: State, timeout: float) -> Iterator[Finding]:
    for storage in state.spec.storage:
        if client.board.led():
            ask = partial(asking.inspect, client, timeout=timeout)
            yield from same_medium.Check(state, storage, ask).findings()
        else:
            message = f"{storage} was not checked: no controller leads"
            yield Finding("problem", "not-inspected", message, "Start one.", storage)
    yield from watchdogs(state)


def watchdogs(state: State) -> Iterator[Finding]:
    guarded = [name for name, host in state.spec.hosts.items() if host.watchdog]
    storage = state.spec.storage.values()
    if bare := [name for name in guarded if not any(each.serves(name) for each in storage)]:
        message = (
            f"an outage of Redis would pause the guests of {listing(bare)}: "
            "a watchdog with no slot is fed only while the controller is heard"
        )
        remedy = "Add [storage] to the pool file; `reberth adopt --into FILE` proposes it."
        yield Finding("warning", "watchdog-without-storage", message, remedy)
    for name in guarded:
        if state.hosts[name].machine.nowayout:
            message = (
                f"the watchdog of {name} has nowayout set, so it cannot be disarmed: "
                "if its agent stays stopped, the host resets"
            )
            remedy = "Load the watchdog's kernel module with nowayout=0, and reboot."
            yield Finding("warning", "nowayout", message, remedy, name)
