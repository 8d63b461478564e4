import json
import re
from contextlib import contextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from reberth.events import chain, facts
from reberth.events.load import STALE_AFTER
from reberth.events.redis.log import Log
from reberth.events.spec import ResourceSpec
from reberth.events.steps import Step, Tolerance
from reberth.events.support.text import timestamp
from reberth.services.api import entries, stream
from reberth.services.api.replay_cache import ReplayCache
from reberth.services.audit.moments import Moment
from reberth.services.projector import fold, snapshot
from tests.api.support import EPOCH, Story, bearer, error_of
from tests.planner.balance.loads import measured
from tests.waiting import until

LOST = facts.HostLost(host="h1", silent_for=5.0)
BACK = facts.HostReturned(host="h1")


def test_status_and_plans(http, story):
    step = Step("migrate", "db1", "h1", "h2")
    story.record(facts.PlanMade(plan=1, kind="migrate", why="asked", steps=(step,)))
    status = http.get("/v1/status").json()
    assert (status["resources"]["db1"]["state"], status["alerts"]) == ("running", [])
    assert (
        http.get("/v1/plans").json()["plans"] == status["plans"] == [http.get("/v1/plans/1").json()]
    )
    assert status["plans"][0]["steps"][0]["step"]["from"] == "h1"


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("/v1/plans/9", (404, "unknown-plan")),
        ("/v1/previews/failure?host=h9", (404, "unknown-host")),
        ("/v1/console?resource=db9", (404, "unknown-resource")),
        ("/v1/previews/drain?host=h9", (404, "unknown-host")),
        ("/v1/previews/drain", (400, "bad-request")),
        ("/v1/replay?at=yesterdy", (400, "bad-time")),
        ("/v1/log?last=1001", (400, "bad-request")),
        ("/v1/log?first=1&last=1", (400, "bad-request")),
        (f"/v1/log?after={10**30}", (400, "bad-request")),
        ("/v1/outcome?id=a&wait=nan", (400, "bad-request")),
        ("/v1/events", (405, "method-not-allowed")),
        ("/dashboard/app.py", (404, "not-found")),
    ],
)
def test_errors_have_one_shape(http, story, path, error):
    assert error_of(http.get(path)) == error


def positions(page):
    return [entry["position"] for entry in page["entries"]]


def test_the_log_pages_both_ways_without_gaps(http, story, monkeypatch):
    monkeypatch.setattr(entries, "MOST_EXAMINED", 4)
    head = story.record(*[LOST, BACK] * 5)
    for size, cursor in (("first", "after"), ("last", "before")):
        query, seen = {size: 3, "type": "host.lost"}, []
        while True:
            page = http.get("/v1/log", params=query).json()
            seen += positions(page)
            if page["next"] is None:
                break
            query[cursor] = page["next"]
        assert sorted(seen) == list(range(head - 9, head, 2))


def test_the_log_filters_and_reads_as_sentences(http, story):
    lost = story.record(LOST)
    story.record(facts.ResourceWanted(resource="db2", state="stopped", actor="alice"), BACK)

    def found(**query):
        return positions(http.get("/v1/log", params=query).json())

    assert found(actor="alice") == found(resource="db2", after=lost) == [lost + 1]
    assert found(host="h1", after=lost - 1) == [lost, lost + 2]
    assert found(since=timestamp(EPOCH + lost), until=timestamp(EPOCH + lost + 1)) == [
        lost,
        lost + 1,
    ]
    assert found(first=5, before=0) == found(after=lost, before=lost) == []
    (entry,) = http.get("/v1/log?type=host.lost").json()["entries"]
    assert entry["sentence"].startswith("h1 is lost")
    assert entry["event"] == json.loads(Log(story.link).entries(lost - 1, 1)[0])


