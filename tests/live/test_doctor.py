"""`doctor` on real daemons, whose environment is not the caller's."""

import json
import socket

import pytest
from msgspec.structs import replace

from reberth.events.client import Client
from reberth.events.commands import Apply
from reberth.events.spec import Device, FenceLevel
from reberth.services.onboarding.doctor import examine
from reberth.services.projector.fold import replay
from tests import needs
from tests.servers import replicated

pytestmark = pytest.mark.live


def problems(cluster):
    ran = cluster.cli("doctor", "--json")
    findings = json.loads(ran.stdout)["findings"]
    found = {(each["code"], each["subject"]) for each in findings if each["level"] == "problem"}
    assert ran.returncode == (3 if found else 0)
    return found


def declare(cluster, **hosts):
    specs = {name: replace(cluster.hosts[name].spec, **keys) for name, keys in hosts.items()}
    cluster.do(Apply(pool=replace(cluster.pool, hosts=cluster.pool.hosts | specs)))


def dummy(file, power, **params):
    file.write_text(power)
    device = Device(needs.program("fence_dummy"), {"status_file": str(file), **params})
    return {"fence": (FenceLevel((device,)),)}


def test_devices_are_read_with_the_workers_secrets(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("ONLY_THE_WORKERS", "secret")
    cluster.boot(["h1", "h2", "h3", "h4", "h5"])
    monkeypatch.delenv("ONLY_THE_WORKERS")
    monkeypatch.setenv("ONLY_THE_CALLERS", "secret")
    declare(
        cluster,
        h1=dummy(tmp_path / "h1", "on", password="env:ONLY_THE_WORKERS"),
        h2=dummy(tmp_path / "h2", "on", password="env:ONLY_THE_CALLERS"),
        h3=dummy(tmp_path / "h3", "off"),
        h4={"fence": (FenceLevel((Device(str(tmp_path / "fence_absent")),)),)},
        h5={"fence": ()},
    )
    assert problems(cluster) == {
        ("fence-broken", "h2"),
        ("fence-wrong", "h3"),
        ("fence-broken", "h4"),
        ("no-fence", ""),
    }
    assert (tmp_path / "h1").read_text() == "on"


def test_uris_are_tried_and_nothing_passes_without_a_worker(cluster, tmp_path):
    needs.program("virsh")
    cluster.boot(["h1", "h2", "h3"])
    assert problems(cluster) == set()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        at = f"127.0.0.1:{closed.getsockname()[1]}"
        declare(
            cluster,
            h1={"uri": "test:///default"},
            h2={"uri": f"qemu+tls://{at}/system?pkipath={tmp_path}"},
            h3={"uri": f"qemu+tcp://{at}/system"},
        )
        assert problems(cluster) == {("uri-broken", "h2"), ("uri-silent", "h3")}
        cluster.workers[0].stop()
        assert problems(cluster) == {("no-worker", ""), ("fence-unchecked", "")}


@pytest.mark.parametrize("replicas", [0, 1, 2])
def test_exactly_two_redis_servers_get_a_warning(replicas):
    with replicated(replicas) as servers, Client(servers[0].url) as client:
        codes = {finding.code for finding in examine(client, replay([]), 1)}
    assert ("redis-two-servers" in codes) == (replicas == 1)
