"""The failure ladder on Debian's own `ocf:heartbeat:Dummy`, which runs while its file exists."""

import os

import pytest

from reberth.events.commands import Apply
from reberth.events.facts import OpFailed
from reberth.events.spec import OpSpec, PoolSpec, ResourceSpec
from tests import needs
from tests.cluster import PATIENCE, PATIENT

pytestmark = pytest.mark.live


def test_an_ocf_resource_is_ignored_then_restarted_then_banned(cluster, tmp_path, monkeypatch):
    if not os.path.exists("/usr/lib/ocf/resource.d/heartbeat/Dummy"):
        needs.lacking("resource-agents")
    cluster.add_controller()
    cluster.add_worker()
    hosts, files = {}, {}
    for name in ("h1", "h2"):
        (folder := tmp_path / f"run-{name}").mkdir()
        monkeypatch.setenv("HA_RSCTMP", str(folder))
        hosts[name], files[name] = cluster.add_host(name, "ocf").spec, folder / "Dummy-ip.state"
    monitor = OpSpec(interval=0.2, timeout=PATIENCE, max_fail_ignore=1, max_fail_restart=1)
    ip = ResourceSpec("ocf", agent="heartbeat:Dummy", host="h1", ops={"monitor": monitor})
    cluster.do(Apply(pool=PoolSpec(PATIENT, hosts, {"ip": ip})))

    def await_running(host, failures):
        def there():
            view = cluster.client.board.resource("ip")
            shown = view.state, view.host, view.settled, view.failures.get("h1", {})
            return shown == ("running", host, True, failures) and files[host].exists()

        cluster.until(there, f"it to run on {host}")

    await_running("h1", {})
    files["h1"].unlink()
    await_running("h1", {"monitor": 2})
    files["h1"].unlink()
    await_running("h2", {"monitor": 3})
    assert [each.action for each in cluster.events(OpFailed)] == ["ignore", "restart", "ban"]
    assert not files["h1"].exists()
