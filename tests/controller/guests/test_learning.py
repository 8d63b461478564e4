"""Whether a holder's definition is learned, or is out of date and replaced."""

import pytest

from reberth.events.definitions import (
    Definition,
    GuestSnapshot,
    Summary,
    digest,
    digest_of_snapshots,
)
from reberth.events.spec import ResourceSpec
from reberth.services.controller.guests.learning import Copy, learned, news_in
from reberth.services.projector.state import Resource, StoredDefinition

POOL = ResourceSpec(xml="<domain/>")
FROM_FORMAT_1 = Resource()
LEARNED = Resource(definition=StoredDefinition("h1"))
REAPPLIED = Resource(definition=StoredDefinition("h1", replaces="theirs"))


@pytest.mark.parametrize(
    ("resource", "summary", "is_learned"),
    [
        pytest.param(FROM_FORMAT_1, {"active": True}, True, id="format 1 missed an edit"),
        pytest.param(FROM_FORMAT_1, {"active": True, "drifted": True}, False, id="over a leftover"),
        pytest.param(FROM_FORMAT_1, {}, False, id="a leftover, shut off"),
        pytest.param(Resource(as_applied=True), {}, True, id="defined before it was declared"),
        pytest.param(LEARNED, {"untouched": True, "basis": "older"}, True, id="an edit undone"),
        pytest.param(REAPPLIED, {}, False, id="applied since"),
        pytest.param(
            REAPPLIED, {"untouched": True, "basis": digest(POOL.xml)}, True, id="spelt the same"
        ),
    ],
)
def test_a_definition_that_differs(resource, summary, is_learned):
    news = news_in(Copy("h1", "uuid", Summary("app", "theirs", **summary)), resource, POOL, True)
    assert (news.xml, news.replaces) == (is_learned, "" if is_learned else "theirs")


S1, S2 = (GuestSnapshot(name, name, current=True) for name in ("s1", "s2"))


@pytest.mark.parametrize(
    ("host", "was_missing", "has", "kept", "missing"),
    [
        pytest.param("h1", (), (), (), (), id="deleted on its host"),
        pytest.param("h2", (), (), None, ("s1",), id="it arrives without them"),
        pytest.param("h1", ("s1",), (), None, ("s1",), id="it still has none"),
        pytest.param("h1", ("s1",), (S1,), (S1,), (), id="given back by hand"),
        pytest.param("h1", ("s1",), (S2,), (GuestSnapshot("s1", "s1"), S2), ("s1",), id="another"),
    ],
)
def test_snapshots_in_a_pool_that_only_observes(host, was_missing, has, kept, missing):
    stored = StoredDefinition("h1", snapshots=(S1,), missing_snapshots=was_missing)
    resource = Resource(definition=stored)
    copy = Copy(host, "uuid", Summary("app", digest(POOL.xml), snapshots=digest_of_snapshots(has)))
    news = news_in(copy, resource, POOL, armed=False)
    event = learned("app", copy, Definition(snapshots=has), news, resource, POOL)
    assert (event.snapshots, event.missing_snapshots) == (kept, missing)


def test_no_snapshot_is_kept_without_the_parent_that_it_had():
    stored = StoredDefinition("h1", snapshots=(S1, S2), missing_snapshots=("s1", "s2"))
    resource, has = Resource(definition=stored), (GuestSnapshot("s1", "a new one"),)
    copy = Copy("h1", "uuid", Summary("app", digest(POOL.xml), snapshots=digest_of_snapshots(has)))
    news = news_in(copy, resource, POOL, armed=False)
    assert learned("app", copy, Definition(snapshots=has), news, resource, POOL).snapshots == has
