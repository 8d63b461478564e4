"""The look at a guest's images, and the copy of its NVRAM, on real files."""

import os
import subprocess

import pytest

from reberth.events.definitions import Launch
from reberth.services.agent.drivers.libvirt import firmware
from reberth.services.agent.drivers.libvirt.firmware import Copier, GuestState, Unsafe
from reberth.services.agent.drivers.libvirt.images import why_outdated
from reberth.services.agent.drivers.libvirt.records import GuestRecord, Records
from tests import needs
from tests.waiting import until


def image(path, written_at, on=None, data=True):
    backing = ["-b", on.name, "-F", "qcow2"] if on else []
    create = [needs.program("qemu-img"), "create", "-q", "-f", "qcow2", *backing, path, "1M"]
    subprocess.run(create, check=True)
    if data:
        subprocess.run(["qemu-io", "-c", "write 0 512", path], check=True, capture_output=True)
    os.utime(path, (written_at, written_at))
    return path


def doubt(disk):
    source = f"<driver type='qcow2'/><source file='{disk}'/>"
    return why_outdated(f"<domain><devices><disk>{source}</disk></devices></domain>", "", True)


def test_an_overlay_counts_only_if_it_is_newer_and_holds_data(tmp_path):
    base = image(tmp_path / "base", 100)
    image(tmp_path / "committed", 90, on=base)
    empty = image(tmp_path / "empty", 99, on=base, data=False)
    image(tmp_path / "unused", 110, on=base, data=False)
    assert doubt(base) is None
    assert str(image(tmp_path / "second", 120, on=empty)) in doubt(base)


def test_a_backing_file_that_is_newer_counts_only_under_data(tmp_path):
    base = image(tmp_path / "base", 100)
    assert doubt(image(tmp_path / "idle", 99, on=base, data=False)) is None
    assert doubt(image(tmp_path / "top", 101, on=base)) is None
    assert str(base) in doubt(image(tmp_path / "left", 99, on=base))


def test_a_block_copy_leaves_doubt():
    mirror = "<mirror job='copy'><source file='/new'/></mirror>"
    live = f"<domain><devices><disk><source file='/old'/>{mirror}</disk></devices></domain>"
    assert "/new" in why_outdated("<domain/>", live, True)


@pytest.fixture
def hosts(tmp_path):
    """One guest's state as each of two hosts has it."""
    copy = tmp_path / ".reberth/uuid/state"
    return [GuestState({"NVRAM": tmp_path / f"{host}.fd"}, copy) for host in ("h1", "h2")]


def test_with_no_copy_only_the_last_host_may_start_it(hosts):
    for state in hosts:
        state.parts["NVRAM"].write_text("mine")
    hosts[0].restore("h1", Launch(last_host="h1"))
    with pytest.raises(Unsafe):
        hosts[1].restore("h2", Launch(last_host="h1"))


def test_a_change_made_unwatched_is_copied_and_a_leftover_is_not(hosts):
    (h1, h2), (on_h1, on_h2) = hosts, (state.parts["NVRAM"] for state in hosts)

    def find_shut_off(host, state):
        copier = Copier(host, state.parts["NVRAM"].parent, lambda: None)
        copier.follow({}, {"uuid": state}, 60)
        copier.close()

    on_h1.write_text("first")
    h1.save("h1")
    on_h1.write_text("second")
    on_h2.write_text("leftover")
    find_shut_off("h1", h1)
    find_shut_off("h2", h2)
    h2.restore("h2", Launch(last_host="h1"))
    assert on_h2.read_text() == "second"


def test_a_copy_that_cannot_be_written_is_a_problem(hosts, tmp_path):
    (tmp_path / ".reberth").touch()
    hosts[0].parts["NVRAM"].write_text("mine")
    copier = Copier("h1", tmp_path, lambda: None)
    copier.follow({"uuid": hosts[0]}, {}, 0)
    assert list(until(lambda: copier.problems)) == ["uuid"]
    copier.close()


def test_the_record_of_a_guest_that_left_by_hand_goes_too(tmp_path):
    records = Records(tmp_path)
    records.put("uuid", GuestRecord("basis"))
    records.drop_absent(set(), as_of=1)  # That listing is older than the record.
    assert Records(tmp_path).get("uuid").basis == "basis"
    Records(tmp_path).drop_absent(set(), as_of=1)
    assert Records(tmp_path).get("uuid") == GuestRecord()


@pytest.mark.parametrize("agent_restarts", [False, True])
def test_a_guest_that_ran_while_no_copy_could_be_written_gets_one_afterwards(
    hosts, monkeypatch, tmp_path, agent_restarts
):
    monkeypatch.setattr(firmware, "_RETRY", 0.0)
    (h1, h2), shared = hosts, hosts[0].copy.parent.parent
    h1.parts["NVRAM"].write_text("old")
    h1.save("h1")
    h2.parts["NVRAM"].write_text("new")
    away = shared.rename(shared.with_name("away"))
    shared.touch()
    copier = Copier("h2", tmp_path, lambda: None)
    copier.follow({"uuid": h2}, {}, 0)
    until(lambda: copier.problems)
    copier.follow({}, {"uuid": h2}, 0)
    if agent_restarts:
        copier.close()
        copier = Copier("h2", tmp_path, lambda: None)
        copier.follow({}, {"uuid": h2}, 60)
    link = shared.with_name("link")
    link.symlink_to(away)
    link.replace(shared)
    until(lambda: h2.was_copied_by("h2"))
    copier.close()


def test_an_overlay_with_a_damaged_table_leaves_doubt(tmp_path):
    base = image(tmp_path / "base.qcow2", 1000)
    overlay = image(tmp_path / "overlay.qcow2", 2000, on=base)
    with overlay.open("r+b") as file:
        os.pwrite(file.fileno(), (2**63 + 8).to_bytes(8), 40)
    assert overlay.name in doubt(base)
