"""The I/O that a job may request. It yields one request at a time and is sent the answer.

The jobs do no I/O of their own, so the simulator runs the very same ones, and can delay or kill
them between any two requests.
"""

from collections.abc import Generator
from typing import Any, Literal, NamedTuple, TypeVar

from reberth.events.jobs import Note
from reberth.events.orders import Order
from reberth.events.spec import Device, Notifier
from reberth.events.views import Message

Action = Literal["off", "on", "status"]  # Never `reboot`: it cannot be read back.


class Offline(Exception):
    """Thrown into a job when Redis did not answer. A write may have been stored all the same."""


class ReadTargets(NamedTuple):
    """Answer: the published `Target` of each of these hosts that has one, by name."""

    hosts: tuple[str, ...]


class ReadOrders(NamedTuple):
    """Answer: the plan's open orders."""

    plan: int


class ReadMessage(NamedTuple):
    """Answer: the `Message`, or None once it has been delivered."""

    position: int


class SendOrders(NamedTuple):
    orders: tuple[Order, ...]


class Post(NamedTuple):
    note: Note


class Pause(NamedTuple):
    seconds: float


class BeginClaim(NamedTuple):
    """Answer: a claim id that no other run has, and this process as its `Claimant`."""


class CallDevice(NamedTuple):
    """Answer: a `Reading`. A call under a claim is answered only when its processes are gone."""

    device: Device
    action: Action
    timeout: float
    claim: str | None = None


class Reading(NamedTuple):
    """The power as `status` found it, or as the device says that it set it."""

    power: Literal["on", "off", "unknown"]
    problem: str = ""


class ListDomains(NamedTuple):
    """Answer: a `DomainList`."""

    uri: str
    timeout: float


class DomainList(NamedTuple):
    domains: tuple[str, ...] | None  # The active ones. None: no answer.
    problem: str | None = None  # The worker could not ask, so this says nothing of the host.


class Tryout(NamedTuple):
    """What a host's fence devices, by key, and its URI gave a worker."""

    devices: dict[str, Reading]
    hypervisor: DomainList | None  # None: it has no URI.


class TellDoctor(NamedTuple):
    id: str
    host: str
    tryout: Tryout


class Deliver(NamedTuple):
    """Answer: what went wrong, or None."""

    notifier: Notifier
    position: int
    message: Message


Request = (
    ReadTargets
    | ReadOrders
    | ReadMessage
    | SendOrders
    | Post
    | Pause
    | BeginClaim
    | CallDevice
    | ListDomains
    | TellDoctor
    | Deliver
)

_T = TypeVar("_T")
Work = Generator[Request, Any, _T]
