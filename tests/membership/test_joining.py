"""`init`, `invite` and `join` when something is wrong, and when they are run again."""

import json
import socket
import ssl
import stat
import time
from datetime import datetime

import httpx
import pytest
from msgspec.structs import replace

from reberth.events.errors import ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Unavailable
from reberth.services.cli.main import run
from reberth.services.membership import joining, machine, protocol
from reberth.services.membership.files import MemberFiles
from reberth.services.membership.tokens import Token
from tests.cluster import PATIENCE
from tests.membership.site import Site

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Only its first member runs."""
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.add("h1")
        site.await_servers("h1")  # Any test may be the first, and a command waits only so long.
        yield site


@pytest.fixture
def cli(capsys):
    def typed(*arguments):
        code = run([*map(str, arguments), "--json"])
        printed = json.loads(capsys.readouterr().out)
        return printed["error"]["code"] if code else printed

    return typed


@pytest.fixture
def token(pool, cli):
    return cli("invite", "--data", pool["h1"].data)["token"]


def contents(data):
    return {path.name: path.read_bytes() for path in data.iterdir()}


def test_init_writes_private_files_and_changes_none_when_run_again(site, cli):
    h1 = site["h1"]
    first = cli("init", *h1.flags)
    before = contents(h1.data)
    assert cli("init", *h1.flags) == first
    assert cli("init", *h1.flags, "--host", "other") == "already-member"
    assert contents(h1.data) == before
    password = h1.files.identity.password("member").encode()
    secret = [name for name, text in before.items() if b"PRIVATE KEY" in text or password in text]
    assert len(secret) == 3
    for name in (*secret, "member.json", "."):
        assert not stat.S_IMODE((h1.data / name).stat().st_mode) & 0o077


def test_an_init_that_was_cut_short_begins_again(site, cli):
    h1 = site["h1"]
    cli("init", *h1.flags)
    h1.files.identity_file.unlink()
    assert cli("init", *h1.flags)["host"] == "h1"
    assert h1.files.roster().members["h1"] == h1.files.identity.member


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--host", "a b"], "bad-name"),
        (["--address", "kvm1"], "bad-address"),
        (["--address", "0.0.0.0"], "bad-address"),
        (["--port", "65535"], "usage"),
    ],
)
def test_a_bad_flag_leaves_nothing(site, cli, flags, code):
    assert cli("init", *site["h1"].flags, *flags) == code
    assert not site["h1"].data.exists()


def test_a_port_in_use_spoils_no_token(pool, cli, token):
    new = pool["busy"]
    with socket.create_server((new.address, joining.PORT + 2)):
        assert cli("init", *new.flags) == cli("join", token, *new.flags) == "port-in-use"
        assert not new.data.exists()
        assert cli("join", token, *new.flags, "--port", 9470)["host"] == "busy"


def test_a_token_works_once_and_its_user_may_run_join_again(pool, cli, token):
    first, second = pool["first"], pool["second"]
    joined = cli("join", token, *first.flags)
    assert cli("join", token, *first.flags) == joined
    assert cli("join", token, *second.flags) == "token-used"
    assert not second.data.exists()
    keys = [first.files.key.read_bytes(), pool["h1"].files.key.read_bytes()]
    assert keys[0] != keys[1]
    assert not first.files.authority_key.exists()


def test_a_token_lasts_three_hours(pool, cli):
    invitation = cli("invite", "--data", pool["h1"].data)
    left = datetime.fromisoformat(invitation["expires"]).timestamp() - time.time()
    assert 3 * 3600 - 300 < left <= 3 * 3600

    def aged(roster):
        older = {k: replace(v, expires=v.expires - 3 * 3600) for k, v in roster.invitations.items()}
        return replace(roster, invitations=older)

    pool.pool.registry.change(aged)
    assert cli("join", invitation["token"], *pool["late"].flags) == "token-expired"
    assert not pool["late"].data.exists()


def test_an_altered_token_is_refused(pool, cli, token):
    new, real = pool["forger"], Token.parse(token)
    assert Token.parse(f" {token[:40]}\n{token[40:]}\n") == real
    for at in range(len(token)):
        with pytest.raises(ReberthError) as caught:
            Token.parse(token[:at] + "ab"[token[at] == "a"] + token[at + 1 :])
        assert caught.value.code == "bad-token"
    altered = {
        "bad-token": token[:-3],
        "wrong-authority": replace(real, pin=bytes(32)),
        "token-unknown": replace(real, secret=bytes(16)),
        "bad-request": replace(real, witness=True),
    }
    assert {cli("join", each, *new.flags): each for each in altered.values()} == altered
    assert cli("join", "tøken", *new.flags) == "bad-token"
    assert not new.data.exists()


def test_a_name_or_an_address_that_is_taken_spoils_no_token(pool, cli, token):
    new = pool["twin"]
    assert cli("join", token, *new.flags, "--host", "H1") == "name-taken"
    assert not new.data.exists()
    assert cli("join", token, *new.flags)["host"] == "twin"
    again = cli("invite", "--data", pool["h1"].data)["token"]
    assert cli("join", again, *pool["copy"].flags, "--address", new.address) == "address-taken"


@pytest.mark.parametrize("skew", [-86400, 600, -2e9])
def test_a_wrong_clock_is_named(pool, cli, token, monkeypatch, skew):
    clock = type("Clock", (), {"time": lambda: max(0, time.time() + skew)})
    monkeypatch.setattr(machine, "time", clock)
    assert cli("join", token, *pool["adrift"].flags) == "wrong-clock"
    assert not pool["adrift"].data.exists()


def test_a_join_that_lost_its_answer_goes_on_with_the_same_token(pool, cli, token, monkeypatch):
    new = pool["unlucky"]

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(joining, "_settle", interrupted)
        assert run(["join", token, *map(str, new.flags)]) == 130
    assert "unlucky" in pool.census().roster.members
    assert cli("join", token, *new.flags, "--host", "renamed") == "token-used"
    assert cli("join", token, *new.flags)["host"] == "unlucky"


def test_a_member_of_one_pool_joins_no_other(site, cli, token):
    cli("init", *site["h1"].flags)
    assert cli("join", token, *site["h1"].flags) == "already-member"


def test_an_agent_speaks_only_for_its_host_and_a_later_member_is_no_carrier(pool, cli, token):
    new = pool["plain"]
    cli("join", token, *new.flags)
    files = MemberFiles(new.data)

    def allowed(role, *request):
        with RedisConnection(files.server(role, files.roster()), 30) as link:
            try:
                return bool(link.call(*request))
            except Unavailable as error:
                assert error.code == "redis-denied"
                return False

    pool.until(lambda: allowed("agent", "XADD", "reberth:inbox:plain", "*", "e", "{}"), "its user")
    for role in ("agent", "member", "controller", "worker", "server"):
        assert not allowed(role, "XADD", "reberth:inbox:h1", "*", "e", "{}")
        assert not allowed(role, "SET", "reberth:members", "{}")
    with pytest.raises(ReberthError) as caught:
        protocol.ask(files, protocol.FetchAuthorityKey(), bytes)
    assert caught.value.code == "not-a-carrier"


def test_the_dashboard_is_where_init_says_under_the_pools_authority(pool, cli):
    h1 = pool["h1"]
    dashboard = cli("init", *h1.flags)["dashboard"]
    trust = ssl.create_default_context(cafile=h1.files.authority)
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    signed = {"Authorization": f"Bearer {h1.do('token', 'add', 'me')['token']}"}

    def answer(headers):
        try:
            return httpx.get(
                f"{dashboard}v1/status",
                headers=headers,
                verify=trust,
                trust_env=False,
                timeout=PATIENCE,
            )
        except httpx.ConnectError:
            return None

    assert pool.until(lambda: answer(signed), "the API").status_code == 200
    assert answer({"Authorization": "Bearer rbt_me.guess"}).status_code == 401


def test_secrets_are_checked_and_kept_sealed(pool):
    h1 = pool["h1"]
    h1.do("secret", "set", "PDU", stdin="pässword\r\n")
    stored = h1.files.secrets / "PDU"
    pool.until(lambda: stored.exists() and stored.read_text() == "pässword", "the secret")
    assert b"ssword" not in pool.client.link.call("GET", "reberth:members")
    assert h1.refusal("secret", "set", "../PDU") == "bad-name"
    assert h1.refusal("secret", "set", "EMPTY") == "bad-secret"
    h1.do("secret", "remove", "PDU")
    pool.until(lambda: not stored.exists(), "the secret to go")
    assert h1.do("secret", "list") == {"secrets": []}


def test_protecting_everything_does_not_succeed_before_any_host_is_known(pool):
    assert pool["h1"].refusal("protect", "--all") == "awaiting-hosts"
