import msgspec

from reberth.events.commands import Outcome
from reberth.events.spec import Settings
from tests.api.support import error_of, waiting

FAILURE = {"type": "op.failed", "id": "probe-1", "host": "h1", "resource": "db1"}


def test_an_event_is_stored_once_in_the_name_of_its_token(http, admin, link):
    first = http.post("/v1/events", json=FAILURE | {"actor": "somebody-else"}, headers=admin)
    again = http.post("/v1/events", json=[FAILURE, FAILURE | {"id": "probe-2"}], headers=admin)
    assert first.status_code == again.status_code == 202
    assert first.json() == {"ids": ["probe-1"], "stored": 1, "repeated": 0, "outcomes": []}
    assert (again.json()["stored"], again.json()["repeated"]) == (1, 1)
    stored = [(each.id, each.actor) for each in waiting(link)]
    assert stored == [("probe-1", "root"), ("probe-2", "root")]


def test_a_cloudevent_in_binary_mode(http, admin, link):
    attributes = {"Ce-Specversion": "1.0", "Ce-Id": "7", "Ce-Source": "p", "Ce-Type": "heartbeat"}
    assert http.post("/v1/events", json={"host": "h1"}, headers=admin | attributes).is_success
    assert [(each.id, each.host) for each in waiting(link)] == [("p#7", "h1")]


def test_one_bad_event_refuses_the_batch(http, admin, link):
    refused = http.post("/v1/events", json=[FAILURE, {"type": "heartbeat"}], headers=admin)
    assert error_of(refused) == (400, "bad-event")
    assert refused.json()["error"]["message"] == "event 2: host is missing"
    assert waiting(link) == []


def test_waiting_gives_the_answers_there_are(http, admin, link):
    def post():
        return http.post("/v1/events?wait=0.01", json=FAILURE, headers=admin)

    assert (post().status_code, post().json()["outcomes"]) == (202, [])
    assert error_of(http.get("/v1/outcome?id=probe-1")) == (404, "no-outcome")
    answer = Outcome(id="probe-1", message="counted")
    link.call("SET", link.keys.outcome("probe-1"), msgspec.json.encode(answer))
    assert (post().status_code, post().json()["outcomes"][0]["message"]) == (200, "counted")
    assert http.get("/v1/outcome?id=probe-1").json()["message"] == "counted"


def test_nothing_is_acknowledged_that_redis_did_not_store(http, admin, redis_server, link):
    redis_server.call("CONFIG", "SET", "maxmemory", 1)
    assert error_of(http.post("/v1/events", json=FAILURE, headers=admin)) == (503, "redis-full")
    assert waiting(link) == []


def test_the_server_outlives_redis(http, admin, redis_server):
    redis_server.kill()
    assert http.get("/healthz").status_code == 200
    assert error_of(http.get("/readyz")) == (503, "redis-unreachable")
    for response in (http.get("/readyz"), http.post("/v1/events", json=FAILURE, headers=admin)):
        assert response.status_code == 503
        assert str(redis_server.directory) not in response.text
    assert "reberth_redis_up 0.0" in http.get("/metrics").text

    redis_server.start()
    assert http.get("/readyz").status_code == 200
    assert http.post("/v1/events", json=FAILURE, headers=admin).json()["stored"] == 1


def test_a_misspelt_section_is_refused_before_it_can_prune(http, admin, link):
    event = {"type": "apply", "prune": True, "pool": {"resource": {"db1": {}}}}
    assert error_of(http.post("/v1/events", json=event, headers=admin)) == (400, "bad-event")
    assert waiting(link) == []


def test_a_setting_posted_with_its_default_reaches_the_controller(http, admin, link):
    event = {"type": "apply", "pool": {"settings": {"tolerate": 0, "notify": []}}}
    assert http.post("/v1/events", json=event, headers=admin).is_success
    (stored,) = waiting(link)
    assert stored.reset == ("tolerate", "notify")
    assert stored.settings_over(Settings(tolerate=1, cpu_ratio=2)) == Settings(cpu_ratio=2)


def test_the_openapi_document_allows_no_unknown_keys_and_suggests_no_settings(http):
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    for name in ("PoolSpec", "Settings", "RuleSpec", "Device"):
        assert schemas[name]["additionalProperties"] is False
    assert not any("default" in each for each in schemas["Settings"]["properties"].values())
