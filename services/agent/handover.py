"""How long an agent works on while its host shuts down, so that the pool can empty the host."""

QUIET = 15.0  # With nothing under way for this long, the pool has nowhere to put what is left.
LINGER = 3.0  # What it has stopped starts elsewhere only once this host has been surveyed.
LIMIT = 600.0  # The systemd unit's TimeoutStopSec must be longer.


class Handover:
    def __init__(self, now: float) -> None:
        self.over = False
        self._began = self._busy_at = now
        self._was_busy = False
        self._linger_until = now

    def review(self, now: float, busy: bool, movable: bool) -> None:
        if busy or self._was_busy:
            self._busy_at, self._linger_until = now, now + LINGER
        self._was_busy = busy
        done = not (busy or movable) and now >= self._linger_until
        self.over |= done or now >= min(self._busy_at + QUIET, self._began + LIMIT)
