"""A discard that fails. The guest is a real process; its disks and the firewall are pretended."""

import signal
import subprocess
from types import SimpleNamespace

import pytest

from reberth.events.redis.server import Server
from reberth.events.spec import ResourceSpec
from reberth.services.agent.drivers.libvirt import processes
from reberth.services.agent.isolation import discarding, disks, hold, qemu, sockets
from reberth.services.agent.isolation.disks import Disks
from reberth.services.agent.isolation.endpoints import endpoint
from reberth.services.agent.isolation.quarantiner import Quarantiner
from reberth.services.agent.options import AgentOptions
from reberth.services.agent.tasks import Freeze
from tests.waiting import until

PORTAL = endpoint("127.0.0.1", 3260)
ISCSI, NBD = Disks(["8:16"], set()), Disks([], {PORTAL})
DB = ResourceSpec()


class Host:
    def __init__(self, guest):
        self.guest, self.disks = guest, NBD
        self.tables, self.cuts = {}, 0  # Each table, and the firewall whose keeper owns it.
        self.cut_fails = self.mend_fails = False

    def agent(self):
        self.tables = dict.fromkeys(self.tables)  # The keepers end with their agent.
        return Quarantiner(AgentOptions(server=Server("redis://127.0.0.1"), host="h1"))

    def qemus(self):
        return [(self.guest.pid, "uuid", "db")] if self.guest.poll() is None else []

    def is_frozen(self):
        return all(state == "T" for _, state, _ in qemu.running()[0]._threads())


class Firewall:
    def __init__(self, host, table):
        self._host, self._table = host, table

    def cut(self, endpoints):
        self._host.cuts += 1
        self._host.tables[self._table] = self._host.tables.get(self._table) or self
        return "it does not read back" if self._host.cut_fails else None

    def mend(self):
        if self._host.mend_fails or self._host.tables.get(self._table) not in (None, self):
            return "it is still there"
        self._host.tables.pop(self._table, None)
        return None


@pytest.fixture
def host(monkeypatch, tmp_path):
    with subprocess.Popen(["sleep", "600"]) as guest:
        made, routes = Host(guest), SimpleNamespace(of_place=lambda place: {PORTAL})
        monkeypatch.setattr(hold, "_RECORDS", tmp_path)
        monkeypatch.setattr(hold, "Firewall", lambda table: Firewall(made, table))
        monkeypatch.setattr(processes, "qemus", made.qemus)
        monkeypatch.setattr(sockets, "outgoing", list)
        monkeypatch.setattr(disks, "live_domain", lambda name: None)
        monkeypatch.setattr(disks, "of_process", lambda *_: made.disks)
        for module in (hold, discarding):
            monkeypatch.setattr(module, "Routes", lambda: routes)
        monkeypatch.setattr(disks, "of_ended", lambda *_: Disks([], set()))
        yield made
        guest.kill()


def fail_after_the_kill(host, monkeypatch, agent):
    with monkeypatch.context() as patch:
        patch.setattr(discarding, "_until", lambda *_, **__: False)
        assert agent.discard("db", DB)
    assert host.guest.wait(30) == -signal.SIGKILL


def test_what_cannot_be_dropped_is_neither_cut_nor_killed(host):
    host.disks = ISCSI
    assert host.agent().discard("db", DB)
    assert (host.cuts, host.guest.poll(), host.is_frozen()) == (0, None, False)


def test_a_guest_runs_on_if_its_path_could_not_be_cut(host):
    host.cut_fails = True
    assert host.agent().discard("db", DB)
    assert (host.tables, host.guest.poll(), host.is_frozen()) == ({}, None, False)


def test_a_failed_discard_does_not_thaw_a_quarantine(host):
    agent = host.agent()
    assert agent.hold(Freeze({"db": DB}, ())) is None
    host.cut_fails = True
    assert agent.discard("db", DB)
    assert list(host.tables) == ["reberth_quarantine"]
    until(host.is_frozen, "the guest to stand still")


def test_a_late_failure_restores_the_path_and_the_next_try_cuts_it_again(host, monkeypatch):
    agent = host.agent()
    fail_after_the_kill(host, monkeypatch, agent)
    assert (host.tables, host.cuts) == ({}, 1)
    assert agent.discard("db", DB) is None
    assert (host.tables, host.cuts) == ({}, 2)


def test_a_retry_lifts_the_cut_that_an_earlier_try_could_not(host):
    agent, host.mend_fails = host.agent(), True
    assert agent.discard("db", DB) and host.tables
    host.mend_fails = False
    assert agent.discard("db", DB) is None
    assert host.tables == {}


def test_a_new_agent_restores_the_path_and_vouches_for_nothing_it_cannot_check(host, monkeypatch):
    host.mend_fails = True
    fail_after_the_kill(host, monkeypatch, host.agent())
    host.mend_fails = False
    agent = host.agent()
    assert host.tables == {}
    assert agent.discard("db", DB)
    assert host.tables == {}
