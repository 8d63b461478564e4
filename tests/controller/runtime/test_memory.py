"""A Redis that fills up."""

import json
from random import Random

import pytest
from msgspec.json import encode
from msgspec.structs import replace

from reberth.events.commands import Cordon, Fence, Remove
from reberth.events.facts import CommandAccepted, CommandRefused
from reberth.events.redis import streams
from reberth.events.redis.inboxes import AgentStreams, parse_report
from reberth.events.redis.log import Log
from reberth.events.redis.memory import Memory
from reberth.events.redis.server import Unavailable
from reberth.services.audit import archiving, sources
from reberth.services.controller.runtime.archiver import Archiver
from tests.controller.runtime.stores import raises_code
from tests.controller.runtime.test_controller import Stepped
from tests.events.samples import beat, sealed
from tests.waiting import until

MIB = 2**20


def use(link, share, limit=16 * MIB):
    """Somebody else's data takes the server to this share of its memory."""
    link.call("CONFIG", "SET", "maxmemory", limit)
    while Memory.of(link).used < share * limit:
        link.call("RPUSH", "other", "x" * 50_000)


def alerts(client):
    return [alert.code for alert in client.status().alerts]


@pytest.mark.live
def test_a_log_larger_than_redis_is_archived_whole(cluster, link, tmp_path, monkeypatch):
    monkeypatch.setenv("REBERTH_DATA", str(tmp_path))
    link.call("CONFIG", "SET", "maxmemory", 8 * MIB)
    cluster.boot(["h1"])
    ids = [str(number) for number in range(2400)]
    for at in range(0, len(ids), 50):
        batch = [Cordon(id=id, host="h1", reason="x" * 4000) for id in ids[at : at + 50]]
        cluster.until(lambda batch=batch: cluster.client.post(batch))
        cluster.client.outcome(batch[-1].id, 60)
    cluster.until(lambda: Log(link).size() <= Memory.of(link).log_allowance)
    cluster.controllers[0].stop()
    (tmp_path / "rest").write_text(cluster.cli("log", "export").stdout)
    files = [*sorted((tmp_path / "archive/reberth").glob("*.jsonl")), tmp_path / "rest"]
    report = json.loads(cluster.cli("verify", *map(str, files), "--json").stdout)
    assert (report["ok"], report["base"]) == (True, 0)
    logged = [e.id for e in sources.events(sources.Files(files)) if isinstance(e, CommandAccepted)]
    assert logged[-len(ids) :] == ids
    assert "h1" in json.loads(cluster.cli("replay", *map(str, files), "--json").stdout)["hosts"]


def test_an_archive_that_was_cut_short_is_finished_not_repeated(link, tmp_path, monkeypatch):
    log = Log(link)
    log.restore([sealed(100)[0]])

    def cut_short(base):
        raise Unavailable("redis-unreachable", "no answer")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(log, "archive", cut_short)
        archiving.archive_oldest(log, tmp_path)
    link.call("FLUSHALL")
    log.restore([sealed(200)[0]])
    first = archiving.archive_oldest(log, tmp_path)
    assert (list(tmp_path.iterdir()), log.base().position) == ([first], 76)

    link.call("FLUSHALL")
    log.restore([sealed(100, message="another history")[0]])
    second = archiving.archive_oldest(log, tmp_path)
    assert len({first, second}) == len(list(tmp_path.iterdir())) == 2


def test_a_full_server_is_archived_once_the_directory_can_be_written(link, client, tmp_path):
    Log(link).restore([sealed(1000, message="x" * 4000)[0]])
    link.call("CONFIG", "SET", "maxmemory", 4 * MIB)
    assert alerts(client) == ["redis-full", "no-leader"]
    (tmp_path / "archive").touch()
    archiver = Archiver(link, tmp_path / "archive")
    archiver.tend()
    assert (str(tmp_path) in archiver.problem, Log(link).base().position) == (True, 0)
    (tmp_path / "archive").unlink()
    archiver.tend()
    assert (archiver.problem, alerts(client)) == (None, ["no-leader"])


def test_the_alert_comes_first_and_the_last_room_is_kept_for_a_recovery(link, client):
    controller = Stepped(link)

    def checked():
        controller.time += 11
        controller.settle()
        return alerts(client)

    use(link, 0.6)
    assert checked() == []
    use(link, 0.75)
    assert checked() == ["redis-filling"]
    assert client.post([Cordon(host="h1")]).stored == 1
    use(link, 0.88)
    with raises_code("redis-full"):
        client.post([Cordon(host="h1")])
    assert client.post([Fence(host="h1")]).stored == 1
    link.call("DEL", "other")
    assert checked() == []


def test_an_agent_keeps_its_inbox_small_with_no_leader_to_trim_it(link):
    link.call("CONFIG", "SET", "maxmemory", 32 * MIB)
    inbox, sizes = link.keys.inbox("h1"), Random(1)
    for _ in range(20):  # It restarts, too.
        agent = AgentStreams(link, "h1")
        agent.attach()
        for size in sizes.choices([10, 1000, MIB // 3, MIB, 3 * MIB, 9 * MIB], k=10):
            agent.report(replace(beat(), surveyed="x" * size))
            assert (link.call("MEMORY", "USAGE", inbox, "SAMPLES", 0) or 0) <= 4.2 * MIB
    agent.report(beat(7))
    assert parse_report(link.call(*streams.newest(inbox))[0]) == beat(7)


def test_an_inbox_that_fills_the_server_is_shut_for_a_while(link):
    link.call("CONFIG", "SET", "maxmemory", 32 * MIB)
    controller, inbox = Stepped(link), link.keys.inbox("h1")
    flood = [("XADD", inbox, "*", "e", "x" * (MIB // 4))] * 150
    assert isinstance(link.attempt(flood)[-1], Exception)
    until(lambda: (controller.step(), link.call("PTTL", inbox) > 0)[1])
    assert all(isinstance(reply, Exception) for reply in link.attempt(flood))
    until(lambda: (controller.step(), controller.trouble is None)[1])
    link.call("XADD", link.keys.inbox("h2"), "*", "e", "{}")

    link.call("PEXPIRE", inbox, 1)
    until(lambda: not isinstance(link.attempt(flood[:1])[0], Exception))


def test_one_agent_cannot_fill_the_server(link):
    link.call("CONFIG", "SET", "maxmemory", 32 * MIB)
    controller, inbox = Stepped(link), link.keys.inbox("h1")
    for _ in range(100):
        link.call("XADD", inbox, "*", "e", "x" * MIB)

        def trimmed():
            controller.step()
            return link.call("MEMORY", "USAGE", inbox, "SAMPLES", 0) <= 4 * MIB

        until(trimmed, timeout=10)
    assert controller.trouble is None


@pytest.mark.parametrize(
    "names", [("x" * 5 * MIB,), tuple(f"{n:0100}" for n in range(50_000))], ids=["long", "many"]
)
def test_a_huge_refused_command_is_not_stored_whole(link, client, names):
    controller = Stepped(link)
    client.post([Remove(id="huge", resources=names)])
    controller.settle()
    (refused,) = (each for each in Log(link).events() if isinstance(each, CommandRefused))
    assert len(encode(refused)) < 20_000
    assert len(encode(client.outcome("huge"))) < 50_000
    assert link.call("XLEN", link.keys.commands) == 0
