import json
import ssl
import subprocess
from typing import get_args

import httpx
import pytest

from reberth.events import commands
from reberth.events.errors import BadInput, Refused
from reberth.events.redis.server import Server
from reberth.events.spec import PoolSpec
from reberth.services.access import users
from reberth.services.api.errors import TooFast
from reberth.services.api.limits import Limit
from reberth.services.api.roles import Caller, signed
from reberth.services.cli.main import run
from tests import needs
from tests.api.support import bearer, error_of, serving

BEAT = {"type": "heartbeat", "host": "h1"}
READS = ["status", "plans", "plans/1", "log", "replay?at=1", "stream", "caller", "outcome?id=a"]
READS += ["changes?since=0", "control-plane", "incidents", "incidents/1", "verify", "log/extent"]
READS += ["availability", "availability.csv", "why/host?name=h1", "destinations?resource=a"]
PATHS = [f"/v1/{path}" for path in [*READS, "previews/failure?host=h1", "previews/drain?host=h1"]]


def test_loopback_reads_freely_but_every_write_needs_a_token(http, admin):
    assert http.get("/v1/caller").json() == {"name": None, "role": "viewer", "host": None}
    for host in ("localhost", "LOCALHOST:8470", "[::1]:8470"):
        assert http.get("/v1/status", headers={"Host": host}).status_code == 200
    refused = http.post("/v1/events", json=BEAT)
    assert error_of(refused) == (401, "unauthorized")
    assert refused.headers["WWW-Authenticate"] == "Bearer"
    assert http.post("/v1/events", json=BEAT, headers=admin).status_code == 202


