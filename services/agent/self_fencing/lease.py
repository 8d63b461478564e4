"""The controller's promise not to count this host as off for a while."""

from collections import deque
from math import inf

from reberth.events.drivers import DRIVERS
from reberth.events.orders import Order, Renewal

_REMEMBERED = 512  # Reports that a renewal may still refer to.
_PATIENCE = 10.0  # For a first lease, once an order needs it.


def needs_lease(order: Order) -> bool:
    """Looking, stopping and forgetting give nothing a new holder. `migrate_from` does."""
    arriving = (
        order.op == "watch"
        and order.peer is not None
        and DRIVERS[order.spec.driver].acts_on_arrival
    )
    return order.op in ("start", "migrate") or arriving


class Lease:
    def __init__(self) -> None:
        self.until = -inf
        self.missed = False  # An order has waited long for the first one.
        self._missed_at = inf
        self._latest = (0, 0)
        self._sent: deque[tuple[tuple[int, int], float]] = deque(maxlen=_REMEMBERED)

    def sent(self, incarnation: int, seq: int, now: float) -> None:
        self._sent.append(((incarnation, seq), now))

    def renew(self, renewal: Renewal, now: float) -> bool:
        """Say whether it counts. It runs from when we spoke, so a delayed one gains nothing."""
        answered = renewal.incarnation, renewal.seq
        at = next((at for report, at in reversed(self._sent) if report == answered), -inf)
        if answered <= self._latest or at + renewal.seconds <= now:
            return False
        self._latest, self.until = answered, max(self.until, at + renewal.seconds)
        self.missed, self._missed_at = False, inf
        return True

    def await_first(self, now: float) -> None:
        """An order waits. Say so before long, or the host would look able to take more."""
        if now >= self.until:
            self._missed_at = min(self._missed_at, now + _PATIENCE)
            self.missed = now >= self._missed_at
