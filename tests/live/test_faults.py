"""Each daemon is killed, or frozen, at each phase of a drain and of a recovery."""

import errno
import itertools
import json
import os
import resource
from contextlib import contextmanager

import pytest

from reberth.events.commands import Cordon, Drain, Stop, Undrain
from reberth.events.facts import CommandAccepted, HostFenced, HostLost, Ordered
from reberth.events.redis.server import Unavailable
from reberth.services.audit import sources

pytestmark = pytest.mark.live


class Fault:
    """Each method strikes, lets the phase go on without its victim, and then mends."""

    def __init__(self, cluster, redis_server, frozen):
        self.cluster, self.redis, self.frozen = cluster, redis_server, frozen

    @contextmanager
    def _down(self, victim, start=None):
        victim.freeze() if self.frozen else victim.kill()
        yield
        victim.thaw() if self.frozen else (start or victim.start)()

    @contextmanager
    def controller(self, _host):
        leader = self.cluster.leader()
        with self._down(leader):
            yield
            self.cluster.until(lambda: self.cluster.leader() is not leader, "a standby to lead")

    @contextmanager
    def worker(self, _host):
        with self._down(self.cluster.workers[0]):
            yield

    @contextmanager
    def agent(self, name):
        host = self.cluster.hosts[name]
        asked = len(host.fence_calls)
        with self._down(host.agent, host.start_agent):
            yield
            if self.frozen:
                self.cluster.until(lambda: len(host.fence_calls) > asked, "it to be missed")

    @contextmanager
    def server(self, _host):
        controller = self.cluster.controllers[0]
        self.cluster.until(lambda: not controller.troubled, "the controller to reconnect")
        with self._down(self.redis):
            yield
            self.cluster.until(lambda: controller.troubled, "the controller to miss Redis")


@pytest.mark.parametrize("frozen", [False, True], ids=["killed", "frozen"])
@pytest.mark.parametrize("victim", ["server", "controller", "worker", "agent"])
def test_a_drain_and_a_recovery_outlast_a_fault_at_each_phase(
    cluster, redis_server, victim, frozen
):
    cluster.boot(["h1", "h2"], {"web": "h1"}, controllers=2 if victim == "controller" else 1)
    strike = getattr(Fault(cluster, redis_server, frozen), victim)
    h2 = cluster.hosts["h2"]

    def ordered(host, count):
        starts = [each.host for each in cluster.events(Ordered) if each.op == "start"]
        return starts.count(host) >= count

    cluster.hold_stop("web")
    cluster.do(Drain(hosts=("h1",), allow_restart=True))
    cluster.until(lambda: cluster.stops("web"), "the stop to be under way")
    with strike("h1"):
        pass
    cluster.hold_stop("web", False)
    cluster.until(lambda: ordered("h2", 1), "the start to be ordered")
    with strike("h2"):
        pass
    cluster.await_running("web", on="h2")
    cluster.until(lambda: cluster.status().hosts["h1"].maintenance, "the drain to end")
    cluster.do(Undrain(host="h1", stay=True))

    h2.hold_fence()
    with strike("h1"):
        h2.power_off()
    cluster.until(lambda: "off" in h2.fence_calls, "the fence to be under way")
    with strike("h1"):
        h2.hold_fence(False)
    cluster.until(lambda: ordered("h1", 2), "the start to be ordered")
    with strike("h1"):
        pass
    cluster.await_running("web", on="h1")

    assert cluster.starts("web") == ["h1", "h2", "h1"]
    assert "off" not in cluster.hosts["h1"].fence_calls
    assert {each.host for each in cluster.events(HostFenced)} == {"h2"}


def test_an_agent_that_cannot_write_to_its_disk_acts_on_nothing_until_it_can(cluster):
    cluster.boot(["h1"], {"web": "h1"})
    agent, unlimited = cluster.hosts["h1"].agent.pid, resource.RLIM_INFINITY
    resource.prlimit(agent, resource.RLIMIT_FSIZE, (0, unlimited))
    cluster.do(Stop(resource="web"))

    def explained():
        return any(
            each.code == "driver-unreachable" and os.strerror(errno.EFBIG) in each.message
            for each in cluster.status().alerts
        )

    cluster.until(explained, "an alert that names the cause")
    assert cluster.stops("web") == []
    resource.prlimit(agent, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    cluster.until(lambda: cluster.status().resources["web"].state == "stopped", "the stop")
    assert cluster.stops("web") == ["h1"]


def test_a_full_server_refuses_clearly_and_loses_nothing_that_it_took(
    cluster, redis_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("REBERTH_DATA", str(tmp_path))
    cluster.boot(["h1", "h2"], {"web": "h1"})
    used = int(cluster.client.link.info("memory")["used_memory"])
    redis_server.call("CONFIG", "SET", "maxmemory", used + 2**21)
    taken = []
    with pytest.raises(Unavailable) as caught:
        for round in itertools.count():
            batch = [Cordon(id=f"{round}.{n}", host="h2", reason="x" * 4000) for n in range(20)]
            taken += cluster.client.post(batch).ids
    assert caught.value.code == "redis-full"

    redis_server.call("CONFIG", "SET", "maxmemory", 1)
    refused = cluster.cli("undrain", "h2")
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    assert "maxmemory" in refused.stderr
    document = json.loads(cluster.cli("undrain", "h2", "--json").stdout)
    assert document["error"]["code"] == "redis-full"
    assert "memory" in cluster.await_alert("no-leader").message

    redis_server.call("CONFIG", "SET", "maxmemory", 0)
    cluster.do(Undrain(host="h2"))
    kept = cluster.events()
    archived = sources.events(sources.Files(sorted(tmp_path.glob("archive/*/*.jsonl"))))
    logged = {each.position: each for each in (*archived, *kept)}.values()
    accepted = [each.id for each in logged if isinstance(each, CommandAccepted)]
    assert [id for id in accepted if "." in id] == taken
    assert not any(isinstance(each, HostLost) for each in logged)
    cluster.hosts["h1"].power_off()
    cluster.await_running("web", on="h2")
