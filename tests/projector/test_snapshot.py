import json

import pytest

from reberth.events import facts
from reberth.events.errors import ReberthError
from reberth.events.spec import HostSpec, ResourceSpec
from reberth.services.projector import snapshot
from reberth.services.projector.fold import replay
from reberth.services.projector.planner_input import why_closed

POOL = facts.PoolChanged(
    hosts={"h1": HostSpec()}, resources=dict.fromkeys(("db", "web"), ResourceSpec())
)
RUNNING = [
    POOL,
    facts.HostJoined(host="h1", boot=1),
    facts.ResourceSeen(resource="db", host="h1", state="running"),
]


def saved(events):
    return json.loads(snapshot.encode(replay(events)))


def loaded(stored):
    return snapshot.decode(json.dumps(stored).encode())


def test_a_state_comes_back_whole():
    assert loaded(saved(RUNNING)) == replay(RUNNING)


@pytest.mark.parametrize("new_key", ["renamed", None])
@pytest.mark.parametrize(
    "path",
    ["resources.db.holds", "hosts.h1.holds", "resources.web", "hosts", "generation", "spec"],
)
def test_a_key_that_was_renamed_or_lost_is_refused(path, new_key):
    stored = saved(RUNNING)
    *above, key = path.split(".")
    table = stored["state"]
    for each in above:
        table = table[each]
    value = table.pop(key)
    if new_key:
        table[new_key] = value
    with pytest.raises(ReberthError) as refused:
        loaded(stored)
    assert refused.value.code == "bad-snapshot"


def test_a_name_conflict_that_format_1_kept_as_an_alert_still_closes_the_host():
    about = {"v": 1, "code": "name-conflict", "subject": "h1"}
    events = [*RUNNING, facts.AlertRaised(**about, message="")]
    stored = saved(events) | {"v": 1}
    del stored["state"]["hosts"]["h1"]["contested"]
    assert why_closed(replay(events), "h1") and why_closed(loaded(stored), "h1")
    assert not why_closed(replay([facts.AlertCleared(**about)], loaded(stored)), "h1")


def test_a_search_that_format_1_told_apart_by_its_sentence_keeps_its_meaning():
    left = facts.SearchBegan(resource="db", reach="everywhere", why="somebody migrated it away")
    stored = saved([POOL, left]) | {"v": 1}
    del stored["state"]["resources"]["db"]["search"]["moved"]
    resources = loaded(stored).resources
    assert (resources["db"].is_new, resources["web"].is_new) == (False, True)
