"""What only a real server shows: damaged streams, a full memory, restarts and the status."""

import pytest

from reberth.events import client as client_module
from reberth.events.chain import GENESIS
from reberth.events.client import Client, Receipt
from reberth.events.commands import Arm, Outcome
from reberth.events.errors import BadInput, TimedOut
from reberth.events.jobs import FenceChecked, Job
from reberth.events.orders import Order, Protect, Survey
from reberth.events.redis import inboxes, streams
from reberth.events.redis.inboxes import AgentStreams, ServerChanged
from reberth.events.redis.published import PublishedState
from reberth.events.redis.server import Server, Unavailable
from reberth.events.reports import Domain, Inspected, Inventory, Machine
from reberth.events.spec import ResourceSpec
from reberth.events.views import PlanView, Vitals
from reberth.services.controller.runtime import notice_sender
from reberth.services.controller.runtime.inbox_reader import PAGE
from reberth.services.controller.runtime.redis_store import RedisStore
from reberth.services.controller.runtime.store import LEASE, Batch, Deposed
from reberth.services.controller.turn import Heard, Malformed
from reberth.workers.queues import open_queue
from tests.controller.runtime.stores import publication, raises_code
from tests.events.samples import beat, sealed
from tests.waiting import until

HOSTS = ["h1", "h2"]
STAMP = {"boot": 1, "incarnation": 1, "seq": 9, "revision": 1}


@pytest.fixture
def store(link):
    leading = RedisStore(link)
    assert leading.claim("a", "a/1", None).granted
    leading.listen(HOSTS)
    return leading


def line(link, host):
    attached = AgentStreams(link, host)
    attached.attach()
    return attached


def test_only_the_leader_renews_its_lease(store, link):
    link.call("DEL", link.keys.lease)
    with pytest.raises(Deposed):
        store.renew("a/0")
    assert not link.call("EXISTS", link.keys.lease)
    store.renew("a/1")
    assert link.call("PTTL", link.keys.lease) <= LEASE * 1000
    assert link.call("GET", link.keys.lease) == b"a/1"


def test_a_client_is_answered_once_the_effect_is_published(store, client):
    assert client.post([Arm(id="x"), Arm(id="x")]) == Receipt(("x", "x"), 1, 1)
    (posted,) = store.read(HOSTS).commands
    entries, head = sealed(1)
    outcome = Outcome(id="x", position=1)
    store.commit("a/1", Batch(GENESIS, head, entries, [outcome], [posted.ref]))
    with pytest.raises(TimedOut):
        client.outcome("x")
    store.publish("a/1", publication(1), head)
    assert client.outcome("x") == outcome
    assert client.post([Arm(id="x")]).repeated == 1


def test_a_batch_is_stored_whole_or_not_at_all(client, monkeypatch):
    link = client.link
    with pytest.raises(BadInput, match=r"\b2\b.*\bid\b"):
        client.post([Arm(), Arm(id="x" * 300)])
    link.call("CONFIG", "SET", "maxmemory", 1)
    with raises_code("redis-full"):
        client.post([Arm(), Arm()])
    assert "memory" in client.status().alerts[0].message
    assert link.scan("*") == []

    link.call("CONFIG", "SET", "maxmemory", int(link.info("memory")["used_memory"]) + 2**21)
    batches = 0
    with raises_code("redis-full"):
        while client.post([Arm(reason="x" * 200)] * 1000):
            batches += 1
    assert link.call("XLEN", link.keys.commands) == 1000 * batches > 0

    monkeypatch.setattr(client_module, "MAX_WAITING", 1000 * batches + 1)
    with raises_code("backlog"):
        client.post([Arm(), Arm()])


def test_pools_share_a_server_by_prefix(store, server):
    with Client(Server(server.url, "other")) as other:
        other.post([Arm()])
        line(other.link, "h1").report(beat())
    mail = store.read(HOSTS)
    assert (mail.commands, mail.reports) == ([], [])


