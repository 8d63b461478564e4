"""A Linux watchdog device. Opening it arms it."""

import fcntl
import os
import struct
from contextlib import suppress

_GET_SUPPORT = 0x80285700
_GET_TIMEOUT = 0x80045707
_MAGIC_CLOSE = 0x100
_IPMI = b"IPMI"  # Linux's driver has magic close, though it may not say so.


class Watchdog:
    def __init__(self, path: str) -> None:
        self._path = path
        self._device: int | None = None
        self._timeout = 0.0

    def feed(self) -> float | str:
        """The device's timeout, or why it cannot be relied on."""
        try:
            if self._device is None:
                self._device = self._arm()
            os.write(self._device, b".")
        except OSError as error:
            return f"cannot use {self._path} as a watchdog: {error.strerror}"
        return self._timeout

    def close(self, disarm: bool) -> None:
        if self._device is not None:
            if disarm:
                os.write(self._device, b"V")
            os.close(self._device)
            self._device = None

    def _arm(self) -> int:
        device = os.open(self._path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            options, name = struct.unpack("I4x32s", fcntl.ioctl(device, _GET_SUPPORT, bytes(40)))
        except OSError:  # It is no watchdog, so nothing may be written to it.
            os.close(device)
            raise
        try:
            if not (options & _MAGIC_CLOSE or name.rstrip(b"\0") == _IPMI):
                raise OSError(0, "it has no magic close, so it would stop if the agent died")
            self._timeout = float(*struct.unpack("i", fcntl.ioctl(device, _GET_TIMEOUT, bytes(4))))
        except OSError:
            with suppress(OSError):
                os.write(device, b"V")  # Opening armed it, and nobody is going to feed it.
            os.close(device)
            raise
        return device
