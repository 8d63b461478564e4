"""When the watchdog is fed, and what a quarantine has to show first."""

import pytest
from msgspec.structs import replace

from reberth.events.orders import Remember, Renewal, Reset, SlotDuties
from reberth.events.reports import Heartbeat, Inventory
from reberth.events.slots import Assignment, SlotFault, Watch, WatchdogTerms
from reberth.events.spec import StorageSpec
from reberth.services.agent.self_fencing.feeding import RELEASE_PATIENCE
from reberth.services.agent.slots import operations
from reberth.services.agent.slots.layout import (
    HEADER,
    Beat,
    Header,
    Poison,
    beat_sector,
    poison_sector,
)
from reberth.services.agent.slots.operations import ReadSlots, WriteBeat
from reberth.services.agent.tasks import Disarm, Feed, Freeze, NoteCover, Save, Thaw
from tests.agent.rig import SERVICE, Rig, are, works
from tests.agent.test_core import renew

ASSIGNMENT = Assignment("pool", 1, {"san": StorageSpec("/san")}, interval=1, validity=5)
WITH_SLOT = WatchdogTerms(7, ("san",))


class Sectors(dict):
    read, write = dict.get, dict.__setitem__


class Host(Rig):
    """It runs `vm` under a lease of 5 s, and writes to a slot."""

    def __init__(self):
        self.medium, self.cannot_freeze = Sectors({HEADER: Header("pool")}), None
        super().__init__(watchdog="stand-in")
        self.duties()
        renew(self)
        self.order("start", 1)

    def perform(self, task):
        match task:
            case WriteBeat() | ReadSlots():
                return operations.perform(task, self.medium)
            case Freeze():
                return self.cannot_freeze
            case NoteCover(until):
                self.cover = until
        return super().perform(task)

    def restart(self, boot_id="first"):
        self.disk = replace(self.disk, covered_until=getattr(self, "cover", 0.0))
        super().restart(boot_id)

    def duties(self, *watches):
        to = {"boot": self.disk.boot, "incarnation": self.core.incarnation}
        self.send(
            SlotDuties(**to, stamp=(1, len(self.begun)), assignment=ASSIGNMENT, watches=watches)
        )

    def renew(self, **fields):
        self.wait(1)
        renew(self, **fields)

    def does(self, kind, within=3):
        before = len(self.begun)
        self.wait(within)
        return any(map(are(kind), self.begun[before:]))

    @property
    def machine(self):
        return self.told(Inventory)[-1].machine


@pytest.fixture
def host():
    return Host()


def test_a_slot_counts_only_once_it_is_in_the_terms(host):
    assert host.does(Freeze, within=6)
    other = Host()
    other.renew(terms=WITH_SLOT)
    assert not other.does(Freeze, within=60)
    assert other.does(Feed)


@pytest.mark.parametrize("header", [None, Header("another pool")])
def test_the_header_is_checked_on_each_read(host, header):
    host.renew(terms=WITH_SLOT)
    host.medium = Sectors({HEADER: header})
    assert host.does(Freeze, within=7)
    assert host.medium.keys() == {HEADER}


def test_a_hung_slot_does_not_hold_up_the_feeding(host):
    host.renew(terms=WITH_SLOT)
    host.hold = are(WriteBeat)
    for _ in range(10):
        host.renew()
    assert host.does(Feed)
    assert host.told(Heartbeat)[-1].storage["san"].kind == "unreadable"
    assert len(host.pending) == 1


def test_a_slot_is_valid_from_when_its_beat_began(host):
    host.renew(terms=WITH_SLOT)
    host.hold = are(WriteBeat)
    host.wait(20)
    host.finish(host.pending[0], "clean")
    assert host.machine.quarantined


@pytest.mark.parametrize("by_poison", [True, False])
def test_a_doomed_boot_is_never_fed_again_whatever_lease_it_gets(host, by_poison):
    if by_poison:
        host.medium[poison_sector(1, 1)] = Poison("machine", 1)
    else:
        host.send(Reset(identity="machine", boot=1))
    host.wait(1)
    for generation in (2, 3):
        host.renew(resume=True)
        host.order("start", generation, "other")
        assert not host.does(Feed)
        assert host.ops("start") == ["start"]
        host.restart()
    host.restart("second")
    host.duties()
    host.renew()
    assert host.does(Feed)


def test_poison_for_another_boot_or_machine_is_not_ours(host):
    host.medium[poison_sector(1, 1)] = Poison("another machine", 1)
    host.send(Reset(identity="machine", boot=0))
    host.renew()
    assert host.does(Feed)
    assert len({poison_sector(1, boot) for boot in range(7)}) == 7


def test_a_quarantine_is_fed_only_while_it_is_verified(host):
    host.wait(6)
    assert host.does(Feed)
    assert host.disk.permits == []
    host.cannot_freeze = "somebody flushed the firewall"
    host.wait(1)
    host.renew()
    assert not host.does(Feed)


