import pytest
from msgspec.structs import replace

from reberth.events.spec import LeaseSpec
from reberth.events.steps import Proposal, Step
from reberth.services.planner.effort import FULL, QUICK
from reberth.services.planner.moves import drain, go_home, migrate, repair
from reberth.services.planner.situation import HostCondition
from reberth.services.planner.verify import recheck, verify
from tests.planner.pools import codes, ends, pool, racks, rule, vm


def test_a_drain_moves_every_tier_at_once():
    resources = {tier: vm(4, "h1", ha=tier) for tier in ("restart", "best-effort", "none")}
    steps = drain(pool(2, resources), ["h1"], QUICK).steps
    assert steps == tuple(Step("migrate", name, "h1", "h2") for name in resources)


def test_a_restart_moves_only_what_declares_it_or_is_allowed_to():
    resources = {
        "a": vm(1, "h1", driver="ocf"),
        "b": vm(1, "h1", driver="ocf", migrate="restart"),
        "c": vm(1, "h1", state="ignored"),
    }
    proposal = drain(pool(2, resources), ["h1"], FULL)
    assert proposal.steps == (Step("stop", "b", "h1"), Step("start", "b", None, "h2", (0,)))
    assert codes(proposal) == {"a": "not-migratable", "c": "not-migratable"}
    assert list(codes(drain(pool(2, resources), ["h1"], FULL, allow_restart=True))) == ["c"]


def test_resources_moved_by_restart_start_in_the_order_of_after():
    resources = {"a": vm(9, "h1", after=("z",)), "z": vm(1, "h1")}
    restarting = {name: replace(each, migrate="restart") for name, each in resources.items()}
    steps = drain(pool(2, restarting), ["h1"], FULL).steps
    starts = {step.resource: number for number, step in enumerate(steps) if step.op == "start"}
    assert starts["z"] in steps[starts["a"]].after


def test_a_chain_of_migrations_is_ordered_so_that_each_fits():
    resources = {
        "big": vm(20, "h1"),
        "middle": vm(12, "h2"),
        "small": vm(6, "h3"),
        **{f"fixed{n}": vm(m, f"h{n}", migrate="never") for n, m in ((2, 12), (3, 20), (4, 26))},
    }
    assert drain(pool(4, resources), ["h1"], FULL) == Proposal(
        (
            Step("migrate", "small", "h3", "h4"),
            Step("migrate", "middle", "h2", "h3", (0,)),
            Step("migrate", "big", "h1", "h2", (1,)),
        )
    )


def test_migrate_takes_the_group_along():
    situation = pool(3, dict.fromkeys("ab", vm(1, "h1")), {"x": rule("together", "a b")})
    assert ends(migrate(situation, "b", "h3", QUICK)) == {"a": "h3", "b": "h3"}
    assert ends(migrate(situation, "b", None, QUICK)) == {"a": "h2", "b": "h2"}
    assert migrate(situation, "b", "h1", QUICK) == Proposal()


@pytest.mark.parametrize(
    ("resource", "to", "code", "message"),
    [
        ("a", "h2", "rule", "a cannot move to h2: h2 holds b, which rule x keeps apart from it"),
        ("b", "h3", "no-capacity", "h3 has 2 MiB of memory free of the 4 MiB needed"),
        ("a", "h4", "host-unavailable", "h4 is cordoned"),
        ("c", "h1", "not-migratable", "c cannot live-migrate"),
        ("d", "h1", "rule", "rule y keeps it with c, which cannot live-migrate"),
        ("e", "h2", "failback", "failback would bring it back to h1"),
        ("e", None, "failback", "failback would bring it back to h1"),
        ("off", "h1", "not-running", "off is not running"),
    ],
)
def test_a_refused_migration_names_what_is_in_the_way(resource, to, code, message):
    resources = {
        "a": vm(1, "h1"),
        "b": vm(4, "h2"),
        "c": vm(29, "h3", migrate="never"),
        "d": vm(1, "h3"),
        "e": vm(1, "h1", failback=True),
        "off": vm(state="stopped"),
    }
    rules = {
        "x": rule("apart", "a b"),
        "y": rule("together", "c d"),
        "z": rule("location", "e", strict=False, hosts=["h1"]),
    }
    situation = pool(4, resources, rules)
    situation.hosts["h4"] = HostCondition(closed="is cordoned")
    proposal = migrate(situation, resource, to, FULL)
    assert (proposal.steps, proposal.refused.code) == ((), code)
    assert message in proposal.refused.message