def test_malformed_entries_are_counted_and_stop_nothing(store, link):
    keys = link.keys
    for key in (keys.inbox("h1"), keys.commands, keys.notes):
        link.call("XADD", key, "*", "e", b"\xff{")
    link.call("XADD", keys.inbox("h1"), "*", "e", "{}", "more", "")
    link.call(
        "XADD", keys.inbox("h1"), "*", "e", streams.encode(beat()).ljust(inboxes.MAX_BYTES + 1)
    )
    line(link, "h1").report(beat(2))
    PublishedState(link).note(note := FenceChecked(host="h1", problem=None))
    mail = store.read(HOSTS)
    sources = ["commands", "notes", "h1", "h1", "h1"]
    assert mail.reports == [*map(Malformed, sources), Heard("h1", beat(2))]
    assert [each for _, each in mail.notes] == [None, note]


@pytest.mark.parametrize(
    "damage",
    [("SET", "oops"), ("XADD", f"{2**64 - 1}-{2**64 - 1}", "e", "")],
    ids=["retyped", "jammed"],
)
def test_a_ruined_inbox_harms_no_other_and_is_made_afresh(store, link, damage):
    link.call(damage[0], link.keys.inbox("h1"), *damage[1:])
    line(link, "h2").report(beat())
    assert Heard("h2", beat()) in store.read(HOSTS).reports

    def heard_again():
        link.attempt([streams.append(link.keys.inbox("h1"), beat(), 10)])
        return Heard("h1", beat()) in store.read(HOSTS).reports

    until(heard_again)


def test_a_flooded_inbox_is_trimmed(store, link):
    store.read(HOSTS)
    inbox = link.keys.inbox("h1")
    link.run([streams.append(inbox, beat(seq), 10**6) for seq in range(3 * inboxes.CAP)])
    assert len(store.read(HOSTS).reports) == PAGE
    store.read(HOSTS)
    assert link.call("XLEN", inbox) <= inboxes.CAP


def test_a_check_of_devices_is_queued_again_only_once_a_worker_has_taken_it(store, link):
    checks = [Job("check-fence", f"h{n}/token") for n in range(3)]
    queue = open_queue(link.redis, link.keys.prefix, "checks")
    store.enqueue(checks)
    store.enqueue(checks)
    assert queue.count == 3
    queue.pop_job_id()
    store.enqueue(checks)
    assert [job.args[0] for job in queue.get_jobs()] == ["h1/token", "h2/token", "h0/token"]


