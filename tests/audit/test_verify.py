import gzip
import random

import pytest
from msgspec.structs import replace

from reberth.events import chain, facts
from reberth.events.spec import HostSpec, ResourceSpec
from reberth.services.audit import sources
from reberth.services.audit.safety import Holders
from reberth.services.audit.sources import Files
from reberth.services.audit.verify import Audit
from tests.audit.stories import saved, sealed


def test_a_sound_log(cli, export, entries):
    ran = cli("verify", export, "--json", "--head", chain.hash_of(entries[9]).upper())
    assert (ran.code, ran.json["ok"], ran.json["events"]) == (0, True, len(entries))
    assert ran.json["head"] == chain.hash_of(entries[-1])


def changed(entries, index, old, new):
    assert old in entries[index]
    return [*entries[:index], entries[index].replace(old, new), *entries[index + 1 :]]


TAMPERING = [
    (lambda e: changed(e, 9, b'"at":1', b'"at":2'), "edited", 10),
    (lambda e: changed(e, 9, b'"position":10', b'"position":12'), "edited", 10),
    (lambda e: changed(e, 9, b'"v":2', b'"v":99'), "edited", 10),
    (lambda e: changed(e, 0, b'"at":1', b'"at":2'), "edited", 1),
    (lambda e: [*e[:9], b"\xff\x1b", *e[10:]], "edited", 10),
    (lambda e: [*e[:29], e[29][:50]], "edited", 30),
    (lambda e: e[:9] + e[10:], "missing", 10),
    (lambda e: e[3:], "missing", 1),
    (lambda e: e[:9] + e[10:] + e[9:10], "reordered", 10),
    (lambda e: e[:10] + e[9:], "reordered", 11),
]


@pytest.mark.parametrize(("tamper", "code", "position"), TAMPERING)
def test_the_first_bad_entry_is_named(cli, export, entries, tamper, code, position):
    ran = cli("verify", saved(export, tamper(entries)), "--json")
    [fault] = ran.json["faults"]
    assert (ran.code, fault["code"], fault["position"]) == (3, code, position)
    assert f"line {position}: " in ran.json["error"]["message"]


def test_no_changed_byte_goes_unnoticed(export, entries):
    chance = random.Random(1)
    for _ in range(200):
        index = chance.randrange(len(entries))
        entry = bytearray(entries[index])
        entry[chance.randrange(4, len(entry))] ^= 1 << chance.randrange(8)
        saved(export, [*entries[:index], bytes(entry), *entries[index + 1 :]])
        assert Audit(Files([export])).run().faults[0].position == index + 1


def test_a_known_head_catches_a_cut_tail_and_a_rewritten_chain(cli, export, entries):
    events = chain.decode_all(entries)
    events[1].actor = "somebody else"
    for forged in (entries[:-1], sealed(events)):
        assert cli("verify", saved(export, forged)).code == 0
        ran = cli("verify", export, "--head", chain.hash_of(entries[-1]))
        assert (ran.code, "head-not-found" in ran.out) == (3, True)
    assert cli("verify", export, "--head", "0" * 64).code == 3


def test_a_start_without_proof_is_caught_though_the_chain_is_sound(cli, export, entries):
    events = [e for e in chain.decode_all(entries) if not isinstance(e, facts.HostFenced)]
    ran = cli("verify", saved(export, sealed(events)), "--json")
    assert (ran.code, ran.json["error"]["code"]) == (3, "unsafe")
    assert "while h3 had neither released it nor been proven off" in ran.json["error"]["message"]


def order(op, host, peer=None):
    return facts.Ordered(
        op=op, resource="r", host=host, peer=peer, boot=1, incarnation=1, generation=1
    )


def fenced(host, boot=1):
    return facts.HostFenced(host=host, boot=boot, proof="power-off")


def released(host):
    return facts.ResourceReleased(resource="r", host=host, why="")


STOPPED = facts.OrderEnded(op="stop", resource="r", host="a", result="ok", state="stopped")
LOST = facts.HostLost(host="a", silent_for=9)
MOVING = order("migrate", "a", "b")
AGAIN = [facts.PoolChanged(resources={"r": spec}) for spec in (None, ResourceSpec())]


@pytest.mark.parametrize(
    ("story", "safe"),
    [
        ([order("start", "a")], True),
        ([released("a"), order("start", "b")], True),
        ([fenced("a"), order("start", "b")], True),
        ([MOVING, released("a"), released("b"), order("start", "c")], True),
        ([*AGAIN, order("start", "b")], True),
        ([LOST, order("start", "b")], False),
        ([STOPPED, order("start", "b")], False),
        ([fenced("a", boot=0), order("start", "b")], False),
        ([facts.HostJoined(host="a", boot=2), order("start", "b")], False),
        ([facts.PoolChanged(hosts={"a": HostSpec()}), order("start", "b")], False),
        ([fenced("a"), order("start", "a")], False),
        ([MOVING, fenced("a"), order("start", "c")], False),
        ([MOVING, order("start", "b")], False),
        ([MOVING, order("migrate", "a", "c")], False),
    ],
)
def test_the_invariant(story, safe):
    holders = Holders()
    before = [*(facts.HostJoined(host=host, boot=1) for host in "abc"), order("start", "a")]
    *earlier, last = map(holders.breach, before + story)
    assert not any(earlier)
    assert (last is None) == safe


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"\n" + data.replace(b"\n", b" \n\n").rstrip(),
        lambda data: data.replace(b"\n", b"\r"),
        gzip.compress,
    ],
)
@pytest.mark.parametrize("chunk", [7, 2**18])
def test_an_export_verifies_however_it_was_saved(export, entries, resave, chunk, monkeypatch):
    monkeypatch.setattr(sources, "_CHUNK", chunk)
    export.write_bytes(resave(export.read_bytes()))
    report = Audit(Files([export])).run()
    assert (report.ok, report.events) == (True, len(entries))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no events"),
        (b"[pool]\n", "line 1: this is not an exported log"),
        (gzip.compress(b"{}" * 999, mtime=0)[:20], "cannot read"),
    ],
)
def test_what_is_no_log(cli, export, content, words):
    export.write_bytes(content)
    ran = cli("verify", export)
    assert (ran.code, words in ran.err) == (2, True)


def test_a_bad_byte_is_not_replayed(cli, export, entries):
    saved(export, changed(entries, 9, b'"host":"', b'"host":"\xe9'))
    error = cli("replay", export, "--json").json["error"]
    assert (error["code"], "line 10: " in error["message"]) == ("bad-entry", True)


@pytest.mark.parametrize(("start", "mib"), [(b"", 2), (b'{"type":"host.lost","host":"', 129)])
def test_an_endless_line_is_refused(cli, export, start, mib):
    export.write_bytes(gzip.compress(start) + gzip.compress(b"x" * 2**20) * mib)
    assert cli("verify", export, "--json").json["error"]["code"] == "too-large"


def test_a_long_event_is_read_whole(cli, export):
    saved(export, sealed([facts.AlertRaised(code="long", subject="", message="x" * 2**21)]))
    assert cli("verify", export).code == 0


@pytest.mark.parametrize("command", ["verify", "replay"])
def test_a_newer_format_asks_for_an_upgrade(cli, export, entries, command):
    newer = replace(facts.ModeSet(mode="armed"), v=99, position=len(entries) + 1)
    saved(export, [*entries, chain.seal(chain.hash_of(entries[-1]), newer)[0]])
    ran = cli(command, export, "--json")
    assert (ran.code, ran.json["error"]["code"]) == (2, "newer-format")
