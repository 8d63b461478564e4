"""A pool under the users that `reberth acl` prints, on a server that speaks TLS."""

import json
import subprocess
from contextlib import ExitStack
from random import Random

import pytest
from msgspec.structs import replace

from reberth.events.client import Client
from reberth.events.commands import Apply, Arm
from reberth.events.facts import HostJoined, HostLost
from reberth.events.redis import streams
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.log import Log
from reberth.events.redis.server import Server, Unavailable
from reberth.events.spec import PoolSpec
from reberth.services.audit import transfer
from reberth.services.audit.sources import Files
from reberth.services.controller.runtime import replica
from reberth.services.controller.runtime.redis_store import RedisStore
from reberth.services.projector.definitions import current_spec
from reberth.services.supervisor.children import reberth
from tests import needs
from tests.cluster import Cluster
from tests.domains.samples import guest
from tests.events.samples import beat
from tests.servers import RedisServer, listening

pytestmark = pytest.mark.live

DENIED = "this user"  # Logs and `doctor` show a denial without its code.


@pytest.fixture
def tls(tmp_path):
    """Redis's settings, and the option of a URL that trusts it."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis"
    named = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(
        [needs.program("openssl"), *request.split(), *named], check=True, capture_output=True
    )
    files = (f"tls-cert-file {certificate}", f"tls-key-file {key}")
    settings = (*files, f"tls-ca-cert-file {certificate}", "tls-auth-clients no")
    return settings, f"ssl_ca_certs={certificate}"


@pytest.fixture
def users(tmp_path, tls):
    """Each user's server, by role."""
    settings, trust = tls
    printed = json.loads(subprocess.check_output(reberth("acl", "h1", "h2", "--json")))["users"]
    lines = ["user default off", *(user["acl"] for user in printed.values())]
    (tmp_path / "users.acl").write_text("\n".join(lines) + "\n")
    with ExitStack() as stack:
        redis = listening(stack, *settings, f"aclfile {tmp_path}/users.acl", by="tls-port")
        place = f"127.0.0.1:{redis.port}?{trust}"
        yield {
            name.rpartition("-")[2]: Server(f"rediss://{name}:{user['password']}@{place}")
            for name, user in printed.items()
        }


def test_each_user_is_denied_what_its_role_does_not_need(users):
    keys = users["admin"].keys

    def adding(key):
        return ("XADD", key, "*", "e", "{}")

    inbox, orders, commands = map(adding, (keys.inbox("h2"), keys.orders("h1"), keys.commands))
    queue = ("RPUSH", f"{keys.queues}queue:reberth:fencing", "job")
    token = ("HSET", keys.tokens, "name", "hash")
    controllers_own = [
        adding(keys.log),
        ("SET", keys.token, "mine"),
        ("HSET", keys.targets, "h2", "{}"),
        ("EVAL", f"return redis.call('DEL', '{keys.log}')", 0),
    ]
    nobodys = [("FLUSHALL",), ("CONFIG", "GET", "dir"), ("SET", "another:log:head", "1")]
    nobodys.append(("RPUSH", "rq:pool:another:queue:another:fencing", "job"))
    reading = [("XRANGE", key, "-", "+") for key in (keys.log, keys.orders("h2"))]
    denied = {
        "h1": [
            *controllers_own,
            inbox,
            orders,
            commands,
            queue,
            token,
            adding(keys.notes),
            *reading,
        ],
        "viewer": [*controllers_own, inbox, orders, commands, queue, token],
        "operator": [*controllers_own, inbox, orders, queue, token],
        "worker": [*controllers_own, inbox, commands, token],
        "controller": [],
        "admin": [queue],
    }
    for role, requests in denied.items():
        with RedisConnection(users[role], 30) as link:
            link.call("PING")
            for request in (*requests, *nobodys):
                with pytest.raises(Unavailable) as caught:
                    link.call(*request)
                assert caught.value.code == "redis-denied", (role, request, caught.value)
    with Client(users["viewer"]) as viewer:
        assert viewer.status().hosts == {}
        with pytest.raises(Unavailable) as caught:
            viewer.post([Arm()])
        assert (caught.value.code, DENIED in caught.value.message) == ("redis-denied", True)


