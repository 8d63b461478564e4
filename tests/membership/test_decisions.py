import subprocess
import time

import pytest
from msgspec.structs import replace

from reberth.events.errors import BadInput
from reberth.services.membership import (
    backups,
    certificates,
    credentials,
    health,
    libvirt_tls,
    machine,
    replication,
    roster,
)
from reberth.services.membership.certificates import Authority
from reberth.services.membership.files import Layout
from reberth.services.membership.registry import Census, Report
from reberth.services.membership.replication import FIRST, NEVER, USUAL, Copy, View
from reberth.services.membership.roster import Endpoint, Member, Roster
from tests import needs


def member(name):
    """`w` is a witness."""
    return Member(
        name=name,
        address=f"127.0.0.{ord(name)}",
        port=8470,
        witness=name == "w",
        public_key=certificates.public_half(certificates.new_key()),
        digests=credentials.digests(name.encode()),
    )


def pool(members, carriers, servers):
    named = {name: member(name) for name in members}
    return Roster(members=named, carriers=(*carriers,), servers=(*servers,), revocations=b"")


@pytest.mark.parametrize(
    ("before", "heard", "aside", "after"),
    [
        ("ab a a", "ab", "", "ab a"),
        ("abc ab a", "ab", "", "ab a"),
        ("abc ab a", "ac", "", "abc a"),
        ("abc ab a", "abc", "", "abc abc"),
        ("abcd abc abc", "ad", "", "abc abc"),
        ("abde ab ab", "ae", "", "abe abe"),
        ("abd ab ab", "ab", "", "ab a"),
        ("ab ab a", "ab", "a", "ab ab"),
        ("ab ab a", "ab", "ab", "ab a"),
        ("ab ab a", "a", "a", "ab a"),
        ("aw aw a", "aw", "a", "aw a"),
        ("wa wa w", "aw", "", "wa wa"),
    ],
)
def test_duties_go_to_members_that_are_heard_and_two_servers_only_hand_over(
    before, heard, aside, after
):
    old = pool(*before.split())
    new = roster.assigned(old, old.servers[0], heard, aside)
    assert ["".join(new.carriers), "".join(new.servers)] == after.split()


def test_the_latest_epoch_of_a_majority_names_the_primary():
    old, new = View(Endpoint("a", 1), 3), View(Endpoint("b", 1), 4)
    assert replication.agreed_primary([old], 3) is None
    assert replication.agreed_primary([old, new], 3) == new.primary
    assert replication.agreed_primary([old, old._replace(failing_over=True)], 3) is None


@pytest.mark.parametrize(
    ("own", "others", "priority"),
    [
        (9, [None, None], NEVER),
        (9, [None, Copy(False, 8)], FIRST),
        (9, [None, Copy(False, 9)], USUAL),
        (9, [None, Copy(False, 10)], NEVER),
        (9, [Copy(True, 1), Copy(False, 1)], NEVER),
        (0, [None, Copy(False, 0)], NEVER),
    ],
)
def test_a_restarted_replica_stands_only_if_no_other_has_more(own, others, priority):
    assert replication.priority_after_restart(Copy(False, own), others) == priority


def test_alerts_name_the_member():
    now = time.time()
    well = Report(at=now, version=1, redis="replica", certificate_expires=now + 300 * 86400)
    reports = {
        "a": replace(well, troubles={"backup": "full"}),
        "b": replace(well, at=now - 60),
        "c": well,
        "d": replace(well, at=now - 250 * 86400, certificate_expires=now + 50 * 86400),
    }
    census = Census(pool("abcd", "abc", "abc"), reports, now)
    found = {(each.code, each.subject) for each in health.conditions(census)}
    assert found == {("backup-failed", "a"), ("carrier-down", "b"), ("certificate", "d")}
    assert [health.missing_without(census, name) for name in "abd"] == [["b"], None, None]


def test_backups_thin_out_to_one_a_day_whatever_the_clock_did():
    days = [20991231, *(20300100 + day for day in range(1, 31) for _ in range(20))]
    names = [f"{number:010}-{day}T000000Z.jsonl.gz" for number, day in enumerate(days)]
    kept = sorted({*names} - {*backups.surplus(names)})
    assert kept[-12:] == names[-12:]
    assert [name[11:19] for name in kept[:-12]] == [str(day) for day in range(20300117, 20300130)]


def test_revocation_covers_each_certificate_that_a_member_may_hold(tmp_path):
    authority, gone, stays, now = Authority.create(), member("a"), member("b"), time.time()
    revoked = authority.revoke([member("c")], now, authority.revoke([gone], now))
    (tmp_path / "trust.pem").write_bytes(authority.certificate + revoked)

    def verdict(holder, issued, purpose="sslclient"):
        check = [needs.program("openssl"), "verify", "-crl_check", "-purpose", purpose]
        check += ["-CAfile", tmp_path / "trust.pem"]
        ran = subprocess.run(check, input=authority.certify(holder, issued), capture_output=True)
        return ran.returncode == 0

    for issued in range(int(now) - 269 * 86400, int(now) + 86400, 30 * 86400):
        assert (verdict(stays, issued), verdict(gone, issued)) == (True, False)
    assert (verdict(member("w"), now, "sslserver"), verdict(member("w"), now)) == (True, False)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pki/CA/cacert.pem", "theirs"),
        ("pki/libvirt/private/serverkey.pem", "theirs"),
        ("libvirt/libvirtd.conf", 'cert_file = "/srv/theirs.pem"'),
    ],
)
def test_libvirt_keeps_the_tls_that_it_has(tmp_path, path, text):
    etc, files = tmp_path / "etc", Layout(tmp_path / "data")
    (etc / "libvirt").mkdir(parents=True)
    (etc / "libvirt/libvirtd.conf").write_text('#cert_file = "/etc/pki/libvirt/servercert.pem"')
    libvirt_tls.install(files, etc)
    assert libvirt_tls.why_not(files, etc) is None
    (etc / path).unlink()
    (etc / path).write_text(text)
    assert libvirt_tls.why_not(files, etc)
    libvirt_tls.install(files, etc)
    libvirt_tls.remove(files, etc)
    assert (etc / path).read_text() == text
    assert not any(each.is_symlink() for each in etc.rglob("*"))


@pytest.mark.parametrize(
    ("routed", "named", "address"),
    [("eth1", "", "127.0.1.1"), ("", "127.0.0.9", "127.0.0.9"), ("", "127.9.9.9", None)],
)
def test_the_default_address_is_never_a_guess(monkeypatch, routed, named, address):
    links = [
        {"ifname": "eth0", "addr_info": [{"local": "127.0.0.9"}, {}]},
        {"ifname": "eth1", "addr_info": [{"local": "127.0.1.1"}, {"local": "::1"}]},
        {},
    ]
    answers = {"route": [{"dev": routed}] if routed else [], "address": links}
    monkeypatch.setattr(machine, "_ip", lambda what, *_: answers[what])
    monkeypatch.setattr(machine, "_named_addresses", lambda: {named})
    if address:
        assert machine.own_address() == address
    else:
        with pytest.raises(BadInput) as caught:
            machine.own_address()
        assert caught.value.code == "no-address"
