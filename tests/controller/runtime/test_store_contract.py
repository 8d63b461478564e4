"""The simulator's store and the Redis store behave alike. Every seeded result rests on that."""

from typing import get_args

import pytest
from msgspec.structs import replace

from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.client import REMEMBERED
from reberth.events.commands import Arm, Outcome
from reberth.events.jobs import FenceChecked, Job, JobKind
from reberth.events.orders import Order, Survey
from reberth.events.redis import inboxes, log
from reberth.events.reports import Goodbye, Inspected
from reberth.events.spec import ResourceSpec
from reberth.events.views import AlertView, Message, Target, Vitals
from reberth.services.controller.runtime import redis_store
from reberth.services.controller.runtime.inbox_reader import PAGE
from reberth.services.controller.runtime.store import Batch, Deposed, Store
from reberth.services.controller.turn import Heard, SentEarlier
from reberth.services.simulator.world import store as memory_store
from tests.controller.runtime.stores import InMemory, OnRedis, publication, raises_code
from tests.events.samples import beat, sealed
from tests.planner.balance.loads import measured
from tests.waiting import until

HOSTS = ["h1", "h2"]
STAMP = {"boot": 1, "incarnation": 1, "seq": 9, "revision": 1}
TOKEN = "a/1"
LEASE = 1000  # So long that only `elapse` ends it, however slowly a test runs.
NOTE = FenceChecked(host="h1", problem=None)
ENTRIES, HEAD = sealed(1)

# Each method of `Store`, with arguments that would do.
CALLS = {
    "base": (),
    "lost": (GENESIS, None),
    "nearly_full": (False,),
    "claim": ("a", "a/2", TOKEN),
    "release": (TOKEN,),
    "head": (),
    "entries": (0,),
    "snapshot": (),
    "published": (),
    "problems": (),
    "listen": (HOSTS,),
    "read": (HOSTS,),
    "commit": (TOKEN, Batch(GENESIS, HEAD, ENTRIES)),
    "publish": (TOKEN, publication(1), HEAD),
    "announce": (TOKEN, Vitals("a", 0), {}),
    "last_led": (),
    "save": (TOKEN, Snapshot(HEAD, b"{}")),
    "enqueue": ([Job("fence", "h1")],),
    "send": ([("h1", Survey(nonce="n"))],),
}


@pytest.fixture(params=["memory", "redis"])
def backend(request, monkeypatch):
    monkeypatch.setattr(memory_store, "LEASE", LEASE)
    monkeypatch.setattr(redis_store, "_LEASE_MS", LEASE * 1000)
    if request.param == "memory":
        return InMemory()
    return OnRedis(*map(request.getfixturevalue, ("redis_server", "client")), monkeypatch)


@pytest.fixture
def store(backend):
    leading = backend.store()
    assert leading.claim("a", TOKEN, None)[::2] == (True, None)
    leading.listen(HOSTS)
    return leading


def commands(store):
    return [each.command for each in store.read(HOSTS).commands]


def answer(store, posted):
    outcome = Outcome(id=posted.command.id)
    store.commit(TOKEN, Batch(GENESIS, GENESIS, outcomes=[outcome], commands=[posted.ref]))


def order(resource, position):
    numbers = {"boot": 1, "incarnation": 1, "generation": 1, "position": position}
    return Order(op="start", resource=resource, host="h1", spec=ResourceSpec(), **numbers)


def test_a_new_server_is_empty_and_fit(backend):
    store = backend.store()
    assert (store.head(), store.published()) == (GENESIS, GENESIS)
    assert (store.entries(0), store.snapshot(), store.problems()) == ([], None, ())


def test_every_call_fails_while_the_server_is_down(backend, store):
    assert set(CALLS) == {name for name in vars(Store) if not name.startswith("_")}
    backend.stop()
    for name, arguments in CALLS.items():
        with raises_code("redis-unreachable"):
            getattr(store, name)(*arguments)


