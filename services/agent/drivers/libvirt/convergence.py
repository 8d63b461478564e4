"""Whether a migration's copy is getting anywhere, and when it will end. Nothing here acts."""

import math
from collections import deque

from reberth.services.agent.drivers.libvirt.virsh import DomainJob

# QEMU slows the guest further after every second pass that gains too little, so this many without
# either a gain or a slowing mean that auto-converge has nothing left to try.
FRUITLESS_PASSES = 5
FRUITLESS_FOR = 20.0  # A small guest makes that many passes in a short burst of work.
_GAIN = 0.9  # Of the smallest pass so far.
_WINDOW = 15.0


class Convergence:
    """Follows one migration through readings of its job."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, DomainJob]] = deque()
        self._smallest = math.inf  # What was left when a pass was first seen.
        self._gained = (0.0, DomainJob("out"))

    def note(self, now: float, job: DomainJob) -> None:
        last = self._recent[-1][1] if self._recent else DomainJob("out")
        smaller = job.passes > last.passes and job.left < _GAIN * self._smallest
        if smaller:
            self._smallest = job.left
        if smaller or job.throttle > last.throttle or not self._recent:
            self._gained = now, job
        self._recent.append((now, job))
        while len(self._recent) > 2 and self._recent[1][0] <= now - _WINDOW:
            self._recent.popleft()

    @property
    def is_hopeless(self) -> bool:
        if not self._recent:
            return False
        (now, job), (then, best) = self._recent[-1], self._gained
        return job.passes - best.passes >= FRUITLESS_PASSES and now - then >= FRUITLESS_FOR

    @property
    def is_flowing(self) -> bool:
        """The destination has lately been taking what it is sent."""
        return len(self._recent) > 1 and self._recent[-1][1].sent > self._recent[0][1].sent

    @property
    def ends_in(self) -> float | None:
        """Seconds, or None while the guest writes as fast as it is copied."""
        if not self.is_flowing:
            return None
        (then, first), (now, last) = self._recent[0], self._recent[-1]
        # Empty pages take no time to send, so within a pass more is done than was sent.
        done = max(last.sent - first.sent, first.left - last.left)
        gain = done / (now - then) - last.dirtied
        return round(last.left / gain, 1) if gain > 0 else None
