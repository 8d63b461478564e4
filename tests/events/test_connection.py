import pytest

from reberth.events.errors import BadInput
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server, Unavailable, locate, socket_path
from tests.servers import RedisServer, replicated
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
