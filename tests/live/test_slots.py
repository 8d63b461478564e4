"""`doctor` on real agents, each of which reaches the slots by a link of its own."""

import json
import shutil

import pytest
from msgspec.structs import replace

from reberth.events.commands import Apply
from reberth.events.facts import SlotEchoed
from reberth.events.spec import PoolSpec, StorageSpec
from tests.cluster import PATIENT

pytestmark = pytest.mark.live

HOSTS = ("h1", "h2", "h3", "h4")


def test_doctor_tells_one_medium_from_two_clones(cluster, tmp_path, monkeypatch):
    def mount(folder, *hosts):
        for host in hosts:
            (link := tmp_path / f"{host}-view/new").symlink_to(folder)
            link.rename(link.with_name("vms"))

    def findings():
        found = json.loads(cluster.cli("doctor", "--json").stdout)["findings"]
        return [(each["level"], each["code"]) for each in found if each["subject"] == "san"]

    cluster.add_controller()
    cluster.add_worker()
    (real := tmp_path / "real").mkdir()
    hosts = {}
    for name in HOSTS:
        (tmp_path / f"{name}-view").mkdir()
        mount(real, name)
        with monkeypatch.context() as patched:
            patched.chdir(tmp_path / f"{name}-view")
            hosts[name] = replace(cluster.add_host(name).spec, fence=())
    storage = {"san": StorageSpec("/proc/self/cwd/vms/.reberth")}
    cluster.do(Apply(pool=PoolSpec(replace(PATIENT, host_timeout=15), hosts, storage=storage)))
    cluster.until(lambda: {e.host for e in cluster.events(SlotEchoed)} == set(HOSTS), "echoes")
    assert findings() == [("ok", "storage")]

    mount(shutil.copytree(real, tmp_path / "clone"), "h3", "h4")
    cluster.until(lambda: findings() == [("problem", "storage-differs")], "the clone to show")
