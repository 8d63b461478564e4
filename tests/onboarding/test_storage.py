"""The ways in which hosts can seem to share a medium. tests/live/test_slots.py has real ones."""

from itertools import count

import pytest

from reberth.events import facts
from reberth.events.orders import Inspection
from reberth.events.reports import Inspected, Machine
from reberth.events.slots import Assignment, Watch
from reberth.events.spec import FenceLevel, HostSpec, StorageSpec
from reberth.services.agent.slots import checks, operations
from reberth.services.agent.slots.layout import HEADER, Beat, Header, beat_sector
from reberth.services.onboarding import same_medium, storage
from reberth.services.projector.fold import replay

SAN = {"san": StorageSpec("/srv/slots")}
STAMP = dict.fromkeys(("boot", "incarnation", "seq", "revision"), 1)
SLOTS = {"h1": 1, "h2": 2, "h3": 3, "h4": 4}


class Medium(dict):
    read, write = dict.get, dict.__setitem__


class Pool:
    """Four hosts that have been beating on one medium."""

    def __init__(self):
        events = [
            facts.PoolChanged(hosts=dict.fromkeys(SLOTS, HostSpec()), storage=SAN),
            *(facts.HostJoined(host=name, boot=1, identity=name) for name in SLOTS),
            facts.SlotsAssigned(pool="p", slots=SLOTS),
        ]
        self.state, self.shared = replay(events), Medium({HEADER: Header("p")})
        self.media = dict.fromkeys(SLOTS, self.shared)
        self.also_writes, self.stuck, self.silent, self.old = {}, set(), set(), set()
        self._counts = count()
        self.beat()

    def beat(self, *_):
        for name in SLOTS.keys() - self.stuck:
            beat = Beat(name, 1, (1, next(self._counts)))
            for medium in (self.media[name], self.also_writes.get(name, {})):
                medium[beat_sector(SLOTS[name])] = beat

    def clone(self, *hosts):
        self.media |= dict.fromkeys(hosts, Medium(self.shared))

    def answer(self, host, question):
        if host in self.old:
            return Inspected(**STAMP, id="q")
        task = checks.begin(question, Assignment("p", SLOTS[host], SAN), host, host, 1, 0)
        return Inspected(**STAMP, **checks.answer(task, operations.perform(task, self.media[host])))

    def ask(self, command):
        question = Inspection(id="q", storage=command.storage, slots=command.slots)
        return {h: self.answer(h, question) for h in command.hosts if h not in self.silent}

    def findings(self):
        return summary(same_medium.Check(self.state, "san", self.ask, self.beat).findings())


def summary(findings):
    return {(each.level, each.code, each.subject) for each in findings}


@pytest.fixture
def pool():
    return Pool()


def test_one_medium(pool):
    assert pool.findings() == {("ok", "storage", "san")}


@pytest.mark.parametrize("hosts", [["h1"], ["h4"], ["h3", "h4"], ["h1", "h3"]])
def test_a_clone(pool, hosts):
    pool.clone(*hosts)
    assert pool.findings() == {("problem", "storage-differs", "san")}


@pytest.mark.parametrize("host", ["h1", "h3"])
def test_a_cache_that_writes_through(pool, host):
    pool.clone(host)
    pool.also_writes[host] = pool.shared
    assert pool.findings() == {("problem", "storage-differs", "san")}


def test_a_host_whose_writes_hang(pool):
    pool.stuck.add("h2")
    assert pool.findings() == {("problem", "no-slot", "h2")}


def test_an_unmounted_directory(pool):
    pool.media["h1"] = Medium()
    assert pool.findings() == {("problem", "no-slot", "h1")}


def test_whatever_was_not_checked_is_a_problem(pool):
    pool.silent.add("h1")
    pool.old.add("h2")
    pool.state.hosts["h3"].state = "lost"
    assert pool.findings() == {("problem", "not-inspected", name) for name in ("h1", "h2", "h3")}


@pytest.mark.parametrize("host", ["h1", "h2"])
def test_a_host_that_falls_silent_half_way(pool, host):
    ask = pool.ask

    def failing(command):
        pool.silent = {host} if command.slots else set()
        return ask(command)

    pool.ask = failing
    assert pool.findings() == {("problem", "not-inspected", host)}


def test_a_check_never_writes_poison(pool):
    before, poisoning = dict(pool.shared), Watch("san", "h2", 2, "h2", 1, poison=True)
    answer = pool.answer("h1", Inspection(id="q", storage="san", slots=(poisoning,)))
    assert (pool.shared, list(answer.beats)) == (before, ["h1", "h2"])


@pytest.mark.parametrize(
    ("served", "nowayout", "expected"),
    [
        (("h1",), False, set()),
        (("h2",), False, {("warning", "watchdog-without-storage", "")}),
        (("h1",), True, {("warning", "nowayout", "h1")}),
    ],
)
def test_watchdogs(served, nowayout, expected):
    hosts = {"h1": HostSpec(fence=(FenceLevel(watchdog="/dev/watchdog"),)), "h2": HostSpec()}
    events = [
        facts.PoolChanged(hosts=hosts, storage={"san": StorageSpec("/srv/slots", hosts=served)}),
        facts.HostJoined(host="h1", boot=1),
        facts.HostInventoried(host="h1", machine=Machine(nowayout=nowayout)),
    ]
    assert summary(storage.watchdogs(replay(events))) == expected
