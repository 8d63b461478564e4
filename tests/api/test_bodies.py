import base64
import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reberth.events.commands import ReportAlive, ReportFailure
from reberth.events.errors import BadInput
from reberth.services.api.bodies import commands_in

BEAT = {"type": "heartbeat", "host": "h1"}
FAILURE = {"host": "h1", "resource": "db1", "message": "no reply"}
CLOUD = {"specversion": "1.0", "id": "7", "source": "/probe", "type": "op.failed", "data": FAILURE}


def read(body, **headers):
    return commands_in(body if isinstance(body, bytes) else json.dumps(body).encode(), headers)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([BEAT, BEAT]),
        json.dumps([BEAT, BEAT], indent=2),
        f"{json.dumps(BEAT)}\n\n{json.dumps(BEAT)}\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_batch_reads_the_same_however_it_was_saved(text, encoding, newline):
    assert read(text.replace("\n", newline).encode(encoding)) == [ReportAlive(host="h1")] * 2


def test_one_event_may_span_lines():
    assert read(codecs.BOM_UTF8 + json.dumps(BEAT, indent=2).encode()) == [ReportAlive(host="h1")]


def test_every_form_of_a_cloudevent_is_the_same_event():
    wanted = [ReportFailure(id="/probe#7", **FAILURE)]
    encoded = base64.b64encode(json.dumps(FAILURE).encode()).decode()
    binary = {f"ce-{name}": CLOUD[name] for name in ("specversion", "id", "type")}
    assert read(CLOUD) == wanted
    assert read([CLOUD | {"type": "org.example.reberth.op.failed", "time": "2030"}]) == wanted
    assert read(CLOUD | {"data": None, "data_base64": encoded}) == wanted
    assert read(FAILURE, **binary, **{"ce-source": "%2Fprobe"}) == wanted


def test_two_sources_may_use_one_id():
    first, second = read([CLOUD, CLOUD | {"source": "/other"}])
    assert first.id != second.id


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b" \n", "the body is empty"),
        (b'{"type": "heartbeat", "host": "h1"}\n{"type": "heartbeat"}', "line 2: host is missing"),
        (b'{"type": "heartbeat", "host": "h1"}\n{"type":', "line 2: not one JSON object"),
        (b'{\n  "type": "heartbeat",\n  "host": h1\n}', "not JSON: line 3"),
        (b"[" * 100_000, "nested more than"),
        (b'["\xff"]', "UTF-8"),
        (
            [BEAT, {"type": "hartbeat"}],
            "event 2: there is no type hartbeat; did you mean heartbeat",
        ),
        ([CLOUD, CLOUD | {"source": ""}], "event 2: a CloudEvent needs source"),
        (CLOUD | {"specversion": "0.3"}, "specversion must be 1.0"),
        (CLOUD | {"data": "text"}, "data must be a JSON object"),
        (CLOUD | {"data_base64": "!"}, "not JSON in base64"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused_with_its_place(body, message):
    with pytest.raises(BadInput, match=message):
        read(body)


def test_bad_utf_16_is_refused_and_not_mended():
    text = json.dumps(BEAT | {"reason": "\ud800"}, ensure_ascii=False)
    with pytest.raises(BadInput) as caught:
        read(text.encode("utf-16", "surrogatepass"))
    assert caught.value.code == "bad-event"


_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.dictionaries(st.sampled_from([*CLOUD, "data_base64"]), _values), st.integers(0, 200))
def test_a_mangled_cloudevent_is_read_or_refused(changes, length):
    body = json.dumps(CLOUD | changes).encode()
    for each in (body, body[:length]):
        try:
            assert len(read(each)) == 1
        except BadInput as refusal:
            assert refusal.code == "bad-event"