def test_a_restart_changes_the_run_id_and_keeps_the_data(backend, store):
    before = store.read(HOSTS).server
    assert store.claim("b", "b/1", None).server == before
    store.commit(*CALLS["commit"])
    backend.stop()
    backend.start()
    mail = store.read(HOSTS)
    assert mail.server != before
    assert (mail.token, store.head(), store.entries(0)) == (TOKEN, HEAD, ENTRIES)


def test_a_token_is_taken_only_once_its_lease_has_run_out(backend, store):
    rival = backend.store()
    backend.elapse(0.9 * LEASE)
    assert rival.claim("b", "b/1", None)[::2] == (False, TOKEN)
    assert not rival.claim("b", "b/2", "b/1").granted
    backend.elapse(0.2 * LEASE)
    assert rival.claim("b", "b/3", None)[::2] == (True, TOKEN)
    assert store.read(HOSTS).token == "b/3"
    assert not store.claim("a", "a/2", TOKEN).granted


def test_the_holder_may_change_its_own_token(store):
    assert store.claim("a", "a/2", TOKEN)[::2] == (True, TOKEN)
    assert store.read(HOSTS).token == "a/2"


def test_a_token_outlives_its_lease(backend, store):
    backend.elapse(2 * LEASE)
    store.commit(*CALLS["commit"])
    assert (store.read(HOSTS).token, store.head()) == (TOKEN, HEAD)


def test_only_the_holder_releases_the_lease(store):
    store.release("a/0")
    assert not store.claim("b", "b/1", None).granted
    store.release(TOKEN)
    assert store.claim("b", "b/1", None)[::2] == (True, TOKEN)


@pytest.mark.parametrize("write", ["announce", "commit", "publish", "save"])
def test_only_announcing_renews_the_lease(backend, store, write):
    backend.elapse(0.6 * LEASE)
    getattr(store, write)(*CALLS[write])
    backend.elapse(0.6 * LEASE)
    assert store.claim("b", "b/1", None).granted == (write != "announce")


def test_a_refused_claimant_is_the_standby_for_one_lease(backend, store):
    assert store.read(HOSTS).standby is None
    backend.store().claim("b", "b/1", None)
    assert store.read(HOSTS).standby == "b"
    backend.elapse(1.1 * LEASE)
    assert store.read(HOSTS).standby is None


def test_a_deposed_leader_writes_nothing(backend, store):
    store.release(TOKEN)
    assert backend.store().claim("b", "b/1", None).granted
    for write in ("commit", "publish", "announce", "save"):
        with pytest.raises(Deposed):
            getattr(store, write)(*CALLS[write])
    assert (store.head(), store.published(), store.entries(0)) == (GENESIS, GENESIS, [])
    assert (store.snapshot(), backend.vitals()) == (None, None)


@pytest.mark.parametrize(
    ("token", "expected", "stored"),
    [
        (TOKEN, HEAD, True),
        ("a/0", HEAD, False),
        (TOKEN, GENESIS, False),
        (TOKEN, Head(1, "f" * 64), False),
    ],
    ids=["current", "old-token", "old-head", "other-history"],
)
def test_a_batch_is_stored_whole_or_not_at_all(backend, store, token, expected, stored):
    store.commit(*CALLS["commit"])
    backend.post(Arm(id="x"))
    backend.note(NOTE)
    mail, (entries, head), outcome = store.read(HOSTS), sealed(2, HEAD), Outcome(id="x")
    batch = Batch(expected, head, entries, [outcome], [mail.commands[0].ref], [mail.notes[0][0]])
    if stored:
        store.commit(token, batch)
    else:
        with pytest.raises(Deposed):
            store.commit(token, batch)
    store.listen(HOSTS)
    left = store.read(HOSTS)
    found = store.head(), store.entries(1), backend.outcome("x"), len(left.commands), left.notes
    assert found == ((head, entries, outcome, 0, []) if stored else (HEAD, [], None, 1, mail.notes))


def test_an_append_that_arrives_twice_counts_once(store):
    store.commit(*CALLS["commit"])
    with pytest.raises(Deposed):
        store.commit(*CALLS["commit"])
    assert (store.entries(0), store.head()) == (ENTRIES, HEAD)


