"""Jobs for the workers, and the notes in which they answer the controller."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from reberth.events.devices import Power

# `disputed`: the first level that answers reads off, and a later one on. So do a BMC and the
# outlets that feed it, once the host is off.
HostPower = Power | Literal["disputed"]

JobKind = Literal[
    "advance", "fence", "read-power", "ask-libvirt", "check-fence", "power-on", "notify"
]
ASK_HYPERVISOR: JobKind = "ask-libvirt"


class Job(NamedTuple):
    """Only an id travels. The job finds its work in the published state.

    `advance`: "PLAN/POSITION", the plan's open orders logged at or after that position. Plan 0
    holds the orders that are no step of any plan.
    `read-power`, `ask-libvirt`, `check-fence`: "HOST/TOKEN"; the note repeats the token.
    A `check-fence` token "doctor/ID" is answered to `doctor`, with no note.
    `notify`: the position of the alert's event. The others: "HOST".
    """

    kind: JobKind
    id: str


class Claimant(Struct, frozen=True):
    """Enough for a worker on the same machine to tell whether the claim's processes are gone."""

    hostname: str
    boot_id: str
    namespace: str
    pid: int
    born: int


class _Note(Struct, frozen=True, kw_only=True, tag_field="type"):
    pass


class ClaimAsked(_Note, frozen=True, kw_only=True, tag="claim.asked"):
    """Granted when `claim` appears in the host's published `Target.claims`."""

    host: str
    claim: str
    attempt: int  # `Target.attempt` as the job read it.
    claimant: Claimant
    power_on: bool = False  # To switch it on, which has no `attempt`.


class FenceReported(_Note, frozen=True, kw_only=True, tag="fence.reported"):
    """Ends the claim: the run is over, or its processes are gone. `off` was read back."""

    host: str
    claim: str
    off: bool
    message: str
    devices: tuple[str, ...] = ()  # The keys of the level that read back off.
    read_on: tuple[str, ...] = ()  # Those of them that read on just before.
    on: bool = False  # It was switched on.


class PowerRead(_Note, frozen=True, kw_only=True, tag="power.read"):
    host: str
    token: str
    power: HostPower
    off: tuple[str, ...] = ()  # The keys of the devices that read off, trusted or not.


class HypervisorAsked(_Note, frozen=True, kw_only=True, tag="libvirt.asked"):
    host: str
    token: str
    domains: tuple[str, ...] | None  # The active ones. None: no answer.
    problem: str | None = None  # The worker could not ask, so this says nothing of the host.


class FenceChecked(_Note, frozen=True, kw_only=True, tag="fence.checked"):
    host: str
    problem: str | None
    token: str = ""
    on: tuple[str, ...] = ()  # Devices, by key.
    off: tuple[str, ...] = ()
    # Asked after a device had read off.
    hypervisor_answers: bool = field(default=False, name="libvirt_answers")


class Notified(_Note, frozen=True, kw_only=True, tag="notified"):
    position: int
    problem: str | None


Note = ClaimAsked | FenceReported | PowerRead | HypervisorAsked | FenceChecked | Notified
