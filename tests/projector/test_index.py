from itertools import permutations

import pytest

from reberth.events.facts import Ordered
from reberth.services.projector.index import destination, home_of
from reberth.services.projector.state import Hold, Migration, Resource, State

STARTING = Hold(
    order=Ordered(op="start", resource="db", host="b", boot=1, incarnation=1, generation=1)
)
CASES = {
    "migrating": ({"a": Hold(), "b": Hold("incoming")}, Migration("a", "b"), ["a", "b"]),
    "source is off": ({"b": Hold("incoming")}, Migration("a", "b"), ["b", "stale"]),
    "two copies": ({"a": Hold("running"), "b": Hold("running")}, None, ["a", "b"]),
    "a lost move went on": (
        {"a": Hold("stopped"), "b": Hold(), "c": Hold("incoming")},
        Migration("a", "b"),
        ["b", "c"],
    ),
    "starting": ({"b": STARTING}, None, ["b", "stale"]),
}


@pytest.mark.parametrize(("holds", "migration", "counted"), CASES.values(), ids=CASES)
def test_a_hold_that_awaits_its_release_hides_no_real_one_from_the_planner(
    holds, migration, counted
):
    for order in permutations((holds | {"stale": Hold("stopped")}).items()):
        resource = Resource(holds=dict(order), migration=migration)
        assert sorted([home_of(resource), destination(State(), resource)]) == counted
