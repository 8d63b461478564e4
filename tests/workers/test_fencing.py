"""The fence job's protocol, request by request."""

import pytest

from reberth.events.devices import key_of
from reberth.events.jobs import Claimant, ClaimAsked, FenceReported, Job
from reberth.events.orders import Order
from reberth.events.spec import Device, FenceLevel, ResourceSpec
from reberth.events.views import Target
from reberth.workers.jobs import requests as ask
from reberth.workers.jobs import table

ME = Claimant("w1", "boot", "ns", 1, 1)
LEVELS = (
    FenceLevel((Device("bmc"),)),
    FenceLevel((Device("pdu1"), Device("pdu2"))),
    FenceLevel(watchdog="/dev/watchdog"),
)


def keys(*agents):
    return tuple(key_of(Device(agent)) for agent in agents)


class Desk:
    """Answers a job as a controller and three devices would."""

    def __init__(self, attempt=7, grant="at once", broken=(), deaf=(), off=(), outages=0, **target):
        self.attempt, self.grant, self.outages = attempt, grant, outages
        self.broken, self.deaf, self.off = broken, deaf, set(off)
        self.claims, self.calls, self.notes, self.sent, self.orders = {}, [], [], [], []
        self.power_on = False
        self.target = {"fence": LEVELS, "trusted": keys("bmc", "pdu1", "pdu2")} | target

    def run(self, kind, id="h1"):
        work, resume, value = table.begin(Job(kind, id)), "send", None
        while True:
            try:
                request = getattr(work, resume)(value)
            except StopIteration:
                return self
            try:
                resume, value = "send", self.answer(request)
            except ask.Offline as error:
                resume, value = "throw", error

    def answer(self, request):
        match request:
            case ask.ReadTargets():
                now = {"attempt": self.attempt, "claims": self.claims, "power_on": self.power_on}
                return {"h1": Target(2, 3, uri=None, timeout=9, **now, **self.target)}
            case ask.BeginClaim():
                return "c1", ME
            case ask.Post(ClaimAsked()) if self.grant != "never":
                self.attempt, self.claims = None, {"c1" if self.grant == "at once" else "c2": ME}
            case ask.Post(FenceReported()) if self.outages:
                self.outages -= 1
                raise ask.Offline
            case ask.Post(note) if not isinstance(note, ClaimAsked):
                self.notes.append(note)
            case ask.CallDevice(device, action):
                return self.call(device.agent, action)
            case ask.ReadOrders():
                return self.orders
            case ask.SendOrders(orders):
                self.sent += orders
        return None

    def call(self, agent, action):
        self.calls.append(f"{agent} {action}")
        if agent in self.broken:
            return ask.Reading("unknown", "no route")
        if action == "off" and agent not in self.deaf:
            self.off.add(agent)
        return ask.Reading("off" if action == "off" or agent in self.off else "on")


def test_nothing_is_done_unless_an_attempt_is_wanted():
    desk = Desk(attempt=None).run("fence")
    assert desk.calls == desk.notes == []


def test_the_first_level_that_reads_off_ends_the_fence():
    desk = Desk().run("fence")
    assert desk.calls == ["bmc status", "bmc off", "bmc status"]
    assert [(note.claim, note.off) for note in desk.notes] == [("c1", True)]


def test_all_feeds_are_cut_before_any_is_read_back():
    desk = Desk(broken={"bmc"}).run("fence")
    assert desk.calls[-4:] == ["pdu1 off", "pdu2 off", "pdu1 status", "pdu2 status"]
    assert desk.notes[0].off


def test_a_device_that_says_yes_and_stays_on_proves_nothing():
    [note] = Desk(broken={"bmc"}, deaf={"pdu2"}).run("fence").notes
    assert not note.off
    assert note.message == "bmc status: no route; pdu2 status: it still reads on; bmc off: no route"


@pytest.mark.parametrize("grant", ["never", "to another"])
def test_without_its_own_claim_no_device_is_called_and_a_late_grant_is_closed(grant):
    desk = Desk(grant=grant).run("fence")
    assert desk.calls == []
    assert [(note.claim, note.off) for note in desk.notes] == [("c1", False)]


def test_the_result_outlasts_an_outage():
    assert [note.off for note in Desk(outages=500).run("fence").notes] == [True]


