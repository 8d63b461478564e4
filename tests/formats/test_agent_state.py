"""An agent that is upgraded while its host runs must still know what it holds."""

import json
import shutil
from contextlib import closing

import pytest

from reberth.services.agent.store import Store
from tests.formats.samples import MID_FLIGHT, lost

RECORDS = {
    "kvm1": {"db", "old"},
    "kvm2": {"queue", "wiki"},
    "kvm3": {"ip", "web"},
    "kvm4": {"mail"},
    "kvm5": {"shop"},
}


@pytest.fixture
def agents(tmp_path):
    """A copy, since opening a state directory writes to it."""
    return shutil.copytree(MID_FLIGHT / "agents", tmp_path / "agents")


@pytest.mark.parametrize("host", RECORDS)
def test_it_opens_whole_and_stays_whole_when_saved(agents, host):
    stamp = json.loads((agents / host / "stamp.json").read_bytes())
    records = json.loads((agents / host / "boot-1/ledger.json").read_bytes())["records"]
    del stamp["format"]
    for incarnation in (2, 3):
        with closing(Store(agents / host, f"{host}-boot-1")) as store:
            assert store.ledger.records.keys() == RECORDS[host]
            stored = stamp | {"incarnation": incarnation, "records": records}
            assert lost(stored, store.ledger) == []
            assert store.save(store.ledger) is None


def test_the_order_to_migrate_is_still_open(agents):
    with closing(Store(agents / "kvm1", "kvm1-boot-1")) as store:
        seen = store.ledger.records["db"].seen
    assert (seen.op, seen.peer, seen.generation, seen.result) == ("migrate", "kvm2", 14, None)


def test_a_reboot_keeps_the_identity_and_the_position(agents):
    with closing(Store(agents / "kvm1", "another-boot")) as store:
        ledger = store.ledger
    assert (ledger.identity, ledger.boot, ledger.position) == ("kvm1-disk", 2, 88)
    assert ledger.records == {}
