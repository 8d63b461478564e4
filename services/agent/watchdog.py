"""A Linux watchdog device. Opening it arms it."""

import fcntl
import math
import os
import struct
from contextlib import suppress
from pathlib import Path

from reberth.services.agent.tasks import Armed

_GET_SUPPORT = 0x80285700
_SET_TIMEOUT = 0xC0045706
_GET_TIMEOUT = 0x80045707
_MAGIC_CLOSE = 0x100
_FIRST_WATCHDOG = os.makedev(10, 130)  # /dev/watchdog, another name for /dev/watchdog0.
# Linux's driver has magic close and sets its timeout, though it may claim neither.
_IPMI = "IPMI"


class Watchdog:
    def __init__(self, path: str, sysfs: Path = Path("/sys")) -> None:
        self._path, self._sysfs = path, sysfs
        self._ipmi = sysfs / "module/ipmi_watchdog/parameters"
        self._device: int | None = None
        self._name = ""
        self._armed: tuple[float, Armed] | None = None  # What was asked for, and what came of it.

    def feed(self, timeout: float) -> Armed | str:
        """Arm it if need be. Returns how it is really set, or why it cannot be relied on."""
        try:
            if self._device is None:
                self._device, self._armed = self._open(), None
            if self._armed is None or self._armed[0] != timeout:
                self._armed = timeout, self._set(self._device, timeout)
            os.write(self._device, b".")
        except OSError as error:
            return f"cannot use {self._path} as a watchdog: {error.strerror}"
        return self._armed[1]

    def close(self, disarm: bool) -> None:
        if (device := self._device) is not None:
            self._device = None
            try:
                if disarm:
                    os.write(device, b"V")
            finally:
                os.close(device)

    def _open(self) -> int:
        device = os.open(self._path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            options, name = struct.unpack("I4x32s", fcntl.ioctl(device, _GET_SUPPORT, bytes(40)))
        except OSError:  # It is no watchdog, so nothing may be written to it.
            os.close(device)
            raise
        self._name = name.partition(b"\0")[0].decode(errors="replace")
        try:
            if not (options & _MAGIC_CLOSE or self._name == _IPMI):
                raise OSError(0, "it has no magic close, so it would stop if the agent died")
            if self._name == _IPMI and _read(self._ipmi / "action") == "none":
                raise OSError(0, "ipmi_watchdog was loaded with action=none, so it resets nothing")
            _timeout_of(device)
        except OSError:
            with suppress(OSError):
                os.write(device, b"V")  # Opening armed it, and nobody is going to feed it.
            os.close(device)
            raise
        return device

    def _set(self, device: int, timeout: float) -> Armed:
        seconds = max(1, math.ceil(timeout))
        # A BMC refuses a timeout within its warning time, yet the driver would report it as set.
        if self._name != _IPMI or seconds > int(_read(self._ipmi / "pretimeout") or 0):
            with suppress(OSError):  # Some cannot be set, or not to this. They keep their own.
                fcntl.ioctl(device, _SET_TIMEOUT, struct.pack("i", seconds))
        return Armed(_timeout_of(device), nowayout=not self._can_be_disarmed(device))

    def _can_be_disarmed(self, device: int) -> bool:
        """Only if the kernel says so: a wrong yes would reset a healthy host."""
        if self._name == _IPMI:  # It is older than the watchdog class, and not in it.
            return _read(self._ipmi / "nowayout") in ("N", "0")
        number = os.fstat(device).st_rdev
        folder = self._sysfs / f"dev/char/{os.major(number)}:{os.minor(number)}"
        if number == _FIRST_WATCHDOG:
            folder = self._sysfs / "class/watchdog/watchdog0"
        return (
            _read(folder / "identity") == self._name.strip() and _read(folder / "nowayout") == "0"
        )


def _timeout_of(device: int) -> float:
    return float(*struct.unpack("i", fcntl.ioctl(device, _GET_TIMEOUT, bytes(4))))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
