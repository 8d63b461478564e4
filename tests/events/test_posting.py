import codecs
import io
import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reberth.events import posting
from reberth.events.commands import Apply, ReportAlive, ReportFailure
from reberth.events.errors import BadInput
from reberth.events.facts import PoolChanged
from reberth.events.spec import PoolSpec, Settings

FAILED = '{"type": "op.failed", "id": "7", "host": "h1", "resource": "db1", "op": "stop"}'
CLEAN = f'{FAILED}\n{{"type": "heartbeat", "host": "h2", "dry_run": true}}\n'
MEANT = [
    ReportFailure(id="7", host="h1", resource="db1", op="stop"),
    ReportAlive(host="h2", dry_run=True),
]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\n\ufeff").encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", " \n\n\t").encode(),
        CLEAN.strip().encode(),
        json.dumps(list(map(json.loads, CLEAN.splitlines())), indent=2).encode(),
        CLEAN.replace('"7"', "7").replace("stop", "Stop").replace("op.f", "OP.F").encode(),
        CLEAN.replace('"dry_run"', '"reason": null, "Dry-Run"').encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert posting.read_lines(io.BytesIO(saved)) == MEANT


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b'{"type": "op.fialed"}', "there is no type op.fialed; did you mean op.failed?"),
        (b'{"type": "heartbeat", "hots": "a"}', "heartbeat has no key hots; did you mean host?"),
        (b'{"type": "heartbeat"}', "host is missing"),
        (b'{"type": "heartbeat", "host": 1}', "host: expected str, got int"),
        (b'{"host": "a"}', 'it needs a "type"'),
        (b"[1]", "an event is a JSON object"),
        (b'{"type": "heartbeat",', "not one JSON object on one line"),
        (b'{"type": "heartbeat", "host": "\xe9"}', "not valid text"),
        (b'{"type": "\\u001b[2J"}', "there is no type \\x1b[2j"),
        (b'{"type": "heartbeat", "host": "%s"}' % (b"h" * 129), "host is longer than 128"),
        (b'{"x": ' + b"[" * 100_000, "nested more than"),
    ],
    ids=range(11),
)
def test_a_bad_line_is_named_by_its_number(line, said):
    with pytest.raises(BadInput) as caught:
        posting.parse_lines(codecs.BOM_UTF8 + b"%s\r\n\r\n%s\r\n" % (FAILED.encode(), line))
    assert caught.value.message.startswith(f"line 3: {said}")


def test_many_bad_lines_are_told_at_once_but_not_without_end():
    with pytest.raises(BadInput) as caught:
        posting.parse_lines(b"nonsense\n" * 1_000_000)
    assert len(caught.value.message.splitlines()) == 21


def test_limits(monkeypatch):
    monkeypatch.setattr(posting, "MAX_BATCH", 2)
    with pytest.raises(BadInput, match="at most 2 events"):
        posting.parse_objects([json.loads(FAILED)] * 3)
    with pytest.raises(BadInput, match="at most 64 MiB"):
        posting.parse_lines(bytes(posting.MAX_BYTES + 1))
    with pytest.raises(BadInput, match="event 1: host is not valid text"):
        posting.checked([ReportAlive(host="\udc80")])


words = st.sampled_from(
    ["type", "host", "hosts", "id", "op", "rule", "heartbeat", "drain", "apply"]
)
values = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(values, st.binary(max_size=20))
def test_anything_is_either_read_or_refused(value, noise):
    for data in (json.dumps(value).encode(), noise):
        with suppress(BadInput):
            assert all(each.__struct_config__.tag for each in posting.parse_lines(data))


def applying(**pool):
    return {"type": "apply", "prune": True, "pool": pool}


RULE = {"type": "apart", "resources": ["a"]}
LEVELS = [{}, {"devices": [{"agent": "x", "parms": {}}]}]
STRANGERS = [
    (applying(resource={}), "pool", "resources"),
    (applying(settings={"tolerat": 1}), "pool.settings", "tolerate"),
    (applying(settings={"notify": [{"webhok": "x"}]}), "pool.settings.notify[1]", "webhook"),
    (applying(hosts={"h": {"fence": LEVELS}}), "pool.hosts.h.fence[2].devices[1]", "params"),
    (
        applying(resources={"a": {"ops": {"stop": {"timeot": None}}}}),
        "pool.resources.a.ops.stop",
        "timeout",
    ),
    (applying(rules={"r": RULE | {"stritc": False}}), "pool.rules.r", "strict"),
    (applying(leases={"l": {"tenant": ["a"]}}), "pool.leases.l", "tenants"),
    ({"type": "rule.add", "name": "r", "rule": RULE | {"stritc": False}}, "rule", "strict"),
    ({"type": "lease.add", "name": "l", "lease": {"tenants": [], "ends": 1}}, "lease", "end"),
]


@pytest.mark.parametrize(("event", "place", "meant"), STRANGERS)
def test_an_unknown_key_is_refused_at_any_depth(event, place, meant):
    with pytest.raises(BadInput) as caught:
        posting.parse_lines(json.dumps(event).encode())
    assert caught.value.code == "bad-event"
    assert caught.value.message.startswith(f"line 1: {place} has no key ")
    assert caught.value.message.endswith(f" {meant}?")


def test_a_dict_given_in_python_is_checked_too():
    with pytest.raises(BadInput, match="pool has no key resource;"):
        posting.checked([Apply(pool={"resource": {}}, prune=True)])


def test_a_stored_event_may_have_keys_that_are_unknown():
    stored = msgspec.to_builtins(PoolChanged()) | {"settings": {"tolerate": 1, "later": 2}}
    assert msgspec.convert(stored, PoolChanged).settings == Settings(tolerate=1)


def test_nested_keys_have_both_spellings_and_names_only_their_own():
    hosts = {"Kvm-1": {"Labels": {"Top-Row": "a"}}}
    (command,) = posting.parse_objects([applying(settings={"Host-Timeout": 9}, hosts=hosts)])
    assert command.pool.settings.host_timeout == 9
    assert command.pool.hosts["Kvm-1"].labels == {"Top-Row": "a"}
    with pytest.raises(BadInput, match="two spellings"):
        posting.parse_objects([applying(settings={"cpu-ratio": 1, "cpu_ratio": 2})])


def test_python_resets_only_what_it_names():
    command = Apply(pool=PoolSpec(Settings(heartbeat=float("1"))), reset=("tolerate",))
    assert posting.checked([command]) == [command]


@pytest.mark.parametrize("key", ["tolerat", "mode", "heartbeat"])
def test_a_reset_that_is_unknown_or_contradicted_is_refused(key):
    with pytest.raises(BadInput, match=f"reset.* {key}"):
        posting.parse_objects([applying(settings={"heartbeat": 2}) | {"reset": [key]}])


def test_a_broken_array_is_one_problem_with_its_line():
    with pytest.raises(BadInput) as refusal:
        posting.parse_lines(f"[\n{FAILED},\n{FAILED}\n{FAILED}\n]".encode())
    [problem] = refusal.value.message.splitlines()
    assert "line 4" in problem


@pytest.mark.parametrize("which", ["", ', "resource": "a", "all": true'])
def test_a_stop_has_to_say_what_it_stops(which):
    with pytest.raises(BadInput):
        posting.parse_lines(f'{{"type": "stop"{which}}}'.encode())
