"""What a lost storage, a dead uplink and a hang do to a simulated guest."""

from collections.abc import Callable

from msgspec.structs import replace

from reberth.events.spec import PoolSpec, ResourceSpec
from reberth.services.agent.health.uplinks import Links
from reberth.services.agent.tasks import RUNNING, Finding, Look, Reading, Silence, Work
from reberth.services.projector import state
from reberth.services.simulator.world.hosts import Guest, Host

_BRIDGE = "br0"
_TIMES_OUT = 5.0  # A monitor that needs the storage waits this long for it.
_SILENT = Finding("running", silence=Silence(0))
_NO_ANSWER = Finding("failed", message="it does not answer")


def with_needs(pool: PoolSpec, live: PoolSpec) -> PoolSpec:
    """With no XML there are no disks to look at, so what does not say needs all the storage."""
    declared = tuple(pool.storage or live.storage)
    resources = {
        name: replace(spec, storage=declared) if spec.storage is None and not spec.xml else spec
        for name, spec in pool.resources.items()
    }
    return replace(pool, resources=resources) if declared else pool


def readings(host: Host, look: Look) -> dict[str, Reading]:
    """The driver finds the storage only of a domain that runs, and only while that answers."""
    found = host.domains.readings()
    for uuid, domain in host.domains.items() if look.storage and host.has_storage else ():
        if domain.live:
            summary = replace(found[uuid].summary, storage=tuple(look.storage))
            found[uuid] = replace(found[uuid], summary=summary)
    return found


def is_misjudged(host: Host, known: state.Host) -> bool:
    """The pool has yet to notice that its storage has gone, or come back."""
    standings = (verdict.standing for verdict in known.storage.values())
    return any((standing == "well") != host.has_storage for standing in standings)


def links_of(host: Host) -> Links:
    spec = host.site.recorder.state.spec.hosts.get(host.name)
    names = (_BRIDGE, *((spec and spec.uplinks) or ()))
    return Links(dict.fromkeys(names, host.has_uplink), frozenset([_BRIDGE]), frozenset([_BRIDGE]))


def monitor(host: Host, guest: Guest, work: Work) -> Finding:
    """Of a resource that runs."""
    spec = work.spec
    stalled = host.lacks_storage(spec) and host.site.clock.now - host.cut_at >= _TIMES_OUT
    if spec.health and (guest.hung or stalled or not host.has_uplink):
        return replace(_NO_ANSWER, unhealthy=True)
    if spec.driver == "ocf" and stalled:
        return _NO_ANSWER
    return _SILENT if spec.guest_agent and (guest.hung or stalled) else RUNNING


def with_storage(
    host: Host, spec: ResourceSpec, patience: float, then: Callable[[str | None], None]
) -> None:
    """Work hangs until the storage is back. `then` is told if it timed out first."""
    if not host.lacks_storage(spec):
        then(None)
    elif patience <= 0:
        then("timed out")
    else:
        host.later(1.0, lambda: with_storage(host, spec, patience - 1.0, then))
