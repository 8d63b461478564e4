"""Prometheus metrics. All are read from Redis at each scrape, so any server gives the same."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from heapq import nlargest
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from reberth.events.client import Client
from reberth.events.load import GuestLoad, HostLoad
from reberth.events.redis.server import Unavailable
from reberth.events.spec import Tier
from reberth.events.views import HostView, ResourceState, ResourceView, Status, Vitals
from reberth.workers import queues

MEDIA_TYPE = "text/plain; version=0.0.4"
_MIB = 2**20
_MOST_GUESTS = 2000  # Those with the most demand.
_HOST_LOAD: tuple[tuple[str, str, Callable[[HostLoad], float]], ...] = (
    ("cpus", "CPUs that the host has.", lambda host: host.cpus),
    ("cpu_busy", "CPUs in use.", lambda host: host.cpu),
    ("cpu_wait", "CPUs that its guests wait for.", lambda host: host.wait),
    ("memory_free_bytes", "Memory that is available.", lambda host: host.memory_free * _MIB),
    ("cpu_pressure_ratio", "Time in which a task waits for a CPU.", lambda host: host.cpu_pressure),
    ("memory_pressure_ratio", "Time in which one waits for memory.", lambda h: h.memory_pressure),
)
_GUEST_LOAD: tuple[tuple[str, str, Callable[[GuestLoad], float]], ...] = (
    ("cpu_busy", "CPUs that a guest uses.", lambda guest: guest.cpu),
    ("cpu_wait", "CPUs that a guest waits for.", lambda guest: guest.wait),
    ("memory_bytes", "Memory that a guest occupies.", lambda guest: guest.memory * _MIB),
)

_Series = dict[tuple[str, ...], float]  # By the values of its labels.


def scrape(client: Client) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Pool(client))
    return generate_latest(registry)


class _Pool(Collector):
    def __init__(self, client: Client) -> None:
        self._client = client

    def collect(self) -> Iterable[Metric]:
        try:
            metrics = [*_of_pool(self._client.status()), *_of_queues(self._client)]
        except Unavailable:
            metrics = []
        return [_gauge("redis_up", "Whether Redis answered.", bool(metrics)), *metrics]


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"reberth_{name}", text, value)


def _gauges(name: str, text: str, labels: str, values: Mapping[str, float] | _Series) -> Metric:
    family = GaugeMetricFamily(f"reberth_{name}", text, labels=labels.split())
    for key, value in values.items():
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family


def _of_pool(status: Status) -> Iterator[Metric]:
    alerts: _Series = {(each.code, each.subject): 1 for each in status.alerts}
    led = ("no-leader", "") not in alerts
    yield _gauge("leader_up", "Whether a controller leads.", led)
    yield _gauge("armed", "1 when armed, 0 when only observing.", status.mode == "armed")
    yield CounterMetricFamily("reberth_log_events", "Events in the log.", status.position)
    yield _gauges("alert", "1 for each standing alert.", "code subject", alerts)
    yield _gauge("tolerance_target", "Host failures to keep room for.", status.tolerate)
    yield _gauges("plans_open", "Plans under way.", "kind", Counter(p.kind for p in status.plans))
    yield _gauges("rules", "Rules.", "state", Counter[str](r.state for r in status.rules.values()))
    broken = dict.fromkeys(status.broken_wishes, 1)
    yield _gauges("wish_broken", "1 for each soft rule that is not met.", "rule", broken)
    leases = Counter[str](lease.state for lease in status.leases.values())
    yield _gauges("leases", "Leases.", "state", leases)
    yield from _of_hosts(status.hosts)
    yield from _of_resources(status.resources)
    if led and status.vitals:
        yield from _of_leader(status.vitals)
        yield from _of_load(status.vitals.load)


def _of_hosts(hosts: Mapping[str, HostView]) -> Iterator[Metric]:
    states: _Series = {(n, h.state, h.service): 1 for n, h in hosts.items()}
    yield _gauges("host_state", "1 for each host, by its state.", "host state service", states)
    sizes = {name: host.memory * _MIB for name, host in hosts.items() if host.memory is not None}
    yield _gauges("host_memory_bytes", "A host's memory.", "host", sizes)
    used = {name: host.memory_used * _MIB for name, host in hosts.items()}
    yield _gauges("host_memory_used_bytes", "Memory given to resources.", "host", used)
    cpus = {name: host.cpus_used for name, host in hosts.items()}
    yield _gauges("host_cpus_used", "vCPUs given to resources.", "host", cpus)
    held = {name: host.resources for name, host in hosts.items()}
    yield _gauges("host_resources", "Resources that a host holds.", "host", held)
    left: _Series = {(d, n, how): 1 for n, h in hosts.items() for d, how in h.unprotected.items()}
    yield _gauges("unprotected_domain", "1 for each outside the pool.", "domain host state", left)


def _of_resources(resources: Mapping[str, ResourceView]) -> Iterator[Metric]:
    """Only resources in trouble get series of their own: a pool may have 50,000."""
    counts: _Series = dict.fromkeys(product(get_args(ResourceState), get_args(Tier)), 0)
    down: _Series = {}
    failures: _Series = {}
    for name, view in resources.items():
        counts[view.state, view.ha] += 1
        if view.wanted == "started" and view.state not in ("running", "migrating"):
            down[name, view.state, view.ha] = 1
        for host, ops in view.failures.items():
            failures |= {(name, host, op): count for op, count in ops.items()}
    yield _gauges("resources", "Resources.", "state ha", counts)
    yield _gauges("resource_down", "1 if it should run and may not.", "resource state ha", down)
    yield _gauges("resource_failures", "Fail counters.", "resource host op", failures)


def _of_leader(vitals: Vitals) -> Iterator[Metric]:
    if vitals.tolerance:
        bounds = {"at_least": vitals.tolerance.at_least, "at_most": vitals.tolerance.at_most}
        yield _gauges("tolerance", "Host failures that the pool survives.", "bound", bounds)
    gaps = vitals.worst_gaps
    yield _gauges("host_worst_gap_seconds", "The longest silence that ended.", "host", gaps)
    yield _gauges("malformed_entries", "Entries this leader set aside.", "source", vitals.malformed)
    yield _gauge("moves_advised", "Moves that balancing would make now.", len(vitals.advice))


def _of_load(loads: Mapping[str, HostLoad]) -> Iterator[Metric]:
    for name, text, of_host in _HOST_LOAD:
        yield _gauges(f"host_{name}", text, "host", {n: of_host(h) for n, h in loads.items()})
    guests = [each for load in loads.values() for each in load.guests.items()]
    listed = nlargest(_MOST_GUESTS, guests, key=lambda each: each[1].demand)
    for name, text, of_guest in _GUEST_LOAD:
        yield _gauges(f"resource_{name}", text, "resource", {n: of_guest(g) for n, g in listed})


def _of_queues(client: Client) -> Iterator[Metric]:
    connection = client.link
    waiting = connection.call("XLEN", connection.keys.commands)
    yield _gauge("commands_waiting", "Posted events that have no answer yet.", waiting)
    with connection.explained():
        jobs = queues.backlog(connection.redis, connection.keys.prefix)
        workers = queues.live_workers(connection.redis, connection.keys.prefix)
    yield _gauges("jobs_waiting", "Jobs that no worker has taken.", "queue", jobs)
    yield _gauges("workers", "Workers that listen to a queue.", "queue", workers)
