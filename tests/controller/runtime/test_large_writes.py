"""What is too large for one short call to Redis goes in several, and still counts as one."""

from random import Random

import pytest

from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.commands import Apply
from reberth.events.orders import Order
from reberth.events.redis import large_commands
from reberth.events.redis.log import Log
from reberth.events.spec import PoolSpec, ResourceSpec
from reberth.events.stored_xml import unpack
from reberth.services.controller.runtime import redis_store
from reberth.services.controller.runtime.store import Batch, Deposed
from reberth.services.controller.turn import Malformed
from tests.controller.runtime.stores import publication, raises_code
from tests.domains.samples import guest

TOKEN = "a/1"
GUESTS = {f"vm{n}": guest(f"vm{n}", notes=Random(n).randbytes(200_000).hex()) for n in range(8)}
LARGE = Apply(id="large", pool=PoolSpec(resources=GUESTS))


@pytest.fixture
def store(link):
    leading = redis_store.RedisStore(link)
    assert leading.claim("a", TOKEN, None).granted
    leading.listen([])
    return leading


def parts(link):
    return link.scan(link.keys.command_part("*", "*"))


def test_a_large_apply_arrives_whole_and_leaves_nothing_behind(client, link, store):
    assert client.post([LARGE]).stored == 1
    assert client.post([LARGE]).repeated == 1
    assert max(link.call("STRLEN", key) for key in parts(link)) == large_commands.PART
    (posted,) = store.read([]).commands
    arrived = {name: unpack(each) for name, each in posted.command.packed_xml.items()}
    assert arrived == {name: each.xml for name, each in GUESTS.items()}
    store.commit(TOKEN, Batch(GENESIS, GENESIS, commands=[posted.ref]))
    assert client.post([LARGE]).repeated == 1
    assert parts(link) == []


def test_a_part_that_a_failover_lost_fails_the_post(client, link, monkeypatch):
    whole = large_commands.upload

    def one_short(through, entry, *arguments):
        whole(through, entry, *arguments)
        link.call("DECR", entry.tally(link.keys))

    monkeypatch.setattr(large_commands, "upload", one_short)
    with raises_code("redis-error"):
        client.post([LARGE])
    assert link.call("XLEN", link.keys.commands) == 0
    monkeypatch.undo()
    assert client.post([LARGE]).stored == 1


def test_a_command_whose_part_has_expired_is_set_aside(client, link, store):
    client.post([LARGE])
    link.call("DEL", parts(link)[0])
    mail = store.read([])
    assert (mail.commands[0].command, mail.reports) == (None, [Malformed("commands")])


def test_a_snapshot_writes_only_the_definitions_that_are_new(link, store):
    first = Snapshot(Head(1, "x"), b"{}", {"a1": b"one", "a2": b"two", "f3": b"three"})
    store.save(TOKEN, first)
    assert store.snapshot() == first
    link.call("CONFIG", "RESETSTAT")
    second = Snapshot(Head(2, "y"), b"{}", {"a1": b"one", "04": b"four"})
    store.save(TOKEN, second)
    assert link.info("commandstats")["cmdstat_hset"].startswith(
        "calls=2,"
    )  # With the state's part.
    with pytest.raises(Deposed):
        store.save("b/1", second._replace(head=Head(3, "z")))
    assert Log(link).snapshot() == second
    assert link.call("TTL", f"{link.keys.snapshot}:parts") == -1
    assert link.scan(f"{link.keys.log}:staged:*") == []


def test_a_snapshot_that_is_replaced_while_it_is_read_is_read_again(link, store, monkeypatch):
    old, new = (Snapshot(Head(n, "x"), Random(n).randbytes(3 * 2**20)) for n in (1, 2))
    store.save(TOKEN, old)
    call = link.call

    def replacing(*request):
        if (request[0], request[-1]) == ("HGET", 1):
            monkeypatch.undo()
            store.save(TOKEN, new)
        return call(*request)

    monkeypatch.setattr(link, "call", replacing)
    assert store.snapshot() == new


def ordering(position, names):
    numbers = {"boot": 1, "incarnation": 1, "generation": 1, "position": position}
    order = Order(op="watch", resource="vm", host="h1", spec=ResourceSpec(), **numbers)
    return publication(position, whole=True, orders={0: dict.fromkeys(map(str, names), order)})


def test_a_publication_that_is_cut_short_loses_nothing_and_claims_nothing(
    client, store, monkeypatch
):
    store.publish(TOKEN, ordering(1, range(6000)), Head(1, "x"))
    guarded, calls = store._guarded, []

    def deposed_after_one(token, writes):
        calls.append(writes)
        guarded(token if len(calls) == 1 else "b/1", writes)

    with monkeypatch.context() as patch, pytest.raises(Deposed):
        patch.setattr(store, "_guarded", deposed_after_one)
        store.publish(TOKEN, ordering(2, range(1, 6001)), Head(2, "y"))
    assert (store.published(), client.board.pool().position) == (Head(1, "x"), 1)
    assert client.board.is_partial()
    positions = [each.position for each in client.board.orders(0)]
    assert (len(positions) >= 5999, set(positions)) == (True, {1, 2})
    store.publish(TOKEN, ordering(2, range(1, 6001)), Head(2, "y"))
    assert [each.position for each in client.board.orders(0)] == [2] * 6000
    assert not client.board.is_partial()
