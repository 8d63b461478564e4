import codecs
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reberth.events import posting
from reberth.events.commands import ReportAlive, ReportFailure
from reberth.events.errors import BadInput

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
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\n\ufeff").encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", " \n\n\t").encode(),
        CLEAN.strip().encode(),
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
        (
            b'{"type": "heartbeat", "host": "\xe9"}',
            "not one JSON object on one line (Invalid UTF-8",
        ),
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
