"""The routes that follow changes, explain and audit."""

import csv
from pathlib import Path

import pytest

from reberth.events import facts
from reberth.events.redis.server import Server
from reberth.events.spec import ResourceSpec, RuleSpec
from reberth.services.access import users
from tests.api.support import EPOCH, Story, error_of, serving, simulated

LOST = facts.HostLost(host="h1", silent_for=5)


def overlaid(status, changes):
    merged = {key: status[key] | changes[key] for key in ("hosts", "resources")}
    return {
        **{key: {n: v for n, v in table.items() if v} for key, table in merged.items()},
        "rules": status["rules"] if changes["rules"] is None else changes["rules"],
        **{key: changes[key] for key in ("position", "alerts", "plans", "leases", "mode")},
    }


def test_changes_laid_over_a_status_give_the_next_status(http, link, troubled_log):
    story = Story(link)
    story.lead()
    shown = http.get("/v1/status").json()
    assert not http.get("/v1/changes?since=0").json()["whole"]
    for start in range(0, len(troubled_log), 17):
        story.append(troubled_log[start : start + 17])
        changes = http.get("/v1/changes", params={"since": shown["position"]}).json()
        shown, status = overlaid(shown, changes), http.get("/v1/status").json()
        assert not changes["whole"]
        assert shown == {key: status[key] for key in shown}


def test_changes_hold_only_what_changed_and_start_again_with_another_history(http, story, link):
    before = story.head.position
    assert http.get("/v1/changes?since=1").json()["whole"]
    story.record(facts.PoolChanged(resources={"db2": None}))
    changes = http.get("/v1/changes", params={"since": before}).json()
    assert (changes["resources"], [*changes["hosts"]]) == ({"db2": None}, ["h2"])

    link.call("FLUSHALL")
    other = Story(link)
    other.pool({"x1": ["a", "b", "c"], "x2": ["d", "e"]})
    changes = http.get("/v1/changes", params={"since": before}).json()
    assert (changes["whole"], [*changes["hosts"]]) == (True, ["x1", "x2"])


def test_why_gives_rungs_bans_devices_and_causes(http, troubled):
    def why(kind, **params):
        return http.get(f"/v1/why/{kind}", params=params).json()

    [failure] = why("resource", name="queue")["failures"]
    assert (failure["count"], failure["next_rung"]) == (2, "restart 3 of 3, then ban")
    assert [*why("resource", name="search")["ruled_out"]] == ["kvm5"]
    mail = why("resource", name="mail")["causes"]
    assert "host.fenced" in {line["type"] for line in mail}
    lost = next(line["position"] for line in mail if line["type"] == "host.lost")
    then = why("resource", name="mail", at=lost)
    assert then["status"]["state"] == "unknown"
    assert max(line["position"] or 0 for line in then["causes"]) == lost

    kvm4 = why("host", name="kvm4")
    assert [(each["address"], each["verdict"]) for each in kvm4["devices"]] == [
        ({"ip": "bmc4"}, "trusted")
    ]
    assert [each["name"] for each in kvm4["storage"]] == ["san"]
    assert why("rule", name="db-apart")["causes"][-1]["type"] == "pool.changed"
    assert why("lease", name="acme")["spec"]["hosts"] == ["kvm6"]
    assert why("plan", id=1)["cancellable"] is False
    hosts = http.get("/v1/destinations?resource=db1").json()["hosts"]
    against = {each["host"]: each["against"] for each in hosts}
    assert (against["kvm2"], against["kvm5"], against["kvm6"]) == ("rule", None, "lease")
    assert against["kvm3"] == "host-unavailable"


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("why/resource?name=x", (404, "unknown-resource")),
        ("why/host?name=x", (404, "unknown-host")),
        ("why/rule?name=x", (404, "unknown-rule")),
        ("why/lease?name=x", (404, "unknown-lease")),
        ("why/plan?id=7", (404, "unknown-plan")),
        ("why/entry?position=700", (404, "unknown-entry")),
        ("incidents/1", (404, "unknown-incident")),
        ("availability?since=1h&until=2h", (400, "bad-time")),
        ("verify?head=xyz", (400, "bad-hash")),
    ],
)
def test_errors(http, story, path, error):
    assert error_of(http.get(f"/v1/{path}")) == error


