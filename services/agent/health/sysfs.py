"""Reads the carriers of a host's network devices, through bridges, bonds and VLANs."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reberth.services.agent.health.uplinks import Links

_NET = Path("/sys/class/net")
_POLL = 1.0


class _Device(NamedTuple):
    carrier: bool
    lower: tuple[str, ...]
    physical: bool
    paired: bool  # As a veth is.
    bridge: bool
    guest: bool  # A tap or a macvtap.


def read_links(net: Path = _NET) -> Links:
    devices = _read_devices(net)
    ports = {name for name, each in devices.items() if each.physical}
    # A host that is itself a container has nothing better.
    ports = ports or {name for name, each in devices.items() if each.paired}

    def wired(name: str) -> bool:
        return name in ports or (name in devices and any(map(wired, devices[name].lower)))

    def up(name: str) -> bool:
        """A bridge has a carrier while any guest is on it, so its own says too little."""
        device = devices[name]
        below = [each for each in device.lower if wired(each)] or [
            each for each in device.lower if each in devices and not devices[each].guest
        ]
        return device.carrier and (not below or any(map(up, below)))

    guests = {name for name, each in devices.items() if each.guest}
    used = {name for name, each in devices.items() if guests.intersection(each.lower)}
    used.update(below for name in guests for below in devices[name].lower)
    return Links(
        {name: up(name) for name in devices if name not in guests},
        frozenset(name for name, each in devices.items() if each.bridge and wired(name)),
        frozenset(filter(wired, used)),
    )


def _read_devices(net: Path) -> dict[str, _Device]:
    devices = {}
    for name in os.listdir(net):
        with suppress(OSError):  # It has just gone, or is the file `bonding_masters`.
            devices[name] = _read_device(net / name)
    return devices


def _read_device(folder: Path) -> _Device:
    entries = set(os.listdir(folder))
    lower = tuple(each.removeprefix("lower_") for each in entries if each.startswith("lower_"))
    guest = not entries.isdisjoint(("tun_flags", "macvtap"))
    physical = "device" in entries and not guest
    plain = not (guest or physical or lower)
    return _Device(
        carrier=not guest and _has_carrier(folder),
        lower=lower,
        physical=physical,
        paired=plain and (folder / "iflink").read_bytes() != (folder / "ifindex").read_bytes(),
        bridge="bridge" in entries,
        guest=guest,
    )


def _has_carrier(folder: Path) -> bool:
    try:
        return (folder / "carrier").read_bytes().strip() == b"1"
    except OSError:  # The kernel refuses the read while the device is set down.
        return False


class LinkWatcher:
    """A read of sysfs may wait for the kernel's network lock, so it has a thread of its own."""

    def __init__(self, changed: Callable[[Links], None]) -> None:
        self._changed = changed
        self._latest = Links()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._poll, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def refresh(self) -> None:
        with self._lock, suppress(OSError):
            if (links := read_links()) != self._latest:
                self._latest = links
                self._changed(links)

    def _poll(self) -> None:
        self.refresh()
        while not self._closed.wait(_POLL):
            self.refresh()
