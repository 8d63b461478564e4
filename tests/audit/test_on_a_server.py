import json
import subprocess
import sys

import pytest

from reberth.events import chain, facts
from reberth.events.chain import Head, Snapshot
from reberth.events.redis.log import Log, appending
from reberth.services.audit import causes
from reberth.services.audit.replay import shortcut, state_at
from reberth.services.projector import snapshot
from reberth.services.projector.fold import replay
from tests.audit.stories import saved
from tests.waiting import until

pytestmark = pytest.mark.live


def snapshot_at(entries, position):
    state = replay(chain.decode_all(entries[:position]))
    return Snapshot(Head(position, chain.hash_of(entries[position - 1])), snapshot.encode(state))


def codes(ran):
    return ran.code, [fault["code"] for fault in ran.json["faults"]]


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--since", 20],
        ["--since", "2030-01-01T00:00:05Z", "--host", "h3"],
        ["-n", 3, "--until", 9],
    ],
)
def test_a_server_and_its_export_read_the_same(cli, log, export, flags):
    assert cli("log", "export").out == export.read_text()
    assert cli("log", *flags).out == cli("log", "--file", export, *flags).out != ""


def test_why_reads_a_server_as_it_reads_a_list(log, entries):
    for name in ("db", "web", "h3"):
        assert causes.from_log(log, name) == causes.chain(chain.decode_all(entries), name) != []


def test_follow(log, link, entries, tmp_path):
    command = [sys.executable, "-m", "reberth.services.cli.main", "log", "-f", "-n", "1", "--json"]
    out = tmp_path / "out"
    with (
        out.open("w") as file,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file) as child,
    ):
        try:
            until(lambda: out.read_text().count("\n") == 1)
            event = facts.ModeSet(v=1, position=len(entries) + 1, mode="observe")
            link.run(appending(link.keys.log, len(entries), chain.seal_all(log.head(), [event])[0]))
            until(lambda: out.read_text().count("\n") == 2)
        finally:
            child.kill()
    assert json.loads(out.read_text().splitlines()[1])["mode"] == "observe"


def test_verify_compares_the_snapshot(cli, log, entries):
    sound = snapshot_at(entries, 20)
    log.save_snapshot(sound)
    assert codes(cli("verify", "--json")) == (0, [])
    log.save_snapshot(sound._replace(data=sound.data.replace(b'"armed"', b'"observe"')))
    assert codes(cli("verify", "--json")) == (3, ["snapshot-differs"])


@pytest.mark.parametrize("which", [9, -1])
def test_verify_misses_no_deleted_entry(cli, log, link, entries, which):
    link.call("XDEL", link.keys.log, f"{chain.decode(entries[which]).position}-0")
    assert codes(cli("verify", "--json")) == (3, ["missing"])


def test_archives_join_up(cli, log, export, entries, tmp_path):
    whole = cli("replay", "--json").json
    old, newer, rest = (tmp_path / name for name in ("old", "newer", "rest"))
    assert cli("log", "archive", old, "--until", 20, "--dry-run", "--json").json["events"] == 20
    assert cli("log", "archive", old, "--until", 20, "--yes").code == 0
    assert cli("log", "archive", newer, "--until", 9999, "--yes").code == 0
    assert log.entries() == entries[-1:]
    rest.write_text(cli("log", "export").out)
    for files in ([], [rest], [newer, rest], [old, newer, rest], [old, newer]):
        assert codes(cli("verify", *files, "--json")) == (0, [])
    for files in ([], [rest], [old, newer, rest]):
        assert cli("replay", *files, "--json").json == whole
    assert codes(cli("verify", old, rest, "--json")) == (3, ["missing"])
    assert "archived" in cli("replay", "--at", 5).err
    rest.write_text(rest.read_text().replace('"armed"', '"observe"'))
    assert codes(cli("verify", old, newer, rest, "--json")) == (3, ["snapshot-differs"])