def test_a_pool_runs_under_those_users_while_an_agent_ruins_its_own_inbox(users, tmp_path):
    with Cluster(users["operator"], tmp_path / "cluster", users) as cluster:
        cluster.boot(["h1", "h2"], {"web": "h1", "db": "h2"})
        inbox = users["h1"].keys.inbox("h1")
        identity = next(each.identity for each in cluster.events(HostJoined) if each.host == "h1")
        flood = [streams.append(inbox, replace(beat(), identity=identity), 10**6)] * 10_000
        with RedisConnection(users["h1"], 30) as link:
            link.run(flood)
            link.call("XADD", inbox, "MAXLEN", 0, f"{2**64 - 1}-{2**64 - 1}", "e", "")
            cluster.until(lambda: link.run(flood[:1]), "the inbox to be made afresh")
        cluster.hosts["h1"].power_off()
        cluster.await_running("web", on="h2")
        assert {each.host for each in cluster.events(HostLost)} == {"h1"}
        for command in ("status", "log", "export", "verify", "why web", "tolerance", "doctor"):
            ran = cluster.cli(*command.split(), "--json")
            assert DENIED not in ran.stdout + ran.stderr
            assert "error" not in json.loads(ran.stdout)
        for daemon in (*cluster.controllers, *cluster.workers, cluster.hosts["h2"].agent):
            assert not daemon.said(DENIED)


def test_large_xml_outlives_a_snapshot_an_archive_and_a_restore(users, tmp_path):
    notes = (Random(n).randbytes(200_000).hex() for n in range(8))
    guests = {
        f"vm{n}": guest(f"vm{n}", notes=each, state="stopped") for n, each in enumerate(notes)
    }
    written = {name: each.xml for name, each in guests.items()}

    def printed(*command):
        ran = cluster.cli(*command)
        assert ran.returncode == 0, ran
        return ran.stdout

    with Cluster(users["operator"], tmp_path / "cluster", users) as cluster:
        cluster.boot(["h1"])
        cluster.do(Apply(pool=PoolSpec(resources=guests)))
        log = Log(cluster.client.link)
        assert len(cluster.until(log.snapshot, "a snapshot").definitions) == len(guests)
        assert "snapshot" in json.loads(printed("verify", "--json"))["checked"]
        exported = json.loads(printed("export", "--json"))["resources"]
        assert {name: exported[name]["xml"] for name in guests} == written
        cluster.set(fence_attempts=2)
        with RedisConnection(users["admin"], 30) as link:
            transfer.archive(Log(link), log.head().position - 1, tmp_path / "archive")
        (tmp_path / "backup").write_text(printed("log", "export"))
        printed("verify", str(tmp_path / "archive"), str(tmp_path / "backup"))
    with RedisServer() as empty, RedisConnection(Server(empty.url), 30) as link:
        transfer.restore(Log(link), Files([tmp_path / "backup"]), "ann")
        state = replica.load(RedisStore(link)).state
    assert {name: current_spec(state, name).xml for name in guests} == written


def test_tls_needs_no_password(tls):
    settings, trust = tls
    with ExitStack() as stack:
        redis = listening(stack, *settings, by="tls-port")
        for _ in range(20):  # Each new connection races with the server's session tickets.
            with RedisConnection(Server(f"rediss://127.0.0.1:{redis.port}?{trust}"), 30) as link:
                assert link.call("PING") == b"PONG"


def test_sentinel_is_reached_over_tls_with_a_password_of_its_own(tls):
    settings, trust = tls
    with ExitStack() as stack:
        primary = listening(stack, *settings, "requirepass p@ss", by="tls-port")
        watching = (
            "port 0",
            "tls-replication yes",
            "requirepass other",
            f"sentinel monitor pool 127.0.0.1 {primary.port} 1",
            "sentinel auth-pass pool p@ss",
        )
        sentinel = listening(stack, *settings, *watching, mode=["--sentinel"], by="tls-port")
        url = f"rediss+sentinel://:p%40ss@127.0.0.1:{sentinel.port}/pool/3?{trust}"
        with Client(f"{url}&sentinel_password=other") as client:
            assert client.post([Arm()]).stored == 1
            assert "db3" in client.link.info("keyspace")
        with Client(url) as client, pytest.raises(Unavailable, match="sentinel_password"):
            client.status()


def test_an_operator_can_read_what_the_workers_found_for_doctor(users, tmp_path):
    with Cluster(users["operator"], tmp_path / "cluster", users) as cluster:
        cluster.boot(["h1", "h2"])
        findings = json.loads(cluster.cli("doctor", "--json").stdout)["findings"]
    assert ("ok", "fencing") in {(each["level"], each["code"]) for each in findings}
