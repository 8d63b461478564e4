"""Leadership, stepped by hand on a real server. The clock moves only when a test moves it."""

import pytest

from reberth.events import chain
from reberth.events.chain import Snapshot
from reberth.events.commands import Arm, Disarm, ReportAlive
from reberth.events.errors import TimedOut
from reberth.events.facts import CommandAccepted, HistoryTrusted, LeaderElected
from reberth.events.orders import Renewal
from reberth.events.redis import streams
from reberth.events.redis.log import Log, appending
from reberth.events.redis.published import PublishedState
from reberth.events.redis.server import Unavailable
from reberth.services.controller.engine import Engine
from reberth.services.controller.runtime import redis_store
from reberth.services.controller.runtime.controller import Controller
from reberth.services.controller.runtime.redis_store import RedisStore
from reberth.services.controller.runtime.replica import load
from reberth.services.controller.turn import (
    BackgroundResult,
    ContactLost,
    Elected,
    Now,
    ServerChecked,
)
from reberth.services.projector import snapshot
from reberth.services.projector.fold import replay

TIMEOUT = Unavailable("redis-unreachable", "Redis did not answer in time")


class Stepped(Controller):
    def __init__(self, link, name="a", trial=False):
        self.store, self.time, self.cpu = RedisStore(link), 0.0, 0.0
        super().__init__(self.store, name, self._now, self._answer, lambda: self.cpu, trial)
        self.step()

    def _now(self):
        return Now(self.time, 1_900_000_000 + self.time)

    def _answer(self, question, deliver):
        deliver(BackgroundResult(question.id, question.work()))

    def settle(self):
        for _ in range(5):
            self.step()


@pytest.fixture(autouse=True)
def fed(monkeypatch):
    """Every input that any engine was given. Leases end only when a test ends them."""
    inputs, turn = [], Engine.turn

    def recording(engine, now, given, caught_up):
        inputs.extend(given)
        return turn(engine, now, given, caught_up)

    monkeypatch.setattr(Engine, "turn", recording)
    monkeypatch.setattr(redis_store, "_LEASE_MS", 3_600_000)
    return inputs


def of(kind, things):
    return [each for each in things if isinstance(each, kind)]


def accepted(link):
    return [event.id for event in of(CommandAccepted, Log(link).events())]


def fail_once(store, method, *, after_effect):
    real = getattr(store, method)

    def failing(*arguments):
        del store.__dict__[method]
        if after_effect:
            real(*arguments)
        failing.arrive_late = lambda: real(*arguments)
        raise TIMEOUT

    setattr(store, method, failing)
    return failing


def cut_log(link, position):
    """Lose the tail, as a replica that lagged would have."""
    kept = Log(link).entries(0, position)
    head = chain.Head(position, chain.hash_of(kept[-1]))
    keys = link.keys
    link.run([("DEL", keys.log), *appending(keys.log, 0, kept), ("SET", keys.head, bytes(head))])


def test_a_standby_takes_over_and_the_old_leader_writes_nothing_more(link, client):
    first, second = Stepped(link), Stepped(link, "b")
    assert (bool(first.engine), second.engine) == (True, None)
    link.call("DEL", link.keys.lease)
    second.step()
    client.post([Disarm(id="x")])
    first.settle()
    assert (first.engine, accepted(link)) == (None, [])
    second.settle()
    assert (accepted(link), client.status().mode) == (["x"], "observe")
    second.resign()
    first.step()
    assert [each.leader for each in of(LeaderElected, Log(link).events())] == ["a", "b", "a"]


@pytest.mark.parametrize("method", ["commit", "publish"])
@pytest.mark.parametrize("landed", [True, False])
def test_a_write_that_timed_out_takes_effect_exactly_once(link, client, method, landed):
    controller = Stepped(link)
    controller.settle()
    client.post([Disarm(id="x")])
    write = fail_once(controller.store, method, after_effect=landed)
    controller.step()
    assert (controller.engine, controller.trouble) == (None, TIMEOUT)
    controller.settle()
    with pytest.raises(redis_store.Deposed):
        write.arrive_late()
    assert (accepted(link), client.outcome("x").refused) == (["x"], None)
    assert client.status().mode == "observe"
    assert snapshot.encode(controller.engine.state) == snapshot.encode(replay(Log(link).events()))


def test_nothing_is_published_until_a_majority_holds_it(link, client, monkeypatch):
    controller = Stepped(link)
    controller.settle()
    client.post([Disarm(id="x")])
    commit = controller.store.commit

    def unconfirmed(token, batch):
        commit(token, batch)
        raise Unavailable("unconfirmed", "no replica confirmed it")

    with monkeypatch.context() as patch:
        patch.setattr(controller.store, "commit", unconfirmed)
        controller.settle()
        assert (accepted(link), client.status().mode) == (["x"], "armed")
        with pytest.raises(TimedOut):
            client.outcome("x")
    controller.settle()
    assert (client.outcome("x").id, client.status().mode) == ("x", "observe")


def test_a_renewal_needs_a_confirmed_write_even_without_events(link, monkeypatch):
    controller = Stepped(link)
    controller.settle()
    renewal = Renewal(boot=1, incarnation=1, seq=1, seconds=30, device="stand-in")
    turn = controller.engine.turn

    def renewing(*arguments):
        made = turn(*arguments)
        made.notices.append(("h1", renewal))
        return made

    monkeypatch.setattr(controller.engine, "turn", renewing)
    fail_once(controller.store, "commit", after_effect=True)
    controller.lose_contact()
    controller.step()
    assert (controller.trouble, link.call("XLEN", link.keys.orders("h1"))) == (TIMEOUT, 0)


