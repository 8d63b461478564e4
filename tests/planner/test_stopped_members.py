"""A member of a together group that does not run keeps nothing else off a host."""

import pytest
from msgspec.structs import replace

from reberth.events.spec import LeaseSpec
from reberth.events.steps import Proposal, Step
from reberth.services.planner import moves
from reberth.services.planner.breaches import breaches
from reberth.services.planner.effort import FULL, QUICK
from reberth.services.planner.place import place, plan_failure
from reberth.services.planner.reserve.tolerance import tolerance
from reberth.services.planner.verify import recheck, verify
from tests.planner.pools import codes, ends, pool, rule, vm

PAIR = {"pair": rule("together", "app helper")}
STOPPED = vm(state="stopped")
KINDS = ["apart", "location", "lease"]


def kept_off_h2(kind, app_on="h1", hosts=2, helper=STOPPED, **settings):
    """A pool in which `app` may use h2, and `helper` may not."""
    resources, rules, leases = {"app": vm(1, app_on), "helper": helper}, dict(PAIR), {}
    if kind == "apart":
        resources["other"] = vm(1, "h2", ha="none", migrate="never")
        rules["x"] = rule("apart", "helper other")
    elif kind == "location":
        rules["x"] = rule("location", "helper", hosts=["h1", "h3"][: hosts - 1])
    else:
        resources["app"] = vm(1, app_on, tenant="acme")
        leases["gold"] = LeaseSpec(("acme",), ("h2",), confine=False)
    return pool(hosts, resources, rules, leases, **settings)


def test_a_third_resource_starts_beside_the_running_members():
    resources = {"app": vm(1, "h1"), "helper": STOPPED, "other": STOPPED, "full": vm(32, "h2")}
    situation = pool(2, resources, PAIR | {"x": rule("apart", "helper other")}, make_room=False)
    proposal = place(situation, ["other"], QUICK)
    assert ends(proposal) == {"other": "h1"}
    assert verify(situation, proposal.steps) is None


def test_a_third_resource_stays_clear_of_the_group_when_it_can():
    resources = {"app": vm(1, "h1"), "helper": STOPPED, "other": STOPPED, "busy": vm(20, "h2")}
    situation = pool(2, resources, PAIR | {"x": rule("apart", "helper other")})
    assert ends(place(situation, ["other"], QUICK)) == {"other": "h2"}


@pytest.mark.parametrize("kind", KINDS)
def test_the_rest_is_recovered_drained_and_counted_as_safe(kind):
    situation = kept_off_h2(kind)
    lost = replace(situation, homes={n: at for n, at in situation.homes.items() if at != "h1"})
    recovery, drain = plan_failure(situation, ["h1"], QUICK), moves.drain(situation, ["h1"], QUICK)
    for before, proposal in ((lost, recovery), (situation, drain)):
        assert ends(proposal) == {"app": "h2"}
        assert verify(before, proposal.steps) is None
        assert recheck(before, proposal.steps) == {}
    assert tolerance(situation).at_least == 1


def test_its_ban_is_its_own():
    situation = pool(2, {"app": vm(1, "h1"), "helper": STOPPED}, PAIR)
    situation = replace(situation, barred={"helper": {"h2": "banned"}})
    assert ends(moves.drain(situation, ["h1"], QUICK)) == {"app": "h2"}


@pytest.mark.parametrize("kind", KINDS)
def test_the_rest_is_not_misplaced(kind):
    situation = kept_off_h2(kind, app_on="h2")
    assert breaches(situation) == []
    assert moves.repair(situation, FULL) == Proposal()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ha", ["restart", "none"])
def test_a_member_that_goes_down_with_its_host_does_not_keep_the_rest_down(kind, ha):
    situation = kept_off_h2(kind, helper=vm(1, "h1", ha=ha))
    proposal = plan_failure(situation, ["h1"], FULL)
    assert ends(proposal) == {"app": "h2"}
    assert list(codes(proposal)) == (["helper"] if ha == "restart" else [])
    assert tolerance(situation).at_most == (ha == "none")


@pytest.mark.parametrize("kind", KINDS)
def test_a_running_member_still_binds_its_group(kind):
    situation = kept_off_h2(kind, helper=vm(1, "h1"))
    proposal = moves.drain(situation, ["h1"], FULL)
    assert not proposal.steps
    assert set(codes(proposal)) == {"app", "helper"}
    steps = [Step("migrate", name, "h1", "h2") for name in ("app", "helper")]
    assert verify(situation, steps).code == ("lease" if kind == "lease" else "rule")
    assert list(recheck(situation, steps)) == [0, 1]


@pytest.mark.parametrize("kind", KINDS)
def test_given_a_choice_the_rest_goes_where_it_could_follow(kind):
    situation = kept_off_h2(kind, hosts=3)
    busy = replace(situation.hosts["h3"], unmanaged_memory=20)
    situation = replace(situation, hosts=situation.hosts | {"h3": busy})
    assert ends(moves.drain(situation, ["h1"], QUICK)) == {"app": "h3"}


@pytest.mark.parametrize("kind", KINDS)
def test_starting_it_brings_the_group_to_a_host_that_it_may_use(kind):
    situation = kept_off_h2(kind, app_on="h2", make_room=True)
    assert place(situation, ["helper"], FULL).steps == (
        Step("migrate", "app", "h2", "h1"),
        Step("start", "helper", None, "h1", (0,)),
    )
    fixed = kept_off_h2(kind, app_on="h2", make_room=False)
    assert codes(place(fixed, ["helper"], FULL)) == {"helper": "rule"}


def test_starting_it_moves_the_group_in_a_pool_too_large_for_the_solver():
    resources = {f"vm{n}": vm(1, f"h{n % 198 + 3}") for n in range(1000)}
    resources |= {"app": vm(20, "h2"), "helper": STOPPED, "busy": vm(10, "h1")}
    rules = PAIR | {"x": rule("location", "helper", hosts=["h1"])}
    proposal = place(pool(200, resources, rules, make_room=True), ["helper"], FULL)
    assert ends(proposal) == {"app": "h1", "helper": "h1"}