def test_a_request_that_only_passes_through_loopback_needs_a_token(http, admin):
    for headers in (
        {"Host": "rebound.example:8470"},
        {"Host": "127.0.0.1.example"},
        {"X-Forwarded-For": "192.0.2.1"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert error_of(http.get("/v1/status", headers=headers)) == (401, "unauthorized")
        assert http.get("/v1/status", headers=headers | admin).status_code == 200


@pytest.mark.parametrize("settings", [{"listen": "0.0.0.0:8470"}, {"private": True}])
def test_off_loopback_every_read_needs_a_token(server, tokens, settings):
    viewer = bearer(tokens.add("wall", "viewer"))
    with serving(server, **settings) as http:
        for path in [*PATHS, "/metrics"]:
            assert error_of(http.get(path)) == (401, "unauthorized"), path
        for path in ("/", "/dashboard/main.js", "/healthz", "/readyz", "/openapi.json"):
            assert http.get(path).status_code == 200
        assert http.get("/metrics", headers=viewer).status_code == 200
        assert error_of(http.post("/v1/events", json=BEAT, headers=viewer)) == (403, "forbidden")


def test_a_wrong_or_revoked_token_is_never_taken_for_none(http, tokens):
    secret = tokens.add("ops.example", "operator")
    assert http.get("/v1/caller", headers=bearer(secret)).json()["name"] == "ops.example"
    for header in (f"Bearer {secret}x", f"Basic {secret}", "Bearer", "Bearer rbt_ops.example."):
        assert http.get("/v1/status", headers={"Authorization": header}).status_code == 401
    tokens.revoke("ops.example")
    assert http.get("/v1/status", headers=bearer(secret)).status_code == 401


def test_a_host_speaks_only_for_itself_and_reads_nothing(http, tokens, link):
    h1, h2 = (bearer(tokens.add(f"{name}-probe", "host", name)) for name in ("h1", "h2"))
    for stranger in (BEAT | {"host": "h2"}, {"type": "confirm-off", "host": "h1"}):
        refused = http.post("/v1/events", json=[BEAT, stranger], headers=h1)
        assert error_of(refused) == (403, "forbidden")
        assert refused.json()["error"]["message"].startswith("event 2")
    assert link.call("XLEN", link.keys.commands) == 0

    first = http.post("/v1/events", json=BEAT | {"id": "1"}, headers=h1).json()
    second = http.post("/v1/events", json=BEAT | {"id": "1", "host": "h2"}, headers=h2).json()
    assert (first["ids"], second["ids"], second["stored"]) == (["h1/1"], ["h2/1"], 1)
    for path in {*PATHS, "/metrics"} - {"/v1/caller"}:
        assert error_of(http.get(path, headers=h1)) == (403, "forbidden"), path


def test_an_operator_may_apply_rules_and_leases_and_nothing_with_them(http, tokens):
    operator = bearer(tokens.add("ops", "operator"))
    rules = {"rules": {"apart": {"type": "apart", "resources": ["a", "b"]}}}

    def posted(pool, **more):
        event = {"type": "apply", "pool": pool, **more}
        return http.post("/v1/events", json=event, headers=operator).status_code

    assert posted(rules) == posted({"leases": {"a": {"tenants": ["a"], "count": 1}}}) == 202
    assert posted({}) == posted(rules, prune=True) == posted(rules, reset=["tolerate"]) == 403
    for section in ("hosts", "resources", "storage"):
        assert posted(rules | {section: {"x": {}}}) == 403
    for settings in ({"mode": "armed"}, {"tolerate": 0}, {"notify": [{"command": ["id"]}]}):
        assert posted(rules | {"settings": settings}) == 403


def test_only_an_admin_can_change_what_runs_or_how_hosts_are_fenced():
    def allowed(kind):
        required = set(kind.__struct_fields__) & {"resource", "host", "hosts", "name", "plan", "to"}
        others = set(kind.__struct_fields__) & {"pool", "rule", "lease", "lacks", "domains"}
        try:
            keys = {key: PoolSpec() if key == "pool" else "x" for key in required | others}
            return signed(Caller("ops", "operator"), [kind(**keys)])
        except Refused:
            return None

    denied = {
        kind.__struct_config__.tag for kind in get_args(commands.Command) if not allowed(kind)
    }
    assert denied == {"apply", "remove", "arm", "disarm", "inspect", "reach"}
    assert signed(Caller("root", "admin"), [commands.Apply(pool=PoolSpec())])[0].actor == "root"


def test_the_operators_redis_user_is_enough_to_serve(redis_server, story, admin):
    user = next(each for each in users("reberth", []) if each.name == "reberth-operator")
    redis_server.call("ACL", "SETUSER", *user.line("secret").split()[1:])
    with serving(Server(redis_server.url.replace("://", f"://{user.name}:secret@"))) as http:
        assert http.post("/v1/events", json=BEAT, headers=admin).status_code == 202
        for path in ("status", "load", "plans", "log", "replay?at=2", "previews/drain?host=h1"):
            assert http.get(f"/v1/{path}").status_code == 200, path
        assert "reberth_redis_up 1.0" in http.get("/metrics").text


def test_a_bucket_refills_and_belongs_to_one_caller():
    limit = Limit(10, "events")
    limit.spend("a", 50, now=0)
    limit.spend("b", 50, now=0)
    with pytest.raises(TooFast, match="10 events a second; try again in 2 s"):
        limit.spend("a", 20, now=0)
    limit.spend("a", 20, now=2)
    with pytest.raises(BadInput, match="50 events at once"):
        limit.spend("c", 51, now=1000)


def test_the_server_keeps_its_limits(server, admin, link, monkeypatch):
    spend = Limit.spend
    monkeypatch.setattr(Limit, "spend", lambda self, who, amount, _: spend(self, who, amount, 0))
    with serving(server, request_rate=1, event_rate=1, max_body_mib=1) as http:

        def post(**body):
            return http.post("/v1/events", headers=admin, **body)

        assert error_of(post(content=b" " * (2**20 + 1))) == (413, "too-large")
        assert error_of(post(content=iter([b" " * 2**19] * 3))) == (413, "too-large")
        assert post(json=[BEAT] * 5).status_code == 202
        assert post(json=[BEAT] * 2).headers["Retry-After"] == "2"
        assert link.call("XLEN", link.keys.commands) == 5
        statuses = [http.get("/v1/caller", headers=admin).status_code for _ in range(2)]
        assert statuses == [200, 429]
        assert http.get("/v1/caller").status_code == 200


def test_tls(server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=reberth"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([needs.program("openssl"), *request.split(), *names], check=True)
    with serving(server, tls_cert=cert, tls_key=key) as http:
        trusting = ssl.create_default_context(cafile=cert)
        url = http.base_url.copy_with(scheme="https", path="/v1/status")
        assert httpx.get(url, verify=trusting, trust_env=False, timeout=120).status_code == 200
        with pytest.raises(httpx.TransportError):
            http.get("/v1/status")


def test_tokens_from_the_command_line(server, link, capsys):
    def token(*arguments):
        code = run(["token", *arguments, "--redis", server.url, "--json"])
        return code, json.loads(capsys.readouterr().out)

    _, made = token("add", "alice", "--role", "Operator")
    token("add", "probe", "--host", "h1")
    listed = [(each["name"], each["role"], each["host"]) for each in token("list")[1]["tokens"]]
    assert listed == [("alice", "operator", None), ("probe", "host", "h1")]
    stored = b"".join(link.call("HGETALL", link.keys.tokens))
    assert made["token"].rpartition(".")[2].encode() not in stored

    assert token("add", "alice")[0] == 3
    assert token("add", "a b")[0] == token("add", "b", "--role", "admin", "--host", "h1")[0] == 2
    assert "did you mean admin" in token("add", "b", "--role", "admn")[1]["error"]["message"]
    assert "did you mean alice" in token("revoke", "alise")[1]["error"]["message"]
    assert token("revoke", "alice") == (0, {"revoked": "alice"})
