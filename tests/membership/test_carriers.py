"""The control plane as members come, go and are serviced."""

import ssl
import threading
import time
from contextlib import suppress

import pytest

from reberth.events.commands import Disarm
from reberth.events.errors import ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Unavailable
from reberth.services.membership import certificates, keys
from reberth.services.membership.servers import Servers

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]


def stands_still(site):
    """Whether a Redis still answers depends on which of them was the primary."""
    try:
        return not site.client.board.led()
    except Unavailable:
        return True


def is_denied(server):
    with RedisConnection(server) as link:
        try:
            link.call("PING")
        except Unavailable as error:
            return error.code == "redis-denied"
    return False


def age(machine, days, authority):
    old = authority.certify(machine.files.identity.member, time.time() - days * 86400)
    machine.files.write(machine.files.certificate, old, public=True)


def test_two_hosts_and_then_a_witness(site):
    h1, h2 = site.add("h1"), site.add("h2")
    site.apply(["h1", "h2"], {"db": "h2"})
    site.await_running("db", starts=1)
    site.until(lambda: "no-redundancy" in site.alerts(), "the cost of a failure")

    h2.power_off()
    assert site.await_running("db", starts=2) is h1
    h2.power_on()
    site.await_calm()

    h1.do("drain", "h1", "--allow-restart")
    assert site.census().roster.servers == ("h2",)
    assert site.await_running("db", starts=3) is h2
    h1.power_off()
    h2.do("restart", "db")
    h1.power_on()
    h1.do("undrain", "h1", "--stay")
    site.await_calm()

    witness = site.add("w", "--witness")
    site.await_servers("h1", "h2", "w")
    site.until(lambda: not site.alerts(), "no alert")
    assert site.primary() is site.await_running("db", starts=4) is h2
    h2.power_off()
    assert site.await_running("db", starts=5) is h1
    assert not witness.files.authority_key.exists()
    assert not witness.files.agent.exists()
    assert h1.refusal("invite", "--witness") == "has-witness"

    # With the majority gone for good, the last host goes on alone.
    witness.power_off()
    site.until(lambda: stands_still(site), "the pool to stand still")
    assert h1.do("rebuild", "--without", "h2,w", "--yes")["removed"] == ["h2", "w"]
    site.await_calm()  # If the witness had the primary, history is in doubt again.
    h1.do("restart", "db")
    assert list(site.census().roster.members) == ["h1"]


def test_members_are_serviced_replaced_and_revoked(site):
    names = ["h1", "h2", "h3", "h4"]
    h1, h2, h3 = map(site.add, names[:3])
    site.await_servers("h1", "h2", "h3")  # A vacancy goes to whichever member is heard first.
    h4 = site.add("h4")
    site.apply(names, {"db": "h1"})
    site.await_running("db", starts=1)
    assert [each["role"] for each in h4.do("members")["members"].values()][2:] == [
        "carrier",
        "host",
    ]

    # Commands keep coming while the primary moves, and each that was acknowledged is answered.
    stored, done = [], threading.Event()

    def post():
        while not done.wait(0.02):
            stored.extend(site.until(lambda: site.client.post([Disarm(dry_run=True)]), "Redis").ids)

    poster = threading.Thread(target=post)
    poster.start()
    try:
        h4.do("drain", "h1", "--allow-restart")
    finally:
        done.set()
        poster.join()
    assert h1 not in (site.primary(), site.leader())
    assert all(site.client.outcome(id, 60) for id in stored)
    h4.do("undrain", "h1", "--stay")
    site.await_servers("h1", "h2", "h3")

    h3.power_off()
    # If it had the primary, history is in doubt until it is proven off.
    site.until(lambda: site.client.board.host("h3").state == "fenced", "h3 to be proven off")
    site.await_calm()
    roll = ["roll", "--hosts", "h2", "--exec", f"touch {site.directory}/rolled", "--allow-restart"]
    assert h1.refusal(*roll, "--timeout", "30s") == "would-lose-majority"
    assert not (site.directory / "rolled").exists()

    revoked = h3.files.server("agent", h3.files.roster())
    h1.do("remove", "--host", "h3", "--yes")
    site.await_servers("h1", "h2", "h4")
    site.until(lambda: is_denied(revoked), "h3 to be refused")
    # h2 is still drained, so it gives up the primary as soon as h4 is in step.
    site.until(lambda: site.primary() is not h2, "the primary to be elsewhere")
    site.await_servers("h1", "h2", "h4")
    site.await_calm()
    h1.do(*roll)
    assert (site.directory / "rolled").exists()
    assert h3.refusal("invite") == "revoked"
    h3.bury()
    h3.do("leave", "--yes")
    assert not h3.files_left

    # The founder goes, and the member that was promoted does all that it did.
    h1.do("leave", "--yes", "--force")
    assert h1.node.wait(60) == 0
    assert not h1.files_left
    h1.power_off()
    site.until(lambda: len(site.census().roster.servers) == 1, "one server for two members")
    site.add("h3")
    site.await_servers("h2", "h3", "h4")
    site.apply(["h2", "h3", "h4"], {})

    h4.do("fence", "h2", "--yes", "--detach", "--force")
    asked = h2.directory / "asked-off-by"
    site.until(lambda: asked.exists() and asked.read_text(), "the fence")
    assert str(h2.data) not in asked.read_text()


def test_expired_certificates_are_renewed_and_a_failure_to_renew_is_told(site):
    h1, witness = site.add("h1"), site.add("w", "--witness")
    h2 = site.add("h2")
    site.await_servers("h1", "h2", "w")
    authority = keys.authority(h1.files)

    def serves_fresh(endpoint):
        try:
            served = ssl.get_server_certificate(endpoint, timeout=5).encode()
        except OSError:
            return False
        return certificates.expiry(served) > time.time() + certificates.RENEW_WITHIN

    # Two years in a cupboard.
    for machine in (h1, h2, witness):
        machine.bury()
        age(machine, 730, authority)
    for machine in (h1, h2, witness):
        machine.power_on()
    site.await_servers("h1", "h2", "w")
    for endpoint in (*h2.files.identity.member.endpoints, witness.files.identity.member.redis):
        site.until(lambda at=endpoint: serves_fresh(at), f"a new certificate at {endpoint}")

    def uncertified():
        return {each.subject for each in site.client.status().alerts if each.code == "certificate"}

    h2.files.authority_key.write_text("damaged")
    age(h2, 200, authority)
    # The witness may have been heard before its renewal, and still have an alert of its own.
    site.until(lambda: uncertified() == {"h2"}, "the alert")
    assert h1.do("members")["alerts"][0]["subject"] == "h2"
    h2.files.write(h2.files.authority_key, authority.key)
    site.until(lambda: "certificate" not in site.alerts(), "the alert to end")


def test_a_redis_that_started_before_the_renewal_gets_the_new_certificate(site):
    h1 = site["h1"]
    h1.do("init", *h1.flags)
    age(h1, 730, keys.authority(h1.files))
    servers = Servers(h1.files)

    def state():
        with suppress(ReberthError):
            servers.tend(h1.files.roster(), ())
        return servers.state

    try:
        assert state() is None
        site.until((h1.files.redis / "appendonlydir").exists, "Redis to load the expired one")
        keys.renew_if_due(h1.files)
        site.until(lambda: state() == "primary", "Redis to answer")
    finally:
        servers.stop()
