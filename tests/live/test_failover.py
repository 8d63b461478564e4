"""A host dies, and what it ran comes back elsewhere: with real daemons and real processes."""

import json

import pytest

from reberth.events.commands import Arm, ConfirmOff, Restart
from reberth.events.facts import FenceClaimed, HostFenced, HostLost, Ordered, Withheld
from reberth.events.jobs import Job
from reberth.events.sentences import sentence
from reberth.events.spec import HostSpec
from reberth.workers import queues

pytestmark = pytest.mark.live


def test_a_dead_host_is_fenced_and_recovered_and_rejoins_empty(cluster):
    cluster.boot(["h1", "h2"], {"web": "h1", "db": "h2"})
    cluster.hosts["h1"].power_off()
    cluster.await_running("web", on="h2")
    proof = cluster.events(HostFenced)[0]
    assert (proof.host, proof.proof) == ("h1", "power-off")
    assert proof.position < cluster.events(Ordered)[-1].position
    calls = cluster.hosts["h1"].fence_calls
    assert calls[calls.index("off") + 1] == "status"

    cluster.hosts["h1"].power_on()
    cluster.await_host("h1", "up")
    status = json.loads(cluster.cli("status", "--json").stdout)
    assert {name: each["host"] for name, each in status["resources"].items()} == {
        "db": "h2",
        "web": "h2",
    }
    assert (cluster.starts("web"), cluster.starts("db")) == (["h1", "h2"], ["h2"])
    assert cluster.controllers[0].said(json.dumps(sentence(proof)))
    verified = cluster.cli("verify")
    assert verified.returncode == 0, verified


def test_a_host_that_is_only_silent_loses_its_power_before_its_work_moves(cluster):
    cluster.boot(["h1", "h2"], {"web": "h1"})
    cluster.hosts["h2"].break_fence()  # However starved its agent is, only h1 can be switched off.
    cluster.hosts["h1"].agent.freeze()
    cluster.set(host_timeout=3)
    cluster.await_running("web", on="h2")
    assert not cluster.hosts["h1"].powered
    assert not next(each for each in cluster.events(HostLost) if each.host == "h1").reads_off


@pytest.mark.parametrize("device", ["broken", "none"])
def test_without_a_working_fence_nothing_starts_until_confirm_off(cluster, device):
    cluster.boot(["h1", "h2"], {"web": "h1"}, fence_attempts=2)
    for host in cluster.hosts.values():
        host.break_fence()
    if device == "none":
        cluster.pool.hosts["h1"] = HostSpec(memory=8192, cpus=8)
    cluster.hosts["h1"].power_off()
    cluster.set(host_timeout=2)
    cluster.await_alert({"broken": "fence-failed", "none": "host-held"}[device], "h1")
    assert (cluster.starts("web"), cluster.status().hosts["h1"].state) == (["h1"], "lost")

    cluster.do(ConfirmOff(host="h1"))
    cluster.await_running("web", on="h2")
    assert [each.proof for each in cluster.events(HostFenced)] == ["confirm-off"]


def test_an_observing_pool_touches_nothing_until_it_is_armed(cluster):
    cluster.boot(["h1", "h2"], {"web": "h1"})
    cluster.set(mode="observe")
    cluster.hosts["h1"].power_off()
    cluster.until(lambda: cluster.events(Withheld), "what would be done")
    assert "off" not in cluster.hosts["h1"].fence_calls
    cluster.do(Arm())
    cluster.await_running("web", on="h2")


def test_running_every_job_again_changes_nothing(cluster):
    cluster.boot(["h1", "h2"], {"web": "h1"}, workers=2)
    link = cluster.client.link

    def repeat_all():
        plans = {0, *(order.plan for order in cluster.events(Ordered))}
        jobs = [Job("advance", f"{plan}/0") for plan in plans]
        jobs += [Job(kind, host) for host in cluster.hosts for kind in ("fence", "power-on")]
        with link.explained():
            queues.enqueue(link.redis, link.server.prefix, 2 * jobs)

    def drained():
        with link.explained():
            return not any(queues.backlog(link.redis, link.server.prefix).values())

    cluster.hosts["h1"].power_off()
    cluster.until(lambda: (drained() and repeat_all()) or len(cluster.starts("web")) > 1)
    cluster.hosts["h1"].power_on()
    cluster.await_host("h1", "up")
    claims = cluster.events(FenceClaimed)
    repeat_all()
    cluster.until(drained, "the jobs to be taken")
    assert [worker.stop() for worker in cluster.workers] == [0, 0]
    assert cluster.events(FenceClaimed) == claims
    assert len({claim.cause for claim in claims}) == len(claims)
    assert all(host.powered for host in cluster.hosts.values())
    assert cluster.starts("web") == ["h1", "h2"]


def test_restarting_an_agent_or_sending_nonsense_disturbs_nothing(cluster):
    cluster.boot(["h1", "h2"], {"web": "h1"})
    link, agent = cluster.client.link, cluster.hosts["h1"].agent

    def counted():
        link.call("XADD", link.keys.inbox("h1"), "*", "e", "nonsense")
        return cluster.status().vitals.malformed

    assert list(cluster.until(counted, "it to be counted")) == ["h1"]
    for end in (agent.stop, agent.kill):
        before = cluster.client.board.target("h1").incarnation
        end()
        cluster.hosts["h1"].start_agent()
        cluster.until(lambda n=before: cluster.client.board.target("h1").incarnation > n)
    assert (cluster.starts("web"), cluster.stops("web")) == (["h1"], [])
    cluster.do(Restart(resource="web"))
    cluster.until(lambda: cluster.starts("web") == ["h1", "h1"], "the new agent to restart it")


def test_a_pool_is_not_armed_on_a_server_that_keeps_nothing_except_in_a_trial(
    cluster, redis_server
):
    redis_server.call("CONFIG", "SET", "appendonly", "no")
    controller = cluster.add_controller()
    refused = cluster.ask(Arm()).refused
    assert (refused.code, "appendonly" in refused.message) == ("unfit-server", True)
    assert controller.stop() == 0
    cluster.add_controller("--trial")
    cluster.do(Arm())
    assert cluster.status().mode == "armed"
