"""Redis comes back empty, under real daemons."""

import json

import pytest

from reberth.events.chain import GENESIS
from reberth.events.commands import Apply
from reberth.events.redis.log import Log

pytestmark = pytest.mark.live


def come_back_empty(redis_server):
    redis_server.call("CONFIG", "SET", "appendonly", "no")
    redis_server.kill()
    for file in (redis_server.directory / "appendonlydir").iterdir():
        file.unlink()
    redis_server.start()


@pytest.mark.parametrize("controller", ["runs on", "starts last", "starts first"])
def test_the_pool_holds_still_until_it_is_restored(cluster, redis_server, tmp_path, controller):
    cluster.boot(["h1"], {"web": "h1"})
    link, agent = cluster.client.link, cluster.hosts["h1"].agent
    (tmp_path / "backup").write_text(cluster.cli("log", "export").stdout)
    agent.freeze()
    if controller != "runs on":
        cluster.controllers[0].kill()
    come_back_empty(redis_server)
    if controller == "starts last":
        agent.thaw()
        cluster.until(lambda: link.call("XLEN", link.keys.inbox("h1")))
        cluster.add_controller()
    elif controller == "starts first":
        cluster.add_controller()
        cluster.until(cluster.client.board.led)
        agent.thaw()
    cluster.await_alert("log-lost")
    agent.thaw()
    assert (Log(link).head() == GENESIS) == (controller != "starts first")
    assert cluster.cli("status").stdout.startswith("Redis has lost")

    assert cluster.cli("restore", str(tmp_path / "backup")).returncode == 0
    assert cluster.client.status().hosts
    cluster.until(lambda: cluster.status().hosts and cluster.status().mode == "armed")
    cluster.await_running("web", on="h1")
    assert cluster.starts("web") == ["h1"]
    assert json.loads(cluster.cli("verify", "--json").stdout)["ok"]


def test_an_operator_may_start_afresh_but_not_over_a_pool(cluster, redis_server):
    cluster.boot(["h1"], {"web": "h1"})
    refused = json.loads(cluster.cli("log", "begin", "--yes", "--json").stdout)
    assert refused["error"]["code"] == "not-empty"
    come_back_empty(redis_server)
    cluster.await_alert("log-lost")
    assert cluster.cli("log", "begin", "--yes").returncode == 0
    cluster.do(Apply(pool=cluster.pool))
    cluster.await_running("web", on="h1")
    assert cluster.starts("web") == ["h1"]
