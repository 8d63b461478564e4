from contextlib import closing

import pytest
from msgspec.structs import replace

from reberth.events.errors import BadInput, ReberthError
from reberth.events.redis.server import Server
from reberth.events.reports import Seen
from reberth.services.agent import daemon
from reberth.services.agent.ledger import Record
from reberth.services.agent.options import AgentOptions
from reberth.services.agent.store import Store
from tests.agent.rig import VM

RECORDS = {"vm": Record(VM, Seen("running", 4, "start", "ok"), monitored=True)}


def visit(directory, boot_id, **changes):
    with closing(Store(directory, boot_id)) as store:
        if changes:
            assert store.save(replace(store.ledger, **changes)) is None
        return store.ledger


def test_records_last_for_one_boot_and_the_counts_for_ever(tmp_path):
    first = visit(tmp_path, "a", records=RECORDS, position=9, lapsed=True)
    again = visit(tmp_path, "a")
    assert again == replace(first, incarnation=2, records=RECORDS, position=9, lapsed=True)
    later = visit(tmp_path, "b")
    assert later == replace(first, boot_id="b", boot=2, incarnation=3, position=9)
    assert visit(tmp_path, "a").boot == 3


def test_one_directory_serves_one_agent(tmp_path):
    with closing(Store(tmp_path, "a")), pytest.raises(ReberthError, match="another agent"):
        Store(tmp_path, "a")
    assert visit(tmp_path, "a").incarnation == 2


def test_a_write_that_finds_no_room_loses_nothing(tmp_path):
    visit(tmp_path, "a", records=RECORDS)
    (tmp_path / "boot-1/ledger.new").symlink_to("/dev/full")
    with closing(Store(tmp_path, "a")) as store:
        assert "No space left" in store.save(replace(store.ledger, records={}, incarnation=7))
    ledger = visit(tmp_path, "a")
    assert (ledger.records, ledger.incarnation) == (RECORDS, 8)


@pytest.mark.parametrize("name", ["stamp.json", "boot-1/ledger.json"])
@pytest.mark.parametrize(
    ("data", "code"),
    [(b"", "bad-ledger"), (b"\xff{", "bad-ledger"), (b'{"format": 2}', "newer-format")],
)
def test_a_ledger_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path, name, data, code):
    visit(tmp_path, "a", records=RECORDS)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ReberthError) as refusal:
        Store(tmp_path, "a")
    assert refusal.value.code == code
    assert (tmp_path / name).read_bytes() == data


@pytest.mark.parametrize(
    ("fields", "text", "message"),
    [
        ({"drivers": ("libvrt",)}, "a", "did you mean libvirt"),
        ({"drivers": ()}, "a", "at least one"),
        ({"heartbeat": 0}, "a", "between"),
        ({}, "\n", "one short line"),
        ({}, "a" * 1000, "one short line"),
    ],
)
def test_bad_options_change_nothing(tmp_path, fields, text, message):
    (tmp_path / "id").write_text(text)
    places = {"state_dir": tmp_path / "state", "boot_id_file": tmp_path / "id"}
    options = AgentOptions(server=Server(f"unix://{tmp_path}/none"), host="h1", **places, **fields)
    with pytest.raises(BadInput, match=message):
        daemon.run(options)
    assert not options.state_dir.exists()


def test_a_permit_that_was_struck_out_stays_so_through_a_restart(tmp_path):
    records = {name: replace(RECORDS["vm"], permit=f"uuid-{name}") for name in "ab"}
    visit(tmp_path, "boot", records=records)
    wanted = {name: replace(RECORDS["vm"], permit=f"uuid-{name}") for name in "bc"}
    with closing(Store(tmp_path, "boot")) as store:
        assert store.close_gate(replace(store.ledger, records=wanted, remembered=7)) is None
    assert (tmp_path / "permits").read_text().split() == ["boot", "------", "uuid-b"]
    ledger = visit(tmp_path, "boot")
    assert (ledger.permits, ledger.remembered) == (["uuid-b"], 7)
