from contextlib import contextmanager

import pytest

from reberth.events import chain
from reberth.events.chain import GENESIS, Head, Snapshot
from reberth.events.errors import Refused
from reberth.events.redis import snapshots
from reberth.events.redis.log import PAGE, Log
from reberth.events.redis.server import Unavailable
from tests.events.samples import sealed


def test_ranges_are_by_position(link):
    entries, head = sealed(PAGE + 5)
    log = Log(link)
    assert (log.head(), log.base(), log.snapshot(), log.entries()) == (GENESIS, GENESIS, None, [])
    assert log.restore([entries[:7], entries[7:]]) == head == log.head()
    assert link.call("TTL", link.keys.log) == -1
    assert [event.position for event in log.events()] == list(range(1, PAGE + 6))
    assert list(log.pages(after=2, until=4)) == [entries[2:4]]
    assert log.newest(2) == entries[:-3:-1]
    assert (log.newest(5, before=3), log.newest(5, before=1)) == (entries[1::-1], [])
    assert (log.wait(PAGE, 30), log.wait(head.position, 0)) == (entries[PAGE:], [])
    assert next(log.follow(9)) == entries[9]


def test_a_failed_restore_leaves_nothing(link):
    entries, _ = sealed(5)
    with pytest.raises(Refused, match="event 4 ") as caught:
        Log(link).restore([entries[:3], entries[4:]])
    assert caught.value.code == "broken-chain"
    assert link.scan("*") == []


def test_a_restore_never_replaces_a_log_even_one_begun_meanwhile(link):
    theirs, head = sealed(2, message="theirs")

    def pages():
        yield sealed(3)[0]
        Log(link).restore([theirs])

    for attempt in (pages(), []):
        with pytest.raises(Refused) as caught:
            Log(link).restore(attempt)
        assert caught.value.code == "not-empty"
    assert (Log(link).head(), Log(link).entries()) == (head, theirs)


def test_an_archive_keeps_the_point_that_the_rest_joins_to(link):
    entries, head = sealed(5)
    log = Log(link)
    log.restore([entries])
    with pytest.raises(Refused) as caught:
        log.archive(Snapshot(Head(3, "f" * 64), b"another history"))
    assert caught.value.code == "history-differs"
    assert log.entries() == entries

    newer = Snapshot(head, b"five\n")
    log.save_snapshot(newer)
    base = Snapshot(Head(3, chain.hash_of(entries[2])), b"three")
    link.call("CONFIG", "SET", "maxmemory", 1)  # Archiving is the remedy for a full server.
    log.archive(base)
    assert (log.entries(), log.head(), log.base()) == (entries[3:], head, base.head)
    assert (log.base_snapshot(), log.snapshot()) == (base, newer)


def test_an_archive_leaves_a_snapshot_to_start_from(link):
    start = Snapshot(sealed(3)[1], b"three")
    entries, head = sealed(2, after=start.head)
    log = Log(link)
    log.restore([entries], start)
    assert (log.snapshot(), log.base(), log.entries(3)) == (start, start.head, entries)
    log.archive(Snapshot(head, b"five"))
    assert (log.base_snapshot(), log.entries(), log.head()) == (Snapshot(head, b"five"), [], head)
    assert log.snapshot() is None, "the log no longer leads on from it"
    assert link.call("TTL", f"{link.keys.base}:parts") == -1


def test_nothing_is_archived_behind_a_base_that_a_failover_has_cut_short(link, monkeypatch):
    entries, head = sealed(2)
    log, staged = Log(link), snapshots.staged
    log.restore([entries])

    @contextmanager
    def cut_short(*arguments):
        with staged(*arguments) as key:
            link.call("HDEL", key, 1)
            yield key

    monkeypatch.setattr(snapshots, "staged", cut_short)
    with pytest.raises(Unavailable, match="nothing was archived"):
        log.archive(Snapshot(head, bytes(2**21)))
    assert (log.entries(), log.base_snapshot()) == (entries, None)


def test_a_snapshot_ends_at_a_damaged_part(link):
    log, data = Log(link), bytes(range(256)) * 3 * 2**12
    log.save_snapshot(Snapshot(sealed(1)[1], data))
    assert log.snapshot().data == data
    link.call("HSET", snapshots.parts_of(link.keys.snapshot), 1, "damaged")
    assert log.snapshot().data == data[: 2**20]