def test_repair_moves_the_one_that_settles_every_clash():
    rules = {name: rule("apart", f"hub {name}") for name in "abc"}
    situation = pool(2, dict.fromkeys(["a", "b", "c", "hub"], vm(1, "h1")), rules)
    assert ends(repair(situation, QUICK)) == {"hub": "h2"}
    assert repair(replace(situation, arrivals={"hub": "h2"}), QUICK) == Proposal()


def test_what_cannot_be_repaired_stays_and_says_why():
    rules = {"pin": rule("location", "a", hosts=["h2"])}
    (left,) = repair(pool(2, {"a": vm(8, "h1"), "b": vm(30, "h2")}, rules), FULL).unplaced
    assert left.reason == (
        "h1 is not allowed by rule pin, but it has to stay: "
        "h2 has 2 MiB of memory free of the 8 MiB needed"
    )


def test_failback_goes_to_the_most_preferred_host_that_can_take_it():
    resources = {"a": vm(8, "h3", failback=True), "b": vm(1, "h3"), "full": vm(30, "h1")}
    rules = {"x": rule("location", "a b", hosts={"h1": 2, "h2": 1, "h3": 0})}
    situation = pool(3, resources, rules)
    assert ends(repair(situation, FULL)) == {"a": "h2"}
    situation.homes["a"] = "h2"
    assert repair(situation, FULL) == Proposal()


def test_the_way_home_is_in_an_order_that_fits():
    situation = pool(3, {"a": vm(30, "h2"), "b": vm(20, "h1"), "off": vm(state="stopped")})
    assert go_home(situation, {"a": "h1", "b": "h3", "off": "h1"}, QUICK).steps == (
        Step("migrate", "b", "h1", "h3"),
        Step("migrate", "a", "h2", "h1", (0,)),
    )


def guarded():
    resources = {
        "a": vm(8, "h1"),
        "rival": vm(1, "h2"),
        "big": vm(30, "h4"),
        "x": vm(1, "h1"),
        "y": vm(1, "h1"),
    }
    rules = {
        "split": rule("apart", "a rival", by="rack"),
        "pair": rule("together", "x y"),
        "pin": rule("location", "a", hosts=[f"h{n}" for n in range(1, 10)]),
    }
    hosts = racks("abbcdefghi")
    situation = pool(hosts, resources, rules, {"gold": LeaseSpec(("acme",), ("h5",))})
    situation.hosts.update(h6=HostCondition(up=False), h7=HostCondition(drivers=frozenset()))
    return replace(situation, barred={"a": {"h8": "banned"}})


@pytest.mark.parametrize(
    ("to", "code"),
    [
        ("h2", "rule"),
        ("h3", "rule"),
        ("h4", "no-capacity"),
        ("h5", "lease"),
        ("h6", "host-unavailable"),
        ("h7", "no-driver"),
        ("h8", "banned"),
        ("h9", None),
        ("h10", "rule"),
        ("gone", "stale-plan"),
    ],
)
def test_the_verifier_judges_a_step_alike_before_it_is_logged_and_before_it_is_taken(to, code):
    steps = [Step("migrate", "a", "h1", to)]
    refusal = verify(guarded(), steps)
    assert (refusal and refusal.code) == code
    assert recheck(replace(guarded(), arrivals={"a": to}), steps).get(0) == refusal


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (Step("migrate", "x", "h1", "h9"), "rule"),
        (Step("start", "a", None, "h9"), "stale-plan"),
        (Step("migrate", "a", "h2", "h9"), "stale-plan"),
        (Step("stop", "nobody", "h1"), "stale-plan"),
        (Step("migrate", "a", "h1", "h9", after=(0,)), "bad-plan"),
    ],
)
def test_the_verifier_refuses_a_plan_that_does_not_match_the_pool(step, code):
    assert verify(guarded(), [step]).code == code


def test_a_ready_step_is_not_blamed_for_a_later_one_that_waits_for_room():
    resources = {"now": vm(8, "h1"), "leaves": vm(20, "h2"), "later": vm(20, "h1")}
    situation = replace(pool(3, resources), arrivals={"now": "h2", "leaves": "h3", "later": "h2"})
    assert recheck(situation, [Step("migrate", "now", "h1", "h2")]) == {}
    assert recheck(situation, [Step("migrate", "later", "h1", "h2")])[0].code == "no-capacity"
