"""Events posted over HTTP in batches: how fast they are stored, and how fast they are answered.

Redis syncs every write. It, the server and the controller share the machine with the sender.
"""

import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import msgspec

from benchmarks import Row
from reberth.events.commands import Apply, ReportAlive, ReportFailure
from reberth.events.facts import OpFailed
from reberth.events.redis.server import Server
from reberth.events.spec import OpSpec, PoolSpec
from reberth.services.api.tokens import Tokens
from reberth.services.supervisor import redis_server
from tests.cluster import Cluster, Daemon
from tests.servers import free_port

EVENTS = 50_000
BATCH = 1000
TARGET = 5000
RESOURCES = [f"vm{number}" for number in range(20)]


def measure():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = Server(stack.enter_context(redis_server.private(folder / "redis")))
        cluster = stack.enter_context(Cluster(server, folder, talkative=False))
        _boot(cluster)
        http = _serve(stack, cluster)

        beats = [ReportAlive(id=f"beat-{n}", host="h1") for n in range(EVENTS)]
        yield from _rows("heartbeats", http, cluster, beats)
        failures = [
            ReportFailure(id=f"probe-{n}", host="h1", resource=RESOURCES[n % len(RESOURCES)])
            for n in range(EVENTS)
        ]
        yield from _rows("op failures", http, cluster, failures)
        assert len(cluster.events(OpFailed)) == EVENTS


def _boot(cluster):
    """Failures are counted and ignored, so that the resources are there to fail again."""
    cluster.boot(hosts=["h1"])
    tolerant = cluster.resource(
        memory=1, cpus=0, ops={"monitor": OpSpec(max_fail_ignore="infinity")}
    )
    pool = PoolSpec(cluster.pool.settings, cluster.pool.hosts, dict.fromkeys(RESOURCES, tolerant))
    cluster.do(Apply(pool=pool))
    for name in RESOURCES:
        cluster.await_running(name)


def _serve(stack, cluster):
    address = f"127.0.0.1:{free_port()}"
    api = Daemon(["serve", "--listen", address], cluster.server, cluster.directory / "serve.log")
    stack.callback(api.start().stop)
    secret = Tokens(cluster.client.link).add("monitoring", "operator")
    headers = {"Authorization": f"Bearer {secret}"}
    http = httpx.Client(base_url=f"http://{address}", headers=headers, timeout=60, trust_env=False)

    def ready():
        with suppress(httpx.ConnectError):
            return http.get("/readyz").is_success

    stack.enter_context(http)
    cluster.until(ready, "the API")
    return http


def _rows(what, http, cluster, events):
    bodies = [msgspec.json.encode(events[at : at + BATCH]) for at in range(0, len(events), BATCH)]
    began = time.perf_counter()
    for body in bodies:
        assert http.post("/v1/events", content=body).raise_for_status().json()["stored"] == BATCH
    stored = time.perf_counter()
    assert cluster.client.outcome(events[-1].id, timeout=600).refused is None  # They go in order.
    answered = time.perf_counter()
    for work, end in (
        (f"POST {EVENTS:,} {what}, in batches of {BATCH:,}: stored", stored),
        ("The same, until the controller has answered the last", answered),
    ):
        rate = len(events) / (end - began)
        yield Row(work, f"{rate:,.0f}/s", f"{TARGET:,}/s", rate >= TARGET)
