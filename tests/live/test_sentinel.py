"""A primary, two replicas and three sentinels, with two controllers and two workers."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from reberth.events.commands import Cleanup
from reberth.events.facts import CommandAccepted, HostFenced, LeaderElected
from reberth.events.redis.server import Server
from tests.cluster import Cluster
from tests.servers import watched

pytestmark = pytest.mark.live


@contextmanager
def load(cluster):
    """Post without pause. Yields the ids that were acknowledged, as they come."""
    acknowledged, enough = [], threading.Event()

    def post():
        for number in itertools.takewhile(lambda _: not enough.wait(0.05), itertools.count()):
            batch = [Cleanup(id=f"load-{number}", resource="db")]
            acknowledged.extend(cluster.until(lambda b=batch: cluster.client.post(b)).ids)

    with ThreadPoolExecutor(1) as thread:
        posting = thread.submit(post)
        try:
            yield acknowledged
        finally:
            enough.set()
    posting.result()


@pytest.mark.parametrize("fault", ["killed", "frozen", "killed with the leader and a host"])
def test_losing_the_primary_loses_no_command_and_fences_no_healthy_host(tmp_path, fault):
    with watched() as redis, Cluster(Server(redis.url), tmp_path) as cluster:
        cluster.boot(["h1", "h2"], {"web": "h1", "db": "h2"}, controllers=2, workers=2)
        with load(cluster) as acknowledged:
            cluster.until(lambda: len(acknowledged) >= 5, "some load")
            primary, leader = redis.primary(), cluster.leader()
            primary.freeze() if fault == "frozen" else primary.kill()
            if "leader" in fault:
                leader.kill()
                cluster.hosts["h1"].power_off()
            enough = len(acknowledged) + 5
            cluster.until(lambda: len(acknowledged) >= enough, "a new primary to take the load")
            if fault == "frozen":
                primary.thaw()

        cluster.do(Cleanup(resource="db"))
        logged = [each.id for each in cluster.events(CommandAccepted) if "load" in each.id]
        assert logged == acknowledged
        assert len({each.server for each in cluster.events(LeaderElected)}) > 1
        if "leader" not in fault:
            assert not cluster.events(HostFenced)
            cluster.hosts["h1"].power_off()
        cluster.await_running("web", on="h2")
        assert (cluster.starts("web"), cluster.starts("db")) == (["h1", "h2"], ["h2"])
        assert "off" not in cluster.hosts["h2"].fence_calls
