import pytest

from reberth.events.spec import OpSpec, ResourceSpec
from reberth.services.controller.resources.restart_policy import back_off, rung


def ladder(op, count=6, ha="restart", **policy):
    spec = ResourceSpec(ha=ha, ops={op: OpSpec(**policy)})
    return [rung(spec, op, number, streak=number).action for number in range(1, count + 1)]


def test_it_ignores_then_restarts_then_escalates():
    climbed = ladder("monitor", max_fail_ignore=2, max_fail_restart=2, fail_escalation="standby")
    assert climbed == ["ignore", "ignore", "restart", "restart", "standby", "standby"]


@pytest.mark.parametrize(
    ("op", "first"), [("start", "ban"), ("stop", "restart"), ("monitor", "restart")]
)
def test_defaults(op, first):
    assert ladder(op) == [first] * 6


def test_ignoring_for_ever_never_restarts():
    assert set(ladder("monitor", max_fail_ignore="infinity")) == {"ignore"}


def test_tier_none_is_restarted_only_if_its_policy_says_so():
    assert ladder("monitor", 1, ha="none") == ["stop"]
    assert ladder("monitor", 2, ha="none", max_fail_restart=1) == ["restart", "stop"]


@pytest.mark.parametrize(("severity", "action"), [("hard", "ban"), ("fatal", "stop")])
def test_hard_and_fatal_failures_skip_the_ladder_unless_a_stop_failed(severity, action):
    lenient = OpSpec(max_fail_ignore=5)
    spec = ResourceSpec(ops={"start": lenient})
    assert rung(spec, "start", 1, severity).action == action
    assert rung(spec, "stop", 1, severity).action == "restart"


def test_a_failed_stop_is_retried_for_about_five_minutes_unless_a_policy_is_written():
    assert ladder("stop", 12) == ["restart"] * 11 + ["fence"]
    assert 270 < sum(back_off("stop", streak) for streak in range(1, 12)) < 330
    assert ladder("stop", 1, fail_escalation="fence") == ["fence"]


def test_failed_stops_long_ago_do_not_hasten_a_fence():
    assert rung(ResourceSpec(), "stop", 50, streak=1).action == "restart"


@pytest.mark.parametrize(("op", "longest"), [("stop", 60), ("start", 300), ("monitor", 900)])
def test_back_off_doubles_up_to_a_limit(op, longest):
    assert [back_off(op, streak) for streak in (1, 2, 3, 4, 9999)] == [0, 1, 2, 4, longest]