def test_a_huge_event_can_be_had_in_brief(http, story):
    story.record(facts.PoolChanged(resources={"big": ResourceSpec(xml="x" * 100_000)}))
    assert len(http.get("/v1/log?last=1").text) > 100_000
    brief = http.get("/v1/log?last=1&brief=true")
    assert len(brief.text) < 1000
    assert brief.json()["entries"][0]["event"]["type"] == "pool.changed"


def test_replay_by_position_and_by_time(http, story):
    lost = story.record(LOST)
    story.record(BACK)

    def h1(at):
        return http.get("/v1/replay", params={"at": at}).json()["hosts"].get("h1", {}).get("state")

    assert [h1(at) for at in (0, lost - 1, lost, lost + 1)] == [None, "up", "lost", "up"]
    times = [timestamp(EPOCH + lost + offset) for offset in (-1000, -0.001, 0, 0.999, 1)]
    assert [h1(at) for at in times] == [None, "up", "lost", "lost", "up"]

    base = story.archive()
    story.record(LOST)
    assert [h1(base), h1(timestamp(EPOCH + base)), h1(base + 1)] == ["up", "up", "lost"]
    for at in (lost, timestamp(EPOCH + lost)):
        assert error_of(http.get("/v1/replay", params={"at": at})) == (400, "bad-moment")


def test_checkpoints_save_work_and_never_outlive_their_history(story, link, monkeypatch):
    log = Log(link)
    history = ReplayCache(log, least_stride=2000)
    head = story.record(*[LOST, BACK] * 2500)
    history.state()
    folded, decode_all = [], chain.decode_all
    monkeypatch.setattr(chain, "decode_all", lambda page: folded.extend(page) or decode_all(page))
    replayed = history.state(Moment(4500))
    assert 500 <= len(folded) < 520  # And a few, to find the place.
    assert snapshot.encode(replayed) == snapshot.encode(fold.replay(log.events(until=4500)))

    link.call("FLUSHALL")
    other = Story(link)
    other.pool({"h1": [], "h9": []})
    other.record(*[LOST, BACK] * 2500)
    assert list(history.state(Moment(head - 10)).hosts) == ["h1", "h9"]


def test_previews_plan_on_the_live_pool_and_change_nothing(http, story, link):
    failure = http.get("/v1/previews/failure?host=h1").json()
    assert {(s["op"], s["resource"], s["to"]) for s in failure["steps"]} == {
        ("start", "db1", "h2"),
        ("start", "web1", "h2"),
    }
    drain = http.get("/v1/previews/drain?host=h2").json()
    assert drain["steps"] == [{"op": "migrate", "resource": "db2", "from": "h2", "to": "h1"}]
    both = http.get("/v1/previews/failure?host=h1&host=h2").json()
    assert (both["steps"], len(both["unplaced"])) == ([], 3)
    assert (Log(link).head(), link.call("XLEN", link.keys.commands)) == (story.head, 0)


def test_a_console_is_on_the_host_that_holds_the_guest(http, story):
    assert http.get("/v1/console?resource=db2&kind=display").json()["host"] == "h2"


@contextmanager
def listening(http, **request):
    """Yields a function that reads up to the next message of a kind."""
    with http.stream("GET", "/v1/stream", **request) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        lines = response.iter_lines()

        def next_of(kind):
            next(line for line in lines if line == f"event: {kind}")
            return json.loads(next(lines).removeprefix("data: "))

        yield next_of


def test_the_stream_follows_and_resumes(http, story):
    with listening(http) as next_of:
        pulse = next_of("pulse")
        assert (pulse["position"], pulse["leading"]) == (story.head.position, True)
        lost = story.record(LOST)
        assert next_of("entry")["position"] == lost
    story.record(BACK)
    with listening(http, params={"after": 0}, headers={"Last-Event-ID": str(lost)}) as next_of:
        assert next_of("entry")["event"]["type"] == "host.returned"


