"""The agent's right to feed its watchdog, and so to run anything."""

from collections import deque
from math import inf

from reberth.events.drivers import DRIVERS
from reberth.events.orders import Order, Renewal

_REMEMBERED = 512  # Reports that a renewal may still refer to.
_FEEDS_PER_TIMEOUT = 4
_PATIENCE = 10.0  # For a first lease, once an order needs it.


def needs_lease(order: Order) -> bool:
    """Looking, stopping and forgetting give nothing a new holder. `migrate_from` does."""
    arriving = (
        order.op == "watch"
        and order.peer is not None
        and DRIVERS[order.spec.driver].acts_on_arrival
    )
    return order.op in ("start", "migrate") or arriving


class WatchdogLease:
    def __init__(self, device: str, lapsed: bool) -> None:
        self.device = device
        self.lapsed = lapsed  # For the rest of the boot: the controller may count on a reset.
        self.timeout: float | None = None  # The device's, once it is armed.
        self.problem: str | None = None
        self._until: float | None = None
        self._feed_at = self._missed_at = inf
        self._missed = False
        self._sent: deque[tuple[int, int, float]] = deque(maxlen=_REMEMBERED)

    @property
    def wake(self) -> float:
        return inf if self.lapsed or self._until is None else min(self._until, self._feed_at)

    @property
    def obstacle(self) -> str | None:
        if self.lapsed:
            return "its watchdog lease ran out, so it will reset"
        if self._missed:
            return (
                f"its agent runs with --watchdog {self.device} and is granted no lease; "
                "give the host that fence level, or drop the flag"
            )
        return self.problem

    def await_first(self, now: float) -> None:
        """An order waits. Say so before long, or the host would look able to take more."""
        if self._until is None:
            self._missed_at = min(self._missed_at, now + _PATIENCE)
            self._missed = now >= self._missed_at

    def fresh(self, now: float) -> bool:
        return self.timeout is not None and not self.obstacle and now < (self._until or -inf)

    def sent(self, incarnation: int, seq: int, now: float) -> None:
        self._sent.append((incarnation, seq, now))

    def renew(self, renewal: Renewal, now: float) -> None:
        """The lease counts from when we spoke, so a delayed renewal gains nothing."""
        if renewal.device != self.device or (self._until is not None and now >= self._until):
            return
        for incarnation, seq, at in reversed(self._sent):
            if (incarnation, seq) == (renewal.incarnation, renewal.seq):
                if at + renewal.seconds > (self._until or now):
                    self._until = at + renewal.seconds
                    self._feed_at = min(self._feed_at, now)
                    self._missed, self._missed_at = False, inf
                return

    def should_feed(self, now: float) -> bool:
        if self.lapsed or self._until is None:
            return False
        if now >= self._until:
            self.lapsed = self.timeout is not None
            self._until, self._feed_at = None, inf
            return False
        if now < self._feed_at:
            return False
        self._feed_at = now + min(1.0, (self.timeout or inf) / _FEEDS_PER_TIMEOUT)
        return True

    def fed(self, outcome: float | str) -> None:
        if isinstance(outcome, str):
            self.problem = outcome
        else:
            self.timeout, self.problem = outcome, None
