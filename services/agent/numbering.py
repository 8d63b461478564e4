"""Numbers an incarnation's reports, so that the controller can tell a gap and a repeat."""

from collections.abc import Callable
from typing import Any, TypeVar

from reberth.events.reports import Report
from reberth.services.agent.order_queue import OrderQueue

R = TypeVar("R", bound=Report)


class Numbering:
    def __init__(self, orders_in: OrderQueue) -> None:
        self._orders_in = orders_in
        self._seq = self._revision = 0

    @property
    def introduced(self) -> bool:
        """This incarnation has sent its first inventory."""
        return self._seq > 0

    def revise(self, kind: Callable[..., R], /, **fields: Any) -> R:
        """For a report that changes what the controller knows of the host."""
        self._revision += 1
        return self.stamp(kind, **fields)

    def stamp(self, kind: Callable[..., R], /, **fields: Any) -> R:
        self._seq += 1
        orders_in = self._orders_in
        return kind(
            identity=orders_in.identity,
            boot=orders_in.boot,
            incarnation=orders_in.incarnation,
            seq=self._seq,
            revision=self._revision,
            **fields,
        )