def test_the_stream_says_why_it_ends(http, story, tokens):
    with listening(http, headers=bearer(tokens.add("wall", "viewer"))) as next_of:
        next_of("pulse")
        tokens.revoke("wall")
        assert next_of("error")["error"]["code"] == "unauthorized"
    with listening(http, params={"after": story.head.position + 1}) as next_of:
        assert next_of("error")["error"]["code"] == "history-differs"
    with listening(http, params={"after": 0}) as next_of:
        next_of("pulse")
        story.head = story.head._replace(hash=chain.GENESIS.hash)
        story.record(LOST)
        assert next_of("error")["error"]["code"] == "history-differs"
    story.archive()
    with listening(http, params={"after": 1}) as next_of:
        assert next_of("error")["error"]["code"] == "archived"


def test_streams_are_limited_and_a_closed_one_frees_its_place(http, story, monkeypatch):
    def status():
        with http.stream("GET", "/v1/stream") as response:
            return response.status_code

    monkeypatch.setattr(stream, "MOST_STREAMS", 1)
    with listening(http) as next_of:
        next_of("pulse")
        assert status() == 429
    until(lambda: status() == 200, "a free place")


def scrape(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(each.name, *sorted(each.labels.values())): each.value for each in samples}


def test_load_is_shown_only_while_it_is_fresh_and_its_host_is_declared(http, story):
    story.measure(h1=measured(4, db1=6, web1=2), removed=measured(4))
    story.measure(age=STALE_AFTER + 1, h2=measured(4, db2=1))
    (host,) = http.get("/v1/load").json()["hosts"].items()
    assert (host[0], host[1]["demand"], host[1]["guests"]) == ("h1", 8, {})
    named = http.get("/v1/load?host=h1&host=h2").json()["hosts"]
    assert {name: list(each["guests"]) for name, each in named.items()} == {"h1": ["db1", "web1"]}
    assert list(http.get("/v1/status").json()["vitals"]["load"]) == ["h1"]
    waits = {key: value for key, value in scrape(http).items() if key[0].endswith("cpu_wait")}
    assert waits == {
        ("reberth_host_cpu_wait", "h1"): 4,
        ("reberth_resource_cpu_wait", "db1"): 3,
        ("reberth_resource_cpu_wait", "web1"): 1,
    }

    story.lead(seconds=-60)
    assert http.get("/v1/load").json()["hosts"] == {}
    assert ("reberth_host_cpu_wait", "h1") not in scrape(http)


def test_metrics(http, story):
    story.lead(tolerance=Tolerance(0, 1, None))
    failed = {"message": "", "count": 2, "action": "ignore", "rung": ""}
    story.record(LOST, facts.OpFailed(resource="db2", host="h2", op="monitor", **failed))
    wanted = {
        ("reberth_leader_up",): 1,
        ("reberth_tolerance", "at_most"): 1,
        ("reberth_host_state", "h1", "lost", "open"): 1,
        ("reberth_host_memory_used_bytes", "h1"): 2 * 2**30,
        ("reberth_resources", "restart", "unknown"): 2,
        ("reberth_resource_down", "db1", "restart", "unknown"): 1,
        ("reberth_resource_failures", "db2", "h2", "monitor"): 2,
        ("reberth_workers", "fencing"): 0,
    }
    assert wanted.items() <= scrape(http).items()
    story.lead(seconds=-60, tolerance=Tolerance(0, 1, None))
    assert scrape(http)["reberth_leader_up",] == 0
    assert ("reberth_tolerance", "at_most") not in scrape(http)


def test_the_openapi_document_is_whole(http):
    response = http.get("/openapi.json")
    document = response.json()
    assert {"/v1/events", "/v1/status", "/v1/stream", "/readyz"} <= set(document["paths"])
    used = set(re.findall(r'"#/components/schemas/([^"]+)"', response.text))
    assert {"ReportFailure", "Status", "Failure"} <= used <= set(document["components"]["schemas"])
