import tracemalloc

import msgspec
import pytest

from reberth.events import chain, facts
from reberth.events.support.text import timestamp
from reberth.services.audit import causes, moments, replay
from reberth.services.audit.sources import Files
from tests.audit.stories import played, saved, sealed


def first(entries, kind):
    return next(event for event in chain.decode_all(entries) if isinstance(event, kind))


def test_a_replay_equals_the_status_of_that_moment(cli, export, outage):
    for status in outage[1]:
        expected = msgspec.json.decode(msgspec.json.encode(status)) | {"vitals": None}
        assert cli("replay", export, "--at", status.position, "--json").json == expected


def test_a_time_takes_in_every_event_up_to_it(cli, export, entries):
    lost = first(entries, facts.HostLost)
    for at, state in ((lost.at - 0.002, "up"), (lost.at + 0.0002, "lost")):
        pool = cli("replay", export, "--at", timestamp(at), "--json").json
        assert pool["hosts"]["h3"]["state"] == state
    assert cli("replay", export, "--at", "2029-01-01T00:00:00Z", "--json").json["hosts"] == {}


def test_what_changed_between_two_moments(cli, export, outage):
    before, after = outage[1][:2]
    ran = cli("replay", export, "--since", before.position, "--at", after.position, "--json")
    assert [tuple(change.values()) for change in ran.json["changes"]] == [
        ("host", "h3", "up, boot 1", "fenced, boot 1"),
        ("resource", "db", "running on h3", f"running on {after.resources['db'].host}"),
    ]
    assert "+ host h1" in cli("replay", export, "--since", 0).out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--at", "9999"], "there is no event 9999"),
        (["--at", "2030-01-01T00:00:00"], "no time zone"),
        (["--at", "soon"], "is not a position"),
        (["--since", "20", "--at", "10"], "wrong way round"),
    ],
)
def test_a_wrong_moment(cli, export, flags, words):
    ran = cli("replay", export, *flags)
    assert (ran.code, words in ran.err) == (2, True)


def test_ages():
    assert {moments.parse(age, now=9000).at for age in ("2h", "-2h", "2 hours ago")} == {1800}


def test_a_damaged_file_is_not_replayed(cli, export, entries):
    for damaged, words in (
        (entries[:5] + entries[6:], "expected event 6, not 7"),
        ([*entries[:5], b"{oops"], "line 6"),
        ([], "no events"),
        (sealed([facts.HistoryTrusted(at=1.9e12)]), "line 1: the time of event 1"),
        (sealed([facts.HostReturned(host="nobody")]), "event 1 does not fit"),
    ):
        ran = cli("replay", saved(export, damaged))
        assert (ran.code, words in ran.err) == (2, True)


def test_a_replay_keeps_nothing_of_plans_long_over(tmp_path):
    def retained(plans):
        pairs = (
            (facts.PlanMade(plan=n, kind="start", why=""), facts.PlanEnded(plan=n, outcome="done"))
            for n in range(plans)
        )
        path = saved(tmp_path / "log", sealed([event for pair in pairs for event in pair]))
        tracemalloc.start()
        state = replay.state_at(Files([path]))
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert state.position == 2 * plans
        return size

    assert retained(10_000) < 2 * retained(1000)


def test_filters(cli, export, entries):
    def shown(*flags):
        return cli("log", "--file", export, "--json", *flags).json["events"]

    assert len(shown()) == len(entries)
    assert [e["position"] for e in shown("--since", 4, "--until", 7, "-n", 2)] == [6, 7]
    [lost] = shown("--type", "host.lost", "--host", "h3")
    assert lost["sentence"].startswith("h3 is lost")
    assert shown("--type", "fence", "--host", "h1,h2") == []
    assert {e["plan"] for e in shown("--type", "plan.made", "--resource", "db")} == {1}
    _, refused, drained = shown("--actor", "operator", "--type", "command")
    assert (refused["type"], drained["reason"]) == ("command.refused", "firmware")
    assert "did you mean host.lost?" in cli("log", "--file", export, "--type", "host.last").err


def test_text_in_the_log_cannot_drive_the_terminal(cli, export):
    event = facts.CommandAccepted(id="1", command="stop a", reason="\x1b[2J\nforged", actor="\r")
    ran = cli("log", "--file", saved(export, sealed([event])))
    assert ran.out.removesuffix("\n").isprintable()


def test_why_leads_from_the_last_heartbeat_through_the_proof_to_the_start(entries):
    kinds = [line.type for line in causes.chain(chain.decode_all(entries), "db")]
    story = ["heartbeat", "host.lost", "fence.ordered", "host.fenced", "plan.made", "order.ended"]
    assert [kind for kind in kinds if kind in story] == story


def test_why_leads_from_a_migration_back_to_the_command(entries):
    lines = causes.chain(chain.decode_all(entries), "web")
    assert "drain h1" in lines[0].sentence


def test_incidents_give_each_resources_downtime(cli, export, entries):
    events = chain.decode_all(entries)
    started = {
        event.resource: event
        for event in events
        if isinstance(event, facts.OrderEnded) and event.op == "start"
    }
    lost, crashed = cli("log", "--file", export, "--incident", "--json").json["incidents"]
    [db], [web] = lost["resources"], crashed["resources"]
    assert (db["outcome"], db["was_on"], db["now_on"]) == ("recovered", "h3", started["db"].host)
    silent_since = first(entries, facts.HostLost).last_heartbeat
    assert db["downtime"] == pytest.approx(started["db"].at - silent_since, abs=0.002)
    failed = first(entries, facts.OpFailed)
    assert web["downtime"] == pytest.approx(started["web"].at - failed.at, abs=0.002)
    assert lost["timeline"][0]["type"] == "heartbeat"
    text = cli("log", "--file", export, "--incident", "--resource", "db").out
    assert ("h3 was lost" in text, "web failed" in text) == (True, False)


@pytest.mark.parametrize(("ending", "outcome"), [("rejoin a", "never-down"), ("wait 1m", "open")])
def test_an_incident_without_a_fence(cli, tmp_path, ending, outcome):
    scenario = tmp_path / "scenario.toml"
    pool = '[hosts.a]\n[hosts.b]\n[resources.r]\nhost = "a"'
    scenario.write_text(f'steps = ["isolate a", "{ending}"]\n{pool}')
    export = saved(tmp_path / "log", played(scenario)[0])
    [incident] = cli("log", "--file", export, "--incident", "--json").json["incidents"]
    [outage] = incident["resources"]
    assert (outage["outcome"], outage["downtime"] > 0) == (outcome, outcome == "open")
    assert (incident["ended"] is None) == (outcome == "open")
