"""A long log on a real server: how fast it is replayed, and how soon a controller leads on it."""

import itertools
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks import Row, _domains, _pools
from benchmarks.scale import peak_megabytes, until_led
from reberth.events import chain, facts
from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.redis.log import PAGE, Log
from reberth.events.redis.server import Server
from reberth.services.controller.runtime.replica import SNAPSHOT_AFTER_BYTES
from reberth.services.projector import snapshot
from reberth.services.projector.fold import replay
from reberth.services.supervisor import redis_server
from tests.cluster import Cluster


class Figures(NamedTuple):
    start: float
    megabytes: float
    replay: float
    bare: float


def measure():
    small, large = run(100_000), run(1_000_000)
    work = "Controller start on 1,000,000 events, its snapshot as old as it gets"
    yield Row(work, f"{large.start:.2f} s", "2 s", large.start <= 2)
    share = large.bare / large.replay
    measured = f"{1e6 / large.replay:,.0f} events/s, {share:.2f} of {1e6 / large.bare:,.0f}"
    yield Row("Replay from Redis, against a bare read and decode", measured, "0.5", share >= 0.5)
    names = {"start": "start", "megabytes": "memory", "replay": "replay"}
    ratios = {name: getattr(large, key) / getattr(small, key) for key, name in names.items()}
    shown = ", ".join(f"{name} {ratio:.1f}x" for name, ratio in ratios.items())
    yield Row("Growth from a tenth of that log", shown, "12x", max(ratios.values()) <= 12)


def run(count):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Server(stack.enter_context(redis_server.private(folder / "redis")))
        cluster = stack.enter_context(Cluster(server, folder, talkative=False))
        log = Log(cluster.client.link)
        log.restore(_pages(count))
        bare = _best(lambda: sum(len(chain.decode_all(page)) for page in log.pages()))
        replayed = _best(lambda: replay(log.events()))
        log.save_snapshot(_oldest_snapshot(log))
        start = until_led(cluster, cluster.add_controller)
        return Figures(start, peak_megabytes(cluster.controllers[0].pid), replayed, bare)


def _best(work):
    times = []
    for _ in range(3):
        began = time.monotonic()
        work()
        times.append(time.monotonic() - began)
    return min(times)


def _oldest_snapshot(log):
    unsaved = itertools.accumulate(map(len, log.newest(20_000)))
    position = log.head().position - sum(size < SNAPSHOT_AFTER_BYTES for size in unsaved)
    head = Head(position, chain.hash_of(log.entries(position - 1, 1)[0]))
    return Snapshot(head, snapshot.encode(replay(log.events(until=position))))


def _pages(count):
    head, events = GENESIS, itertools.islice(_history(), count)
    while page := list(itertools.islice(events, PAGE)):
        for position, event in enumerate(page, head.position + 1):
            event.v, event.position, event.at = facts.FORMAT_VERSION, position, 1.7e9 + position
        entries, head = chain.seal_all(head, page)
        yield entries


def _history():
    """32 hosts, on which 1,000 resources are started and stopped without end."""
    spec = _pools.pool(32, 1000)
    yield from _domains.events(spec.resources)
    yield facts.PoolChanged(settings=spec.settings, hosts=spec.hosts, resources=spec.resources)
    for host in spec.hosts:
        yield facts.HostJoined(host=host, boot=1, incarnation=1)
    generations = itertools.count(1)
    for op, state in itertools.cycle([("start", "running"), ("stop", "stopped")]):
        for name, resource in spec.resources.items():
            where = {"resource": name, "host": resource.host}
            yield facts.ResourceWanted(resource=name, state="started" if op == "start" else state)
            yield facts.Ordered(op=op, **where, boot=1, incarnation=1, generation=next(generations))
            yield facts.OrderEnded(op=op, **where, result="ok", state=state)
            if op == "stop":
                yield facts.ResourceReleased(**where, why="it was stopped")
