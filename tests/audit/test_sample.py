"""Format version 1, as committed. A failure here means that stored logs would no longer read."""

import msgspec

from reberth.events.sentences import sentence
from reberth.services.audit import filters, history, replay
from reberth.services.audit.verify import Audit
from reberth.services.projector import snapshot
from tests.audit.make_sample import LOG, SNAPSHOT

SAMPLE = history.Files([LOG])


def test_it_holds_every_event_type():
    assert {type(event) for event in history.events(SAMPLE)} == set(filters.TYPES.values())
    assert {event.v for event in history.events(SAMPLE)} == {1}


def test_no_stored_key_has_been_dropped_or_renamed():
    for line, event in zip(LOG.read_bytes().splitlines(), history.events(SAMPLE), strict=True):
        stored = msgspec.json.decode(line)
        del stored["hash"]
        assert msgspec.json.decode(msgspec.json.encode(event)) == stored


def test_it_verifies_and_replays_to_its_snapshot():
    assert Audit(SAMPLE).run().faults == []
    state = replay.state_at(SAMPLE)
    assert state == snapshot.decode(SNAPSHOT.read_bytes())
    resources = replay.status(state).resources
    assert {name: (view.state, view.host) for name, view in resources.items()} == {
        "db": ("running", "h1"),
        "ip": ("stopped", None),
        "big": ("pending", None),
    }


def test_every_event_is_a_sentence_that_names_its_subject():
    for event in history.events(SAMPLE):
        words = sentence(event)
        subjects = [getattr(event, key, None) for key in ("resource", "host", "lease")]
        assert next(filter(None, subjects), " ") in words
        assert "None" not in words