def test_an_archive_that_cannot_be_trusted_drops_nothing(cli, log, link, export, entries):
    before = export.read_bytes()
    assert cli("log", "archive", export, "--until", 20, "--yes").code == 2
    assert export.read_bytes() == before
    link.call("XDEL", link.keys.log, "10-0")
    assert cli("log", "archive", export.with_name("new"), "--until", 20, "--yes").code == 3
    assert not export.with_name("new").exists()
    assert len(log.entries()) == len(entries) - 1


def test_a_flag_before_the_subcommand_is_not_passed_over(cli, log):
    assert cli("log", "--prefix", "other", "export").code == 2


def test_restore_is_all_or_nothing(cli, named, link, export, entries):
    broken = saved(export.with_name("broken"), entries[:30] + entries[31:])
    assert cli("restore", broken).code == 3
    assert cli("restore", saved(broken, [])).code == 2
    assert cli("restore", export, "--dry-run").code == 0
    assert link.call("DBSIZE") == 0
    assert cli("restore", export).code == 0
    assert Log(link).entries()[:-1] == entries
    replayed, shown = cli("replay", "--json").json, cli("status", "--json").json
    assert (replayed["mode"], shown["mode"]) == ("observe", "observe")
    assert shown["hosts"] == replayed["hosts"] != {}
    assert shown["alerts"][0]["code"] == "no-leader"
    assert cli("restore", export, "--json").json["error"]["code"] == "not-empty"


def test_a_live_pool_is_archived_under_its_leader_and_restored(cluster, cli, named, tmp_path):
    cluster.boot(resources={"r": "h1"})
    ran = cli("verify", "--json")
    assert (codes(ran), "published state" in ran.json["checked"]) == ((0, []), True)
    assert cli("log", "archive", tmp_path / "old", "--until", "now", "--yes").code == 0
    assert cli("migrate", "r", "h2", "--allow-restart", "--timeout", "120").code == 0
    assert codes(cli("verify", "--json")) == (0, [])
    (tmp_path / "backup").write_text(cli("log", "export").out)

    cluster.controllers[0].kill()
    link = cluster.client.link
    view = link.call("HGET", link.keys.resources, "r")
    link.call("HSET", link.keys.resources, "r", view.replace(b'"memory":1024', b'"memory":1'))
    assert codes(cli("verify", "--json")) == (3, ["published-differs"])

    for host in cluster.hosts.values():
        host.agent.kill()
    link.call("FLUSHALL")
    assert cli("restore", tmp_path / "backup").code == 0
    cluster.add_controller()
    cluster.until(lambda: cluster.status().hosts)
    assert cluster.status().mode == "observe"
    for host in cluster.hosts.values():
        host.start_agent()
    cluster.until(lambda: cluster.status().mode == "armed")
    cluster.await_running("r", on="h2")
    assert len(cluster.starts("r")) == 2
    assert codes(cli("verify", "--json")) == (0, [])


def test_a_snapshot_with_other_keys_is_passed_over_for_the_log(log, entries):
    sound = snapshot_at(entries, 20)
    log.save_snapshot(sound._replace(data=sound.data.replace(b'"holds"', b'"holders"')))
    assert state_at(shortcut(log, None)) == replay(chain.decode_all(entries))


def test_restore_and_post_keep_a_reason_and_with_no_controller_wait_only_when_asked(
    cli, named, link, export
):
    assert cli("restore", export, "--reason", "disk died", "--timeout", "100ms").code == 4
    assert list(Log(link).events())[-2].reason == "disk died"
    assert cli("verify").code == 0
    lines = export.with_name("lines")
    lines.write_text('{"type": "arm"}\n{"type": "arm", "reason": "its own"}\n')
    assert cli("post", lines, "--reason", "given", "--timeout", "100ms", "--detach").code == 0
    posted = link.call("XRANGE", link.keys.commands, "-", "+")
    assert [json.loads(fields[1])["reason"] for _, fields in posted] == ["given", "its own"]
    assert cli("post", lines, "--timeout", "100ms").code == 4
