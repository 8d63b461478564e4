"""Every job that a worker will run. Any of them may be lost, late, or run twice at once."""

from collections.abc import Callable

from reberth.events.jobs import HypervisorAsked, Job, JobKind, Notified
from reberth.events.orders import Order
from reberth.events.views import Message, Target
from reberth.workers.jobs import fencing, readings
from reberth.workers.jobs.requests import (
    Deliver,
    ListDomains,
    Post,
    ReadMessage,
    ReadOrders,
    ReadTargets,
    SendOrders,
    Work,
)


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


def ask_libvirt(host: str, token: str) -> Work[None]:
    """A second opinion on a host whose agent is silent."""
    target = yield from readings.read_target(host)
    domains = None
    if target and target.uri:
        domains = yield ListDomains(target.uri, readings.LIBVIRT_DEADLINE)
    yield Post(HypervisorAsked(host=host, token=token, domains=domains))


def notify(position: str) -> Work[None]:
    """Try each notifier once. The controller asks again if any failed."""
    message: Message | None = yield ReadMessage(int(position))
    if message is None:
        return
    problems = []
    for number, notifier in enumerate(message.notifiers, start=1):
        if problem := (yield Deliver(notifier, int(position), message)):
            problems.append(f"notifier {number}: {problem}")
    yield Post(Notified(position=int(position), problem="; ".join(problems) or None))


JOBS: dict[JobKind, Callable[..., Work[None]]] = {
    "advance": advance,
    "fence": fencing.fence,
    "read-power": readings.read_power,
    "ask-libvirt": ask_libvirt,
    "check-fence": readings.check_fence,
    "power-on": fencing.power_on,
    "notify": notify,
}


def begin(job: Job) -> Work[None]:
    """The parts of a job's id are its arguments. No host's name has a slash."""
    return JOBS[job.kind](*job.id.split("/", 1))
