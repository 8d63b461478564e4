"""Which of a host's fence devices may be called, and whose "off" counts (safety rule 4)."""

from reberth.events.devices import key_of
from reberth.events.spec import Device, FenceLevel
from reberth.services.projector.index import index_of
from reberth.services.projector.state import Host, State


def fit_levels(state: State, name: str) -> tuple[FenceLevel, ...]:
    """The power levels, less those with a device that `apply` would refuse."""
    unfit = [each.device for each in index_of(state).unfit.get(name, ())]
    return tuple(
        level
        for level in state.spec.hosts[name].fence
        if level.devices and not any(device in unfit for device in level.devices)
    )


def fit_devices(state: State, name: str) -> dict[str, Device]:
    return {key_of(each): each for level in fit_levels(state, name) for each in level.devices}


def usable_levels(state: State, name: str) -> tuple[FenceLevel, ...]:
    """A miswired device switches some other machine, so only another drill may call it."""
    host, levels = state.hosts[name], fit_levels(state, name)
    if "miswired" not in host.devices.values():
        return levels
    return tuple(
        level
        for level in levels
        if all(host.devices.get(key_of(each)) != "miswired" for each in level.devices)
    )


def trusted(state: State, name: str) -> tuple[str, ...]:
    return tuple(key for key, verdict in state.hosts[name].devices.items() if verdict == "trusted")


def can_fence(state: State, name: str) -> bool:
    return bool(usable_levels(state, name) or watchdog_timeout(state.hosts[name]))


def watchdog_timeout(host: Host) -> float | None:
    """None unless it is armed under all the terms that its agent may have."""
    released = any(terms.released for terms in (host.terms, *host.machine.terms))
    return None if released else host.machine.watchdog


def poison_needed(host: Host) -> list[str]:
    """Every storage from which it may be feeding its watchdog."""
    return sorted({each for terms in (host.terms, *host.machine.terms) for each in terms.slots})
