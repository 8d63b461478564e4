import pytest

from reberth.events.spec import OpSpec, ResourceSpec
from reberth.services.controller.resources.restart_policy import back_off, rung


def ladder(op, count=6, ha="restart", **policy):
    spec = ResourceSpec(ha=ha, ops={op: OpSpec(**policy)})
    return [rung(spec, op, number).action for number in range(1, count + 1)]


def test_it_ignores_then_restarts_then_escalates():
    climbed = ladder("monitor", max_fail_ignore=2, max_fail_restart=2, fail_escalation="standby")
    assert climbed == ["ignore", "ignore", "restart", "restart", "standby", "standby"]


@pytest.mark.parametrize(
    ("op", "first"), [("start", "ban"), ("stop", "fence"), ("monitor", "restart")]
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
    assert rung(spec, "stop", 1, severity).action == "fence"


def test_back_off_doubles_up_to_a_minute():
    assert [back_off(streak) for streak in (1, 2, 3, 4, 8, 9999)] == [0, 1, 2, 4, 60, 60]
