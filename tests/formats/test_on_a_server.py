"""Today's controller takes over a pool that version 1 left in the middle of its work."""

import pytest

from reberth.events import chain, facts
from reberth.events.chain import Head, Snapshot
from reberth.events.commands import Disarm
from reberth.events.redis.log import Log
from tests.formats.samples import MID_FLIGHT

pytestmark = pytest.mark.live

ENTRIES = (MID_FLIGHT / "log.jsonl").read_bytes().splitlines()


def take_over(cluster, cli):
    """No worker and no agent runs, so the sample's made-up devices and hosts are never called."""
    cluster.add_controller()
    cluster.do(Disarm())

    def led():
        status = cluster.status()
        return status.hosts and all(each.code != "no-leader" for each in status.alerts) and status

    status = cluster.until(led, "the controller to lead and publish")
    unfit = {alert.subject for alert in status.alerts if alert.code == "fence-unfit"}
    assert unfit == {"kvm1", "kvm2", "kvm3"}
    assert (len(status.hosts), len(status.resources)) == (5, 9)
    assert (status.resources["db"].host, status.resources["mail"].host) == ("kvm1", "kvm4")
    added = [event for event in cluster.events() if event.position > len(ENTRIES)]
    assert {event.v for event in added} == {facts.FORMAT_VERSION}
    # No host has been heard or proven off, so nothing may have been let go.
    assert not [e for e in added if isinstance(e, facts.HostFenced | facts.ResourceReleased)]
    ran = cli("verify", "--json")
    assert (ran.code, ran.json["faults"]) == (0, [])


@pytest.mark.parametrize("file", ["log.jsonl", "export.jsonl"])
def test_an_export_is_restored(cluster, cli, named, file):
    assert cli("restore", MID_FLIGHT / file).code == 0
    assert cli("log", "export").out.startswith((MID_FLIGHT / file).read_text())
    take_over(cluster, cli)


def test_a_server_is_upgraded_in_place(cluster, cli, named, link):
    log, head = Log(link), Head(len(ENTRIES), chain.hash_of(ENTRIES[-1]))
    log.restore([ENTRIES])
    log.save_snapshot(Snapshot(head, (MID_FLIGHT / "snapshot.json").read_bytes().strip()))
    take_over(cluster, cli)