def test_the_log_is_read_in_pages(store):
    entries, head = sealed(log.PAGE + 3)
    store.commit(TOKEN, Batch(GENESIS, head, entries))
    assert store.entries(0) == entries[: log.PAGE]
    assert store.entries(log.PAGE + 1) == entries[-2:]
    assert store.entries(head.position) == store.entries(head.position + 9) == []


def test_the_latest_snapshot_and_vitals_are_kept(backend, store):
    for number in (1, 2):
        snapshot, vitals = Snapshot(sealed(number)[1], b"two\nlines"), Vitals("a", number)
        store.save(TOKEN, snapshot)
        store.announce(TOKEN, vitals, {})
        assert (backend.store().snapshot(), backend.vitals()) == (snapshot, vitals)


def test_a_hosts_load_is_kept_until_it_is_replaced_or_stale(backend, store):
    first, second = replace(measured(4), at=1.0), replace(measured(4, web=2), at=30.0)
    store.announce(TOKEN, Vitals("a", 1.0), {"h1": first, "h2": first})
    store.announce(TOKEN, Vitals("a", 30.0), {"h2": second})
    assert backend.load(HOSTS) == {"h1": first, "h2": second}
    store.announce(TOKEN, Vitals("a", 60.0), {})
    assert backend.load(HOSTS) == {"h2": second}


def test_a_publication_changes_what_it_names_and_a_whole_one_replaces_the_rest(backend, store):
    def shown():
        return backend.targets(), backend.orders(4), backend.message(7)

    target = Target(1, 1, (), None, 5.0, None, {}, False)
    message, first, second = Message(AlertView("x", ""), False, 7, ()), order("a", 1), order("b", 2)
    tables = {"targets": dict.fromkeys(HOSTS, target), "outbox": {7: message}}
    store.announce(*CALLS["announce"])
    orders = {4: {"h1/a": first, "h1/b": second}, 5: {"h1/c": order("c", 3)}}
    store.publish(TOKEN, publication(1, orders=orders, **tables), HEAD)
    assert (store.published(), *shown()) == (HEAD, tables["targets"], [first, second], message)
    store.publish(TOKEN, publication(1, targets={"h1": None}, orders={4: {"h1/a": None}}), HEAD)
    assert shown() == ({"h2": target}, [second], message)
    store.publish(TOKEN, publication(1, whole=True, targets={"h3": target}), HEAD)
    assert (*shown(), backend.vitals()) == ({"h3": target}, [], None, Vitals("a", 0))


def test_orders_are_read_in_the_order_of_the_log(backend, store):
    orders = [order("a", 1), order("b", 2), order("a", 3)]
    for each in orders:
        store.publish(TOKEN, publication(1, orders={4: {f"h1/{each.resource}": each}}), HEAD)
    assert backend.orders(4) == orders[1:]


def test_commands_and_notes_are_read_once_and_again_after_listen(backend, store):
    sent = [Arm(id="y"), Arm(id="x")]
    backend.post(*sent)
    backend.note(NOTE)
    for _ in range(2):
        mail = store.read(HOSTS)
        assert [each.command for each in mail.commands] == sent
        assert all(-0.01 < each.age < 60 for each in mail.commands)
        assert [note for _, note in mail.notes] == [NOTE]
        again = store.read(HOSTS)
        assert (again.commands, again.notes, again.caught_up) == ([], [], True)
        store.listen(HOSTS)


def test_commands_without_ids_each_get_their_own(backend, store):
    backend.post(Arm(), Arm())
    assert len({each.id for each in commands(store)} - {""}) == 2


def test_a_repeated_id_is_dropped_for_as_long_as_it_is_remembered(backend, store):
    backend.post(Arm(id="x"), Arm(id="x"))
    (posted,) = store.read(HOSTS).commands
    backend.elapse(0.5 * REMEMBERED)
    answer(store, posted)
    backend.elapse(0.99 * REMEMBERED)
    backend.post(Arm(id="x"))
    assert commands(store) == []
    backend.elapse(0.02 * REMEMBERED)
    backend.post(Arm(id="x"))
    assert commands(store) == [Arm(id="x")]