@pytest.mark.parametrize(
    ("accompanied", "tail_lost", "intact"),
    [(False, False, True), (False, True, False), (True, False, False)],
)
def test_history_is_intact_only_for_a_lone_leader_that_finds_its_last_write(
    redis_server, link, client, fed, accompanied, tail_lost, intact
):
    controller = Stepped(link)
    if accompanied:
        Stepped(link, "b")
    client.post([Disarm()])
    controller.settle()
    if tail_lost:
        cut_log(link, 1)
    redis_server.kill()
    redis_server.start()
    controller.settle()
    before, after = of(Elected, fed)
    assert (before.intact, after.intact) == (False, intact)
    assert before.server != after.server == link.run_id()
    assert client.status().mode == ("armed" if tail_lost else "observe")


def test_a_standby_drops_a_history_that_the_log_has_lost(link, client):
    leader, standby = Stepped(link), Stepped(link, "b")
    client.post([Disarm()])
    leader.settle()
    standby.step()
    cut_log(link, 1)
    client.post([Arm() for _ in range(5)])
    leader.settle()
    leader.resign()
    standby.step()
    assert standby.engine.state.mode == "armed"
    assert snapshot.encode(standby.engine.state) == snapshot.encode(replay(Log(link).events()))


def test_a_pause_deafens_and_hard_work_does_not(link, fed):
    controller = Stepped(link)
    controller.time = controller.step()
    controller.step()
    controller.time += 20
    controller.cpu += 20
    controller.step()
    assert not of(ContactLost, fed)
    controller.time += 4
    controller.settle()
    assert len(of(ContactLost, fed)) == 1
    link.longest_stall = 4.0  # Redis stood still while another thread of ours worked on.
    controller.settle()
    assert len(of(ContactLost, fed)) == 2
    engine = controller.engine
    fail_once(controller.store, "read", after_effect=False)
    controller.settle()
    assert (len(of(ContactLost, fed)), controller.engine) == (3, engine)


def test_a_posted_heartbeat_that_waited_is_no_sign_of_life(link, client, fed):
    late = streams.encode(ReportAlive(id="x", host="h1"))
    link.call("XADD", link.keys.commands, streams.id_at(link.now() - 60), "e", late)
    Stepped(link)
    assert not of(ReportAlive, fed)
    assert client.outcome("x").refused is None


@pytest.mark.parametrize("trial", [True, False])
def test_the_engine_hears_of_an_unfit_server_unless_in_a_trial(link, fed, trial):
    link.call("CONFIG", "SET", "appendonly", "no")
    Stepped(link, trial=trial).settle()
    (checked,) = of(ServerChecked, fed)
    assert bool(checked.problems) != trial


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_new_leader_rewrites_the_board_only_if_it_may_differ(link, monkeypatch, upgraded):
    Stepped(link).resign()
    link.call("SET", marker := link.keys.board("marker"), "left by the first leader")
    if upgraded:
        monkeypatch.setattr(redis_store, "_RELEASE", "another")
    assert Stepped(link, "b").engine
    assert link.call("EXISTS", marker) != upgraded


def test_a_newer_event_stops_decisions(link, client):
    Stepped(link).resign()
    before = Log(link).head()
    entries, head = chain.seal_all(before, [HistoryTrusted(v=99, position=before.position + 1)])
    link.run(
        [*appending(link.keys.log, before.position, entries), ("SET", link.keys.head, bytes(head))]
    )
    client.post([Disarm()])
    controller = Stepped(link, "b")
    controller.settle()
    assert (controller.engine, controller.trouble.code) == (None, "newer-format")
    assert (Log(link).head(), link.call("EXISTS", link.keys.lease)) == (head, 0)


def test_a_command_that_crashes_the_engine_is_refused_and_the_rest_go_on(link, client, monkeypatch):
    controller, turn = Stepped(link), Engine.turn

    def fragile(engine, now, inputs, caught_up):
        if any(getattr(each, "id", None) == "poison" for each in inputs):
            raise ZeroDivisionError
        return turn(engine, now, inputs, caught_up)

    monkeypatch.setattr(Engine, "turn", fragile)
    client.post([Disarm(id="a"), Arm(id="poison"), Disarm(id="b")])
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            controller.settle()
    controller.settle()
    assert client.outcome("poison").refused.code == "internal-error"
    assert accepted(link) == ["a", "b"]


def test_a_start_is_from_the_snapshot_and_a_bad_one_is_passed_over(link, client):
    controller, log = Stepped(link), Log(link)
    client.post([Disarm()])
    controller.settle()
    controller.time += 301
    controller.step()
    saved = log.snapshot()
    replayed = snapshot.encode(replay(log.events(until=saved.head.position)))
    assert saved.data == replayed
    for useless in (
        Snapshot(saved.head, b"{"),
        Snapshot(saved.head._replace(hash="f"), saved.data),
    ):
        log.save_snapshot(useless)
        assert load(controller.store).head == log.head()
    log.save_snapshot(saved)
    log.archive(saved)
    log.save_snapshot(Snapshot(saved.head, b"{"))
    controller.resign()
    assert Stepped(link, "b").engine.state.mode == PublishedState(link).pool().mode == "observe"
