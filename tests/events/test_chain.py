import json
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reberth.events import chain
from reberth.events.errors import ReberthError
from reberth.events.facts import HistoryDoubted
from tests.events.samples import sealed

seeded = settings(derandomize=True, deadline=None, database=None)


def test_any_program_can_check_an_entry():
    (entry,), head = sealed(1)
    members = json.loads(entry)
    stated = members.pop("hash")
    body = json.dumps(members, separators=(",", ":"))
    assert stated == head.hash == sha256(("0" * 64 + body).encode()).hexdigest()


@seeded
@given(st.text(), st.data())
def test_an_entry_is_one_line_and_no_edit_goes_unseen(reason, data):
    event = HistoryDoubted(v=1, position=1, reason=reason)
    entry, digest = chain.seal(chain.GENESIS.hash, event)
    assert (chain.decode(entry), chain.hash_of(entry)) == (event, digest)
    assert len(entry.splitlines()) == 1
    assert chain.follows(chain.GENESIS.hash, entry)
    assert not chain.follows(digest, entry)
    edited = bytearray(entry)
    edited[data.draw(st.integers(0, len(entry) - 1))] ^= data.draw(st.integers(1, 255))
    assert not chain.follows(chain.GENESIS.hash, bytes(edited))


@pytest.mark.parametrize(
    ("entry", "code", "words"),
    [
        (
            b'{"type":"history.trusted","v":99,"position":7}',
            "newer-format",
            "7 has format version 99",
        ),
        (b'{"type":"host.lost","v":99,"position":7,"host":1}', "newer-format", "version 99"),
        (b'{"type":"host.melted","v":1,"position":7}', "newer-format", "host.melted"),
        (b'{"type":"host.lost","v":1,"position":7}', "bad-entry", "event 7 cannot be read"),
        (b'{"type":"history.doubted","reason":"\xff"}', "bad-entry", "cannot be read"),
        (b'{"x":' + b"[" * 100_000, "bad-entry", "not an event"),
        (b"", "bad-entry", "not an event"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_named(entry, code, words):
    with pytest.raises(ReberthError, match=words) as caught:
        chain.decode_all([*sealed(2)[0], entry])
    assert caught.value.code == code


def test_positions_have_no_gaps():
    with pytest.raises(ValueError, match="position 1"):
        chain.seal_all(chain.GENESIS, [HistoryDoubted(position=2, reason="")])
