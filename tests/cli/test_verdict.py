"""Exit codes say what really happened."""

import pytest

from reberth.events import commands as c
from reberth.events.facts import DrillEnded
from reberth.events.spec import PoolSpec
from reberth.events.steps import Step, Unplaced
from reberth.services.cli.verdict import Standing, judge
from tests.cli.views import host, plan, resource

MOVE = Step("migrate", "db", "h1", "h2")
RETRY = Step("migrate", "db", "h1", "h3")
NO_ROOM = (Unplaced("big", "no-capacity", "no room"),)
START, DRAIN = c.Start(resource="db"), c.Drain(hosts=("h1",))
FENCE, DRILL = c.Fence(host="h1"), c.Fence(host="h1", drill=True)


def db(**keys):
    return Standing(resources={"db": resource(**keys)})


def long_ago(**keys):
    view = resource(failures={"h1": {"monitor": 1}}, last_failure=5, reason="rung", **keys)
    return Standing(resources={"db": view}, since=9)


def drilled(passed):
    return Standing(drill=DrillEnded(host="h1", passed=passed, message=""))


@pytest.mark.parametrize(
    ("command", "standing", "expected"),
    [
        (START, db(), None),
        (START, db(state="pending"), (3, "pending")),
        (START, db(state="pending", failures={"h1": {"start": 1}}), (1, "pending")),
        (START, db(state="blocked"), (1, "blocked")),
        (START, long_ago(state="pending"), (3, "pending")),
        (c.Start(all=True), db(), None),
        (c.Start(tenant="acme"), db(state="pending"), (3, "pending")),
        (c.Start(resources=("db", "web")), db(state="pending"), (1, "removed")),
        (START, Standing(), (1, "removed")),
        (c.Stop(resource="db"), db(state="stopped"), None),
        (c.Stop(resource="db"), db(state="unknown"), (1, "unknown")),
        (c.Migrate(resource="db", host="h1"), db(), None),
        (c.Migrate(resource="db", host="h2"), db(), (1, "not-moved")),
        (DRAIN, Standing(plan("done", (MOVE, "done"))), None),
        (DRAIN, Standing(plan("cancelled", (MOVE, "dropped"))), (1, "cancelled")),
        (DRAIN, Standing(plan("incomplete", (MOVE, "failed"))), (1, "step-failed")),
        (
            DRAIN,
            Standing(plan("incomplete", (MOVE, "failed"), (RETRY, "done"), unplaced=NO_ROOM)),
            (3, "no-capacity"),
        ),
        (c.Cancel(plan=7), Standing(plan("cancelled")), None),
        (c.Apply(pool=PoolSpec()), db(state="pending"), None),
        (FENCE, Standing(hosts={"h1": host(state="fenced")}), None),
        (FENCE, Standing(hosts={"h1": host()}), (1, "fence-failed")),
        (DRILL, drilled(True), None),
        (DRILL, drilled(False), (1, "drill-failed")),
        (DRILL, Standing(), (1, "drill-failed")),
    ],
)
def test_verdict(command, standing, expected):
    error = judge(command, standing)
    assert (error and (error.exit_code, error.code)) == expected


def test_only_a_failure_of_this_command_is_told():
    standing = long_ago()
    assert "rung" not in "".join(standing.lines())
    standing.since = 4
    assert "rung" in "".join(standing.lines())
