"""A failure here means that a stored log or snapshot would no longer read. Fix the code."""

import json

import pytest

from reberth.events.sentences import sentence
from reberth.services.audit import filters, replay, sources
from reberth.services.audit.verify import Audit
from reberth.services.projector import snapshot
from reberth.services.projector.definitions import current_spec, with_xml
from tests.formats.samples import EVERY_EVENT, MID_FLIGHT, lost

each_sample = pytest.mark.parametrize("sample", [EVERY_EVENT, MID_FLIGHT], ids=lambda p: p.name)


def log_of(sample):
    return sources.Files([sample / "log.jsonl"])


def lines_of(sample):
    return [json.loads(line) for line in (sample / "log.jsonl").read_bytes().splitlines()]


def places(status):
    return {name: (view.state, view.host) for name, view in status.resources.items()}


def test_the_comparison_notices_a_loss_and_allows_a_new_key():
    stored = {"a": [{"b": 1}], "c": 2}
    assert lost(stored, {"a": [{"b": 1, "new": 0}], "c": 2, "new": 0}) == []
    assert lost(stored, {"a": [{"renamed": 1}], "c": 3}) == ["/a/0/b", "/c"]
    assert lost(stored, {"a": []}) == ["/a", "/c"]


def test_every_event_type_of_version_1_is_still_known():
    stored = {line["type"] for line in lines_of(EVERY_EVENT)}
    assert len(stored) == 49
    assert stored <= filters.TYPES.keys()


@each_sample
def test_no_key_of_an_event_has_been_dropped_or_renamed(sample):
    for stored, event in zip(lines_of(sample), sources.events(log_of(sample)), strict=True):
        del stored["hash"]
        assert (event.v, lost(stored, event)) == (1, [])


@each_sample
def test_no_key_of_the_snapshot_has_been_dropped_or_renamed(sample):
    data = (sample / "snapshot.json").read_bytes()
    state = snapshot.decode(data)
    resources = state.spec.resources
    resources |= {name: with_xml(state.definitions, each) for name, each in resources.items()}
    assert lost(json.loads(data)["state"], state) == []


@pytest.mark.parametrize(
    "path",
    [EVERY_EVENT / "log.jsonl", MID_FLIGHT / "log.jsonl", MID_FLIGHT / "export.jsonl"],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_it_verifies_and_replays_to_its_snapshot(path):
    log = sources.Files([path])
    assert Audit(log).run().faults == []
    assert replay.state_at(log) == snapshot.decode(path.with_name("snapshot.json").read_bytes())


@each_sample
def test_every_event_is_a_sentence_that_names_its_subject(sample):
    for event in sources.events(log_of(sample)):
        words = sentence(event)
        subjects = [getattr(event, key, None) for key in ("resource", "host", "lease")]
        assert next(filter(None, subjects), " ") in words
        assert "None" not in words


def test_the_status_after_every_event():
    assert places(replay.status(replay.state_at(log_of(EVERY_EVENT)))) == {
        "db": ("running", "h1"),
        "ip": ("stopped", None),
        "big": ("pending", None),
    }


def test_the_status_in_mid_flight():
    status = replay.status(replay.state_at(log_of(MID_FLIGHT)))
    assert places(status) == {
        "crm": ("starting", None),
        "db": ("migrating", "kvm1"),
        "ip": ("running", "kvm3"),
        "mail": ("unknown", "kvm4"),
        "old": ("stopped", None),
        "queue": ("running", "kvm2"),
        "shop": ("running", "kvm5"),
        "web": ("running", "kvm3"),
        "wiki": ("running", "kvm2"),
    }
    assert {name: h.state for name, h in status.hosts.items() if h.state != "up"} == {
        "kvm4": "lost"
    }
    assert {"overcommitted", "awaiting-hosts"} <= {alert.code for alert in status.alerts}


def test_what_was_under_way_still_is():
    state = replay.state_at(log_of(MID_FLIGHT))
    db, kvm4 = state.resources["db"], state.hosts["kvm4"]
    assert (db.migration.source, db.migration.to) == ("kvm1", "kvm2")
    assert db.holds["kvm1"].doing == "migrate"
    assert list(kvm4.claims) == [kvm4.fencing.claim] == ["worker1-claim-1"]
    assert state.resources["crm"].search.reach == "everywhere"
    assert state.resources["web"].failures["kvm3"].keys() == {"monitor"}
    assert state.active_leases() == {"acme": ("kvm5",)}
    assert "/srv/shared/wiki.snap1.qcow2" in current_spec(state, "wiki").xml