def test_refused_heartbeats_are_noticed(store, link):
    assert not store.read(HOSTS).refusing
    link.call("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(Unavailable):
        line(link, "h1").report(beat())
    link.call("CONFIG", "SET", "maxmemory", 0)
    assert [store.read(HOSTS).refusing for _ in range(2)] == [True, False]


def test_an_agent_acts_on_nothing_from_a_server_it_has_not_greeted(redis_server, link):
    PublishedState(link).send([("h1", Survey(nonce="before"))])
    agent = line(link, "h1")
    PublishedState(link).send([("h1", Survey(nonce="mine")), ("h2", Survey(nonce="not mine"))])
    assert agent.orders(30) == [Survey(nonce="mine")]
    PublishedState(link).send([("h1", Survey(nonce="unread"))])
    redis_server.kill()
    redis_server.start()
    for exchange in (lambda: agent.orders(30), lambda: agent.report(beat())):
        with pytest.raises(ServerChanged):
            exchange()
    agent.attach()
    assert agent.orders(0) == []


def test_inspections_are_awaited_by_id(link):
    answer = Inspected(id="mine", **STAMP)
    line(link, "h1").report(Inspected(id="other", **STAMP), beat(), answer)
    assert inboxes.inspections(link, {"h1": "mine"}, 60) == {"h1": answer}
    assert inboxes.inspections(link, {"h2": "mine"}, 0.01) == {}
    link.call("XADD", link.keys.inbox("long-gone"), "1-0", "e", "")
    assert "long-gone" not in inboxes.agents(link)


def test_the_board_follows_publications(store, link):
    board = PublishedState(link)
    head = sealed(1)[1]
    going = PlanView(4, "drain", "", "open", 0.0, (), ())
    ended = PlanView(4, "drain", "", "done", 0.0, (), ())
    numbers = {"boot": 1, "incarnation": 1, "generation": 1, "position": 1}
    orders = {
        f"h1/r{n}": Order(op="start", resource=f"r{n}", host="h1", spec=ResourceSpec(), **numbers)
        for n in range(9000)
    }
    store.publish("a/1", publication(1, plans={4: going}, orders={4: orders}), head)
    assert (board.status().plans, len(board.orders(4))) == ((going,), 9000)
    store.publish("a/1", publication(1, plans={4: ended}, orders={4: {"h1/r0": None}}), head)
    assert (board.status().plans, board.plan(4), len(board.orders(4))) == ((), ended, 8999)
    store.publish("a/1", publication(1, whole=True), head)
    assert (board.plans(), board.orders(4), board.pool().mode) == ((), [], "observe")


def test_status_says_when_nobody_leads(store, link):
    board = PublishedState(link)
    assert [alert.code for alert in board.status().alerts] == ["no-leader"]
    assert board.status().vitals is None
    vitals = streams.encode(Vitals("a", 0))
    link.call("SET", link.keys.vitals, b"%d %s" % (link.now() + 3600, vitals))
    assert (board.status().alerts, board.led()) == ((), True)
    link.call("SET", link.keys.vitals, b"%d %s" % (link.now() - 7200, vitals))
    (alert,) = board.status().alerts
    assert (alert.code, board.led()) == ("no-leader", False)
    assert "2 h" in alert.message


def inventory(seq, domains):
    others = {f"domain-{number:040}": Domain(1024, 1) for number in range(domains)}
    about = {"boot_id": "a", "identity": "a", "position": 0, "machine": Machine()}
    return Inventory(**STAMP | {"seq": seq}, **about, others=others)


def test_a_large_inventory_leaves_redis_once_it_is_read(store, link):
    sent = [inventory(1, 100), inventory(2, 1), beat(3)]
    line(link, "h1").report(*sent)
    assert store.read(HOSTS).reports == [Heard("h1", each) for each in sent]
    assert store.read(HOSTS).reports == []
    kept = link.call("XRANGE", link.keys.inbox("h1"), "-", "+")
    assert list(map(inboxes.parse_report, kept)) == sent[1:]


def test_a_burst_is_read_in_portions_and_every_host_is_heard_in_each(store, link):
    hosts = [f"h{number}" for number in range(400)]
    store.listen(hosts)
    sent = [inventory(seq, 200) for seq in (1, 2, 3, 4)]
    link.run([streams.append(link.keys.inbox(host), each, 10) for host in hosts for each in sent])
    first = store.read(hosts)
    heard = first.reports
    assert not first.caught_up
    assert {each.host for each in heard} == set(hosts)
    assert len(heard) < len(hosts) * len(sent) / 2
    until(lambda: heard.extend(store.read(hosts).reports) or len(heard) >= len(hosts) * len(sent))
    for host in hosts:
        assert [each.report for each in heard if each.host == host] == sent


def test_a_start_gates_long_list_is_not_kept_for_long(store, link, monkeypatch):
    monkeypatch.setattr(notice_sender, "KEPT", 0)
    long, other = (Protect(since=since, add=tuple(map(str, range(2000)))) for since in "ab")
    short = Protect(since="c", add=("1",))
    prompt, slow = line(link, "h1"), line(link, "h2")
    store.send([(host, each) for each in (long, other, short) for host in HOSTS])
    assert prompt.orders(30) == [long, other, short]
    store.read(HOSTS)
    assert slow.orders(30) == [short]