@pytest.mark.parametrize("obstacle", ["a start", "a stop", "its record", "a check that hangs"])
def test_a_quarantine_waits_for(host, obstacle):
    host.order("start", 2, "ip", SERVICE)
    held = {"a start": works("start"), "a stop": works("stop"), "a check that hangs": are(Freeze)}
    host.hold = held.get(obstacle, are(Save))
    if obstacle == "a start":
        host.order("start", 3, "other")
    host.wait(5)
    assert not host.does(Feed)
    host.release()
    assert host.does(Feed, within=5)
    assert (host.seen("ip").state, host.seen("ip").failures) == ("stopped", 0)


def test_only_a_renewal_that_says_so_and_is_still_valid_ends_a_quarantine(host):
    host.wait(6)
    old = host.told(Heartbeat)[-1]
    host.wait(6)
    renew(host, old, resume=True)
    host.renew(terms=WatchdogTerms(9, released=True))
    assert not any(map(are(Thaw), host.begun))
    host.renew(resume=True)
    assert not host.machine.quarantined
    assert host.disk.records["vm"].seen.state == "running"


def test_a_thaw_that_stalls_ends_in_a_reset(host):
    host.wait(6)
    host.hold = are(Thaw)
    host.renew(resume=True)
    host.wait(5)
    assert not host.does(Feed, within=30)


def test_the_next_agent_goes_on_under_the_same_lease(host):
    host.restart()
    assert not host.does(Freeze)
    assert host.machine.watchdog == 10
    assert host.does(Freeze)


def test_terms_are_confirmed_only_once_no_others_can_come_back(host):
    released = WatchdogTerms(8, released=True)
    host.renew(terms=released)
    assert any(map(are(Disarm), host.begun))
    host.full = True
    host.renew(terms=WatchdogTerms(9))
    assert host.machine.terms == (released, WatchdogTerms(9))
    host.full = False
    host.wait(2)
    assert host.machine.terms == (WatchdogTerms(9),)


def test_a_position_is_repeated_only_once_it_is_on_disk_and_never_falls(host):
    def remember(position):
        host.send(
            Remember(boot=host.disk.boot, incarnation=host.core.incarnation, position=position)
        )
        host.wait(3)
        return host.told(Heartbeat)[-1].remembered

    host.hold = are(Save)
    assert remember(40) == 0
    host.release()
    assert remember(30) == 40
    host.restart("second")
    assert remember(20) == 40


def test_stillness_is_counted_only_while_the_reader_has_storage_itself(host):
    def reading():
        return host.told(Heartbeat)[-1].readings[0]

    host.medium[beat_sector(2)] = Beat("other", 3, (1, 1))
    host.duties(Watch("san", "h2", 2, "other", 3, poison=True))
    host.wait(20)
    assert 18 <= reading().still_for <= 20
    assert host.medium[poison_sector(2, 3)] == Poison("other", 3)
    host.hold = are(WriteBeat)
    host.wait(60)
    host.release()
    host.wait(2)
    assert reading().still_for <= 2
    host.medium[beat_sector(2)] = Beat("other", 2, (1, 1))
    host.wait(2)
    assert reading().fault == SlotFault("foreign", reading().fault.detail)


def test_an_agent_leaves_only_once_its_release_is_in_the_slot_and_on_disk(host):
    host.renew(terms=WITH_SLOT)
    host.hold = lambda task: isinstance(task, WriteBeat | Save)
    host.core.prepare_to_leave(host.now)
    assert not host.does(Disarm)
    host.hold = are(Save)
    host.settle()
    assert host.medium[beat_sector(1)].health.disclaimed
    assert any(map(are(Disarm), host.begun))
    assert not host.core.may_leave(host.now)
    host.release()
    assert host.core.may_leave(host.now)
    host.restart()
    assert not host.does(Freeze, within=60)


def test_an_agent_that_can_neither_be_released_nor_quarantine_stays(host):
    host.cannot_freeze = "it has Fibre Channel"
    host.core.prepare_to_leave(host.now)
    for _ in range(int(RELEASE_PATIENCE) + 10):
        host.renew()
    assert any(map(are(Freeze), host.begun))
    assert not (host.machine.quarantined or host.core.may_leave(host.now))
    assert host.does(Feed)


def test_a_release_closes_a_device_that_an_earlier_agent_may_have_left_open():
    rig = Rig(watchdog="stand-in")
    renew(rig, terms=WatchdogTerms(9, released=True))
    assert [type(task) for task in rig.begun if isinstance(task, Feed | Disarm)] == [Feed, Disarm]


def test_a_stopping_agent_that_arms_again_to_thaw_does_not_leave():
    host = Host()
    host.core.prepare_to_leave(host.now)
    host.hold = lambda task: (
        type(task) is Save and task.ledger.quarantined and not task.ledger.armed
    )
    host.wait(8)
    host.core.finish(host.now, host.pending[0], None)
    assert host.core.may_leave(host.now)
    beat = host.told(Heartbeat)[-1]
    stamp = {"boot": beat.boot, "incarnation": beat.incarnation, "seq": beat.seq}
    host.core.receive(host.now, Renewal(**stamp, seconds=5, device="stand-in", resume=True))
    assert any(map(are(Feed), host.core.advance(host.now)[1]))
    assert not host.core.may_leave(host.now)
