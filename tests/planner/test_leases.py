import pytest
from msgspec.structs import replace

from reberth.events.spec import HostSpec, LeaseSpec
from reberth.services.planner.effort import FULL
from reberth.services.planner.leases import choose_hosts, covers, overlap
from reberth.services.planner.moves import repair
from reberth.services.planner.offline import leases_at, situation_of
from reberth.services.planner.place import plan_failure
from reberth.services.planner.situation import HostCondition
from tests.planner.pools import codes, ends, pool, racks, rule, spec, vm


def lease(*hosts, **more):
    return LeaseSpec(("acme",), hosts, **more)


TWO = {"own": vm(1, "h1", tenant="acme/prod"), "other": vm(1, "h2", tenant="acme2")}


def test_an_outsider_stays_down_rather_than_intrude():
    proposal = plan_failure(pool(2, TWO, leases={"gold": lease("h1")}), ["h2"], FULL)
    assert codes(proposal) == {"other": "lease"}
    assert proposal.unplaced[0].reason == "h1 is kept for acme by lease gold"


def test_a_tenant_spills_over_only_without_confine():
    confined = plan_failure(pool(2, TWO, leases={"gold": lease("h1")}), ["h1"], FULL)
    assert codes(confined) == {"own": "lease"}
    free = pool(3, TWO, leases={"gold": lease("h1", "h3", confine=False)})
    assert ends(plan_failure(free, ["h1", "h3"], FULL)) == {"own": "h2"}
    free.homes["other"] = "h1"
    assert ends(plan_failure(free, ["h1"], FULL)) == {"own": "h3", "other": "h2"}


def test_a_reservation_is_one_host_of_a_lease():
    resources = {"a": vm(tenant="acme", reservation="gold/2")}
    assert pool(3, resources, leases={"gold": lease("h1", "h3")}).homes == {"a": "h3"}


def test_a_lease_holds_from_its_start_until_its_end():
    resources = {"own": vm(1, "h2", tenant="acme"), "other": vm(1, "h1")}
    timed = spec(2, resources, leases={"gold": lease("h1", start=10, end=20)})
    assert [bool(leases_at(timed, at)) for at in (9, 10, 19, 20)] == [False, True, True, False]
    assert ends(repair(situation_of(timed, 10), FULL)) == {"own": "h1", "other": "h2"}


def test_hosts_are_chosen_at_the_least_cost_in_migrations():
    resources = {
        "a": vm(1, "h1"),
        "stuck": vm(1, "h2", migrate="never"),
        "own1": vm(1, "h3", tenant="acme"),
        "own2": vm(1, "h3", tenant="acme"),
        "b": vm(1, "h3"),
    }
    situation = pool(racks("aaabc"), resources)
    assert choose_hosts(situation, "gold", lease(count=1)) == ("h3",)
    assert choose_hosts(situation, "gold", lease(count=2, match={"rack": "a"})) == ("h1", "h3")


def test_a_cheap_host_is_passed_over_when_the_lease_could_not_be_honoured_there():
    hosts = {"h1": HostSpec(4), "h2": HostSpec(32), "h3": HostSpec(32), "h4": HostSpec(32)}
    resources = {
        "own": vm(8, "h4", tenant="acme"),
        "pinned": vm(1, "h2"),
        "free": vm(1, "h3"),
        **dict.fromkeys("xyz", vm(1, "h4")),
    }
    situation = pool(hosts, resources, {"pin": rule("location", "pinned", hosts=["h2"])})
    assert choose_hosts(situation, "gold", lease(count=1)) == ("h3",)


def test_a_failed_host_is_replaced_in_its_own_reservation():
    situation = pool(4, {"a": vm(1, "h1")}, leases={"gold": lease(count=2)})
    situation.hosts["h2"] = HostCondition(up=False)
    assert choose_hosts(situation, "gold", lease(count=2), keep=(None, "h3")) == ("h4", "h3")


def test_a_host_is_in_one_lease_at_a_time():
    situation = pool(2, "a", leases={"later": lease("h2", start=10, end=20)})
    assert choose_hosts(situation, "new", lease("h2", end=10)) == ("h2",)
    assert "lease later" in choose_hosts(situation, "new", lease("h2", end=11)).message
    assert choose_hosts(situation, "new", lease(count=2)).message == (
        "lease new needs 2 matching hosts and can have 1: h2 belongs to lease later"
    )


@pytest.mark.parametrize(
    ("tenant", "covered"), [("acme", True), ("acme/a/b", True), ("acme2", False), (None, False)]
)
def test_a_tenant_is_a_path(tenant, covered):
    assert covers(["other", "acme"], tenant) == covered


def test_open_ends_overlap_everything_on_their_side():
    assert overlap(lease(), lease(start=5, end=6))
    assert not overlap(lease(end=5), replace(lease(), start=5))
