import subprocess
from contextlib import ExitStack, suppress

import pytest

from reberth.events.errors import BadInput
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server, Unavailable, locate, socket_path
from tests import needs
from tests.servers import RedisServer, listening, replicated
from tests.waiting import until


def failure(url, *request, timeout=30):
    with RedisConnection(Server(url), timeout) as link, pytest.raises(Unavailable) as caught:
        link.call(*request)
    assert "s3cret" not in str(caught.value)
    assert "\n" not in str(caught.value)
    return caught.value


def test_flags_come_before_the_environment_and_the_private_server(monkeypatch, tmp_path):
    monkeypatch.setenv("REBERTH_DATA", str(tmp_path))
    assert locate() == Server(f"unix://{socket_path(tmp_path)}", "reberth")
    monkeypatch.setenv("REBERTH_REDIS", "unix:///a")
    monkeypatch.setenv("REBERTH_PREFIX", "lab")
    assert locate() == Server("unix:///a", "lab")
    assert locate("unix:///b", "prod") == Server("unix:///b", "prod")


@pytest.mark.parametrize(
    "url",
    [
        "redis://me:s3cret@host:1/2",
        "redis://:s3cret@s3cret/s3cret@host",
        "redis://:s3cret?s3cret@host",
        "rediss://host?password=s3cret",
        "unix:///socket?password=s3cret@s3cret",
        "redis+sentinel://:s3cret@a,b/pool?sentinel_password=s3cret",
    ],
)
def test_a_password_is_never_shown(url):
    assert "s3cret" not in Server(url).shown + repr(Server(url))


@pytest.mark.parametrize(
    "url",
    [
        "localhost:6379",
        "redis://:s3cret/x@host",
        "redis://host:port",
        "unix:///socket?colour=red",
        "redis+sentinel://:s3cret@a,b",
    ],
)
def test_a_bad_url_is_bad_input(url):
    with pytest.raises(BadInput) as caught:
        RedisConnection(Server(url))
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("prefix", ["", "a:b", "a*", "a b"])
def test_a_prefix_cannot_reach_into_another_pool(prefix):
    with pytest.raises(BadInput, match="prefix"):
        Server("unix:///socket", prefix)


def test_each_failure_is_one_line_that_names_its_cause(redis_server):
    url = redis_server.url
    assert "No such file" in failure(f"{url}-absent?password=s3cret", "PING").message
    redis_server.call("CONFIG", "SET", "min-replicas-to-write", 1)
    assert failure(url, "SET", "a", 1).code == "redis-no-replicas"
    assert failure(url, "EVAL", "redis.call('SET','a',1)", 0).code == "redis-no-replicas"
    redis_server.call("CONFIG", "SET", "min-replicas-to-write", 0, "maxmemory", 1)
    assert failure(url, "SET", "a", 1).code == "redis-full"
    assert failure(url, "EVAL", "redis.call('SET','a',1)", 0).code == "redis-full"
    redis_server.call("CONFIG", "SET", "requirepass", "another")
    assert failure(url, "PING").code == "redis-denied"
    assert failure(f"{url}?password=s3cret", "PING").code == "redis-denied"


def test_a_write_that_timed_out_is_not_sent_again(redis_server):
    redis_server.freeze()
    error = failure(redis_server.url, "INCR", "n", timeout=0.05)
    redis_server.thaw()
    assert "did not answer in time" in error.message
    assert until(lambda: redis_server.call("GET", "n")) == b"1"


def test_a_server_that_evicts_or_forgets_is_unfit(link):
    assert link.problems() == link.advice() == ()
    link.call("CONFIG", "SET", "appendonly", "no", "maxmemory-policy", "allkeys-lru")
    evicts, forgets = link.problems()
    assert "allkeys-lru" in evicts
    assert "appendonly" in forgets


def test_a_write_that_the_replica_lacks_is_not_confirmed():
    with replicated(1) as (primary, replica), RedisConnection(Server(primary.url), 30) as link:
        replica.freeze()
        with pytest.raises(Unavailable, match="0 replicas confirmed it") as caught:
            link.confirmed(("SET", "a", 1))
        assert caught.value.code == "unconfirmed"


def test_the_run_id_changes_with_a_restart():
    with RedisServer() as running, RedisConnection(Server(running.url), 30) as link:
        before = link.run_id()
        assert link.run_id() == before
        running.kill()
        running.start()
        assert link.run_id() != before


def test_a_backup_changes_no_run_id_and_holds_up_no_write(redis_server, link, tmp_path):
    before = link.run_id()
    link.call("CONFIG", "SET", "repl-diskless-sync-delay", 600)
    place = redis_server.directory / "socket"
    command = [needs.program("redis-cli"), "-s", place, "--rdb", tmp_path / "backup.rdb"]
    with subprocess.Popen(command) as backup:
        try:
            until(lambda: link.info("replication")["connected_slaves"] == "1")
            link.confirmed(("SET", "a", 1))
        finally:
            link.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    assert (backup.returncode, link.run_id()) == (0, before)


def test_a_first_replica_changes_no_run_id_and_a_failover_there_and_back_does():
    with ExitStack() as stack:
        first, second = (listening(stack, "repl-diskless-sync-delay 0") for _ in range(2))
        link = stack.enter_context(RedisConnection(Server(first.url), 30))

        def follow(replica, primary):
            primary.call("REPLICAOF", "NO", "ONE")
            replica.call("REPLICAOF", "127.0.0.1", primary.port)
            until(lambda: b"master_link_status:up" in replica.call("INFO", "replication"))

        before = link.run_id()
        second.call("REPLICAOF", "127.0.0.1", first.port)
        until(lambda: b"master_link_status:up" in second.call("INFO", "replication"))
        assert link.run_id() == before
        follow(first, second)
        follow(second, first)
        assert link.run_id() != before
        link.call("CONFIG", "RESETSTAT")
        assert link.run_id() != before


def test_a_dead_only_replica_is_not_awaited_unless_a_sentinel_could_promote_it():
    with replicated(1) as (primary, replica), ExitStack() as stack:
        link = stack.enter_context(RedisConnection(Server(primary.url), 30))
        replica.freeze()

        def written():
            with suppress(Unavailable):
                return link.confirmed(("SET", "a", 1))

        until(written, timeout=20)
        watching = f"sentinel monitor pool 127.0.0.1 {primary.port} 1"
        sentinel = listening(stack, watching, mode=["--sentinel"])
        until(lambda: primary.call("PUBSUB", "CHANNELS"))
        named = Server(f"redis+sentinel://127.0.0.1:{sentinel.port}/pool")
        for each in (link, stack.enter_context(RedisConnection(named, 30))):
            with pytest.raises(Unavailable) as caught:
                each.confirmed(("SET", "a", 2))
            assert caught.value.code == "unconfirmed"
