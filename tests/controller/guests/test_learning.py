"""Whether a holder's definition is learned, or is out of date and replaced."""

import pytest

from reberth.events.definitions import Summary, digest
from reberth.events.spec import ResourceSpec
from reberth.services.controller.guests.learning import Copy, news_in
from reberth.services.projector.state import Resource, StoredDefinition

POOL = ResourceSpec(xml="<domain/>")
FROM_FORMAT_1 = Resource()
LEARNED = Resource(definition=StoredDefinition("h1"))
REAPPLIED = Resource(definition=StoredDefinition("h1", replaces="theirs"))


@pytest.mark.parametrize(
    ("resource", "summary", "learned"),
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
def test_a_definition_that_differs(resource, summary, learned):
    news = news_in(Copy("h1", "uuid", Summary("app", "theirs", **summary)), resource, POOL, True)
    assert (news.xml, news.replaces) == (learned, "" if learned else "theirs")