def test_the_log_is_searched_by_any_name_by_plan_and_by_words(http, story):
    def found(**params):
        return [each["position"] for each in http.get("/v1/log", params=params).json()["entries"]]

    rule = story.record(facts.PoolChanged(rules={"r": RuleSpec("apart", ("db1", "db2"))}))
    plan = story.record(facts.PlanMade(plan=1, kind="drain", why="Größe"))
    lost = story.record(LOST)
    assert found(name="r") == [rule]
    assert found(name="h1", type="host.lost") == [lost]
    assert found(plan=1) == found(text="GRÖSSE drain") == [plan]
    assert found(text="größe lost") == []


def test_availability_counts_outages_against_the_time_meant_to_run(http, story):
    def at(second, event):
        story.state.at = EPOCH + second
        story.record(event)

    def report(since, until):
        period = {"since": f"2030-01-01T00:{since}Z", "until": f"2030-01-01T00:{until}Z"}
        return http.get("/v1/availability", params=period).json(), period

    story.record(facts.PoolChanged(resources={"db1": ResourceSpec(tenant="acme/prod")}))
    at(200, facts.HostLost(host="h1", silent_for=10, last_heartbeat=EPOCH + 190))
    at(205, facts.HostFenced(host="h1", boot=1, proof="power-off"))
    at(220, facts.ResourceSeen(resource="db1", host="h2", state="running"))
    assert http.get("/v1/incidents").json()["incidents"][0]["ended"] is None
    at(240, facts.ResourceWanted(resource="web1", state="stopped", actor="ann"))
    at(250, facts.ResourceRenamed(was="db1", resource="main"))
    at(1000, facts.HistoryTrusted())

    whole, period = report("01:40", "05:00")
    shares = {each["name"]: (each["expected"], each["downtime"]) for each in whole["resources"]}
    assert shares == {"main": (200, 30), "web1": (140, 50), "db2": (200, 0)}
    assert [(t["name"], t["availability"]) for t in whole["tenants"]] == [
        ("acme", 0.85),
        ("acme/prod", 0.85),
    ]
    assert sum(each["downtime"] for each in whole["buckets"]) == pytest.approx(80, abs=0.05)
    assert report("03:30", "03:50")[0]["total"]["downtime"] == 10 + 20
    rows = csv.DictReader(http.get("/v1/availability.csv", params=period).text.splitlines())
    assert {row["name"]: row["availability_percent"] for row in rows}["main"] == "85.000000"
    [incident] = http.get("/v1/incidents?resource=main").json()["incidents"]
    assert [each["downtime"] for each in incident["resources"]] == [30, 50]
    assert http.get("/v1/incidents?since=2030-01-01T00:05:00Z").json()["incidents"] == []

    story.archive()
    at(1100, facts.HistoryTrusted())
    after, _ = report("00:00", "18:20")
    assert (after["since"], after["total"]["expected"]) == (EPOCH + 1000, 200)


def test_lost_storage_is_an_incident(http, link):
    scenario = Path(__file__).parents[1] / "scenarios/health/storage-lost.toml"
    Story(link).append(simulated(scenario))
    [incident] = http.get("/v1/incidents").json()["incidents"]
    [outage] = incident["resources"]
    assert (incident["host"], outage["resource"], outage["outcome"]) == ("h1", "db", "recovered")
    assert outage["bound"] == "at-least"
    assert outage["downtime"] > 20


def test_the_operators_redis_user_can_answer_all_of_it(server, story, link):
    [operator] = [each for each in users(server.prefix, []) if each.name.endswith("operator")]
    rules = operator.line("secret").split(maxsplit=2)[2]
    link.call("ACL", "SETUSER", operator.name, *rules.split())
    url = server.url.replace("://", f"://{operator.name}:secret@")
    with serving(Server(url)) as http:
        for path in ("changes?since=1", "incidents", "availability", "why/host?name=h1"):
            assert http.get(f"/v1/{path}").status_code == 200, path
        assert http.get("/v1/verify").json()["ok"]
        assert http.get("/v1/control-plane").json()["members"] == []
