"""The job that sends a plan's orders to the agents."""

from reberth.events.orders import Order
from reberth.events.views import Target
from reberth.workers.jobs.requests import ReadOrders, ReadTargets, SendOrders, Work


def advance(plan: str, position: str) -> Work[None]:
    """Send the plan's open orders. The agents answer the controller, so nothing is waited for."""
    published: list[Order] = yield ReadOrders(int(plan))
    orders = [order for order in published if order.position >= int(position)]
    if not orders:
        return
    orders.sort(key=lambda order: order.position)
    targets: dict[str, Target] = yield ReadTargets(tuple(dict.fromkeys(o.host for o in orders)))
    if current := tuple(order for order in orders if _is_current(order, targets.get(order.host))):
        yield SendOrders(current)


def _is_current(order: Order, target: Target | None) -> bool:
    if target is None:
        return False
    return order.boot == target.boot and order.incarnation == target.incarnation