@pytest.mark.parametrize(
    ("devices", "power"),
    [
        ({"off": {"bmc", "pdu1", "pdu2"}}, "off"),
        ({"off": {"bmc"}, "broken": {"pdu1", "pdu2"}}, "off"),
        ({"off": {"bmc"}}, "disputed"),
        ({"off": {"pdu1", "pdu2"}}, "on"),
        ({"off": {"bmc", "pdu1", "pdu2"}, "trusted": keys("pdu1")}, "unknown"),
        ({"broken": {"bmc"}, "off": {"pdu1", "pdu2"}}, "off"),
        ({"broken": {"bmc"}, "off": {"pdu1"}}, "on"),
        ({"broken": {"bmc", "pdu2"}, "off": {"pdu1"}}, "unknown"),
        ({}, "on"),
    ],
)
def test_power_reads_off_only_when_a_whole_trusted_level_does_and_none_reads_on(devices, power):
    desk = Desk(**devices).run("read-power", "h1/t")
    assert [(note.token, note.power) for note in desk.notes] == [("t", power)]
    assert all(call.endswith("status") for call in desk.calls)


def switched(desk):
    return [call.split()[0] for call in desk.calls if call.endswith(" off")]


def test_a_trusted_only_level_is_switched_without_delay():
    desk = Desk(fence=LEVELS[:1], off={"bmc"}).run("fence")
    assert desk.calls == ["bmc off", "bmc status"]
    assert (desk.notes[0].devices, desk.notes[0].read_on) == (keys("bmc"), ())


@pytest.mark.parametrize("doubt", [{"trusted": ()}, {"running": True}])
def test_a_doubted_device_proves_only_by_reading_on_first(doubt):
    [note] = Desk(fence=LEVELS[:1], **doubt).run("fence").notes
    assert note.off
    assert note.read_on == keys("bmc")
    desk = Desk(fence=LEVELS[:1], off={"bmc"}, **doubt).run("fence")
    assert not desk.notes[0].off
    assert switched(desk) == []


@pytest.mark.parametrize("trusted", [(), keys("bmc")])
def test_a_level_that_was_already_off_gives_way_to_one_that_reads_on(trusted):
    desk = Desk(off={"bmc"}, trusted=trusted).run("fence")
    assert switched(desk) == ["pdu1", "pdu2"]
    assert desk.notes[0].devices == keys("pdu1", "pdu2")


def test_a_backup_that_was_already_off_does_not_overrule_a_level_that_stays_on():
    assert not Desk(deaf={"bmc"}, off={"pdu1", "pdu2"}).run("fence").notes[0].off


def test_an_untrusted_device_that_cannot_be_read_is_not_switched():
    assert switched(Desk(fence=LEVELS[:1], broken={"bmc"}, trusted=()).run("fence")) == []


def test_a_check_says_how_each_device_reads():
    [note] = Desk(broken={"bmc"}, off={"pdu2"}).run("check-fence", "h1/t").notes
    assert (note.token, note.on, note.off) == ("t", keys("pdu1"), keys("pdu2"))


def test_a_check_names_every_broken_device():
    [note] = Desk(broken={"bmc", "pdu2"}).run("check-fence").notes
    assert note.problem == "bmc status: no route; pdu2 status: no route"


def test_power_comes_back_only_when_wanted_and_feeds_first():
    desk = Desk().run("power-on")
    assert desk.calls == []
    desk.power_on = True
    assert desk.run("power-on").calls == ["pdu1 on", "pdu2 on", "bmc on"]


def test_only_new_orders_for_the_present_boot_and_incarnation_are_sent():
    desk = Desk()
    cases = [("ok", "h1", 2, 3, 10), ("old", "h1", 2, 3, 9), ("boot", "h1", 1, 3, 10)]
    cases += [("agent", "h1", 2, 2, 10), ("removed", "h9", 2, 3, 10)]
    fields = ("resource", "host", "boot", "incarnation", "position")
    desk.orders = [
        Order(
            op="start",
            identity="i",
            generation=1,
            spec=ResourceSpec(),
            **dict(zip(fields, case, strict=True)),
        )
        for case in cases
    ]
    assert [order.resource for order in desk.run("advance", "4/10").sent] == ["ok"]