def test_an_answered_command_that_is_still_stored_is_only_to_be_deleted(backend, store):
    backend.post(Arm(id="x"))
    store.commit(TOKEN, Batch(GENESIS, GENESIS, outcomes=[Outcome(id="x")]))
    assert commands(store) == [None]


@pytest.mark.parametrize("stream", ["commands", "notes"])
def test_a_backlog_is_read_in_pages_until_caught_up(backend, store, stream):
    if stream == "commands":
        backend.post(*[Arm()] * (PAGE + 1))
    else:
        for _ in range(PAGE + 1):
            backend.note(NOTE)
    mails = [store.read(HOSTS) for _ in range(2)]
    sizes = [(len(getattr(mail, stream)), mail.caught_up) for mail in mails]
    assert sizes == [(PAGE, False), (1, True)]


def test_a_steady_flood_of_commands_does_not_put_off_failover(backend, store):
    backend.post(*[Arm()] * (3 * PAGE))
    assert not store.read(HOSTS).caught_up
    backend.elapse(5.1)
    mail = store.read(HOSTS)
    assert (len(mail.commands), mail.caught_up) == (PAGE, True)


def test_of_the_reports_from_before_it_listened_only_the_last_is_told(backend, store):
    goodbye = Goodbye(**STAMP)
    backend.report("h1", goodbye, beat(1))
    backend.report("h2", beat(1), goodbye)
    backend.report("stranger", goodbye)
    store.listen(HOSTS)
    declared = [each for each in store.read(HOSTS).reports if each.host in HOSTS]
    assert [type(each) for each in declared] == [SentEarlier] * 2
    assert dict(declared) == {"h1": beat(1), "h2": goodbye}


def test_a_hosts_reports_are_read_once_in_order(backend, store):
    sent = beat(1), Inspected(id="q", **STAMP), beat(2)
    backend.report("h1", *sent)
    assert store.read(HOSTS).reports == [Heard("h1", each) for each in sent]
    assert store.read(HOSTS).reports == []


def test_a_report_that_waited_too_long_is_dropped(backend, store):
    backend.report_and_wait("h1", beat(1), inboxes.KEPT + 1)
    backend.report_and_wait("h1", beat(2), inboxes.KEPT / 3)
    assert store.read(HOSTS).reports == [Heard("h1", beat(2))]


def test_a_flooding_host_is_read_in_pages_and_holds_up_no_other(backend, store):
    backend.report("h1", *map(beat, range(PAGE + 1)))
    backend.report("h2", beat())
    mail = store.read(HOSTS)
    assert (len(mail.reports), mail.caught_up) == (PAGE + 1, True)
    assert Heard("h2", beat()) in mail.reports
    backend.elapse(1)
    assert store.read(HOSTS).reports == [Heard("h1", beat(PAGE))]


def test_an_undeclared_host_is_heard(backend, store):
    def heard():
        backend.report("kvm9.example.org", beat())
        return store.read(HOSTS).reports

    assert until(heard)[0] == Heard("kvm9.example.org", beat())


def test_each_job_is_delivered_as_often_as_it_is_queued(backend, store):
    jobs = [Job(kind, "h1") for kind in get_args(JobKind)] + [Job("fence", "h1")]
    store.enqueue(jobs)
    assert sorted(backend.take_jobs()) == sorted(jobs)
    assert backend.take_jobs() == []


def test_a_job_waits_ten_minutes_for_a_worker(backend, store):
    store.enqueue([Job("fence", "h1")])
    backend.elapse(300)
    store.enqueue([Job("fence", "h2")])
    backend.elapse(301)
    assert backend.take_jobs() == [Job("fence", "h2")]


def test_notices_reach_their_own_hosts_present_agent_in_order(backend, store):
    early, first, other, second = (Survey(nonce=nonce) for nonce in "abcd")
    store.send([("h1", early)])
    received = backend.agent("h1")
    store.send([("h1", first), ("h2", other), ("h1", second)])
    assert (received(), received()) == ([first, second], [])
