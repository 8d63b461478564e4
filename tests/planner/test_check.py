from itertools import combinations

import msgspec
import pytest

from reberth.events.spec import LeaseSpec
from reberth.services.planner import conflicts
from reberth.services.planner.check import canonical, check, set_aside
from reberth.services.planner.effort import QUICK
from reberth.services.planner.model import model_of
from reberth.services.planner.rules import registry
from tests.planner.pools import pool, racks, rule, spec, vm

RING = {a: rule("apart", f"{a} {b}") for a, b in zip("abcde", "bcdea", strict=True)}


def pairwise_apart(names):
    return {f"{a}-{b}": rule("apart", f"{a} {b}") for a, b in combinations(names, 2)}


@pytest.mark.parametrize(
    ("rules", "conflict"),
    [
        (
            {
                "x": rule("apart", "a b c"),
                "y": rule("location", "a b", hosts=["h1"]),
                "z": rule("location", "c", hosts=["h2", "h3"]),
            },
            ("x", "y"),
        ),
        (pairwise_apart("abcd"), tuple(pairwise_apart("abcd"))),
        (
            {
                "w": rule("together", "a d"),
                "x": rule("together", "b e"),
                "y": rule("together", "d e"),
                "z": rule("apart", "a b"),
            },
            ("w", "x", "y", "z"),
        ),
    ],
)
def test_conflicts_that_no_list_of_patterns_finds(rules, conflict):
    verdict = check(spec(3, "a b c d e", rules), {})
    assert [each.rules for each in verdict.conflicts] == [conflict]


@pytest.mark.parametrize(
    ("rules", "homes"),
    [
        (
            {
                "x": rule("together", "a b"),
                "y": rule("location", "a", hosts=["h1", "h2"]),
                "z": rule("location", "b", hosts=["h2", "h3"]),
            },
            ["h2", "h2"],
        ),
        (
            {"x": rule("apart", "a b"), "y": rule("location", "a b", False, hosts=["h1"])},
            ["h1", "h2"],
        ),
        (
            {
                "x": rule("location", "a", hosts={"h1": 3, "h2": 0, "h3": 2}),
                "y": rule("location", "a", hosts={"h1": 0, "h2": 3, "h3": 2}),
                "z": rule("together", "a b"),
            },
            ["h3", "h3"],
        ),
    ],
)
def test_rules_that_only_look_contradictory_are_kept(rules, homes):
    assert set(check(spec(3, "a b", rules), {}).rules.values()) == {"enabled"}
    assert sorted(pool(3, "a b", rules).homes.values()) == homes


def test_the_verdict_has_its_published_shape_and_names_rules_resources_and_hosts():
    rules = {
        "split": rule("apart", "a b"),
        "pin": rule("location", "a b", hosts=["h1"]),
        "off": rule("together", "a b", enabled=False),
        "lonely": rule("apart", "a"),
        "wish": rule("together", "a b", strict=False),
    }
    assert msgspec.json.decode(msgspec.json.encode(check(spec(2, "a b", rules), {}))) == {
        "conflicts": [
            {
                "rules": ["pin", "split"],
                "reason": "a and b need 2 hosts, but have only h1: "
                "pin allows a and b only on h1; split keeps a and b apart",
            }
        ],
        "rules": {
            "split": "contradictory",
            "pin": "contradictory",
            "off": "disabled",
            "lonely": "ineffective",
            "wish": "enabled",
        },
        "warnings": ["rule lonely has too few resources to have any effect"],
        "proven": True,
    }


def test_one_more_resource_than_hosts_pairwise_apart_is_proven_among_other_rules():
    names = [f"vm{number}" for number in range(30)]
    clique = pairwise_apart(names[:13])
    others = {f"x{n}": rule("apart", f"{names[n]} {names[n + 13]}") for n in range(17)}
    verdict = check(spec(12, " ".join(names), clique | others), {})
    assert verdict.proven
    assert [set(each.rules) for each in verdict.conflicts] == [set(clique)]


def test_a_spent_budget_is_not_a_conflict(monkeypatch):
    monkeypatch.setattr(conflicts, "EFFORT", QUICK)
    verdict = check(spec(2, "a b c d e", RING), {})
    assert (verdict.conflicts, verdict.proven) == ((), False)


def test_a_conflict_needs_no_set_of_resources_that_are_all_apart():
    verdict = check(spec(2, "a b c d e", RING), {})
    assert ([each.rules for each in verdict.conflicts], verdict.proven) == ([tuple(RING)], True)


def test_apart_by_a_label_counts_its_values_and_warns_of_hosts_without_it():
    rules = {"x": rule("apart", "a b c", by="rack")}
    (conflict,) = check(spec(racks("aab"), "a b c", rules), {}).conflicts
    assert "need 3 values of rack, but h1, h2 and h3 have only 2" in conflict.reason
    verdict = check(spec(3, "a b c", rules), {})
    assert not verdict.conflicts
    assert "no such label on h1, h2 and h3" in verdict.warnings[0]


def test_a_lease_takes_part_in_a_conflict_only_while_it_is_in_force():
    rules = {"pin": rule("location", "a", hosts=["h1"])}
    leased = spec(2, "a", rules, {"gold": LeaseSpec(("acme",), ("h1",))})
    assert "lease gold leaves a only h2" in set_aside(leased, {"gold": ("h1",)})["pin"]
    assert set_aside(leased, {}) == {}


def test_a_rule_is_set_aside_while_its_last_host_is_gone():
    pin = registry.without_host(rule("location", "a", hosts={"h2": 1, "h3": 2}), "h2")
    assert pin.options == {"hosts": {"h3": 2}}
    rules = {"pin": registry.without_host(pin, "h3")}
    assert list(set_aside(spec(2, "a", rules), {})) == ["pin"]
    assert pool(2, "a", rules).homes == {"a": "h1"}
    assert pool(3, "a", rules).homes == {"a": "h3"}


def test_removing_a_resource_can_leave_its_rule_ineffective():
    rules = {"x": registry.without_resource(rule("apart", "a b"), "b")}
    assert check(spec(2, "a", rules), {}).rules == {"x": "ineffective"}


def test_canonical_form_merges_only_strict_groups_and_inherits_rules():
    rules = {
        "ab": rule("together", "a b"),
        "bc": rule("together", "b c"),
        "cd": rule("together", "c d", strict=False),
        "pin": rule("location", "c", hosts={"h1": 1, "h2": 2}),
        "split": rule("apart", "a e"),
    }
    assert canonical(spec(3, "a b c d e", rules), {}) == [
        "[a, b, c]: together (ab, bc)",
        "[a, b, c]: only on h1 and h2 (pin)",
        "[a, b, c]: prefers h2 (pin)",
        "[a, b, c] and d: together if possible (cd)",
        "[a, b, c] and e: apart (split)",
    ]


@pytest.mark.parametrize(
    ("given", "key", "message"),
    [
        (rule("location", "a"), "", "needs the key hosts"),
        (rule("location", "a", hosts=[]), "hosts", "name at least one host"),
        (rule("location", "a", hosts=["h11"]), "hosts", "there is no host h11; did you mean h1?"),
        (rule("location", "a", hosts="h1"), "hosts", "expected table or list, got str"),
        (rule("location", "a", hosts={"h1": "x"}), "hosts", "expected int, got str"),
        (rule("apart", "a", bye=1), "bye", "a rule of type apart has no key bye; did you mean by?"),
        (
            rule("appart", "a"),
            "type",
            "no plugin for the rule type appart is installed; did you mean apart?",
        ),
    ],
)
def test_a_bad_option_is_named(given, key, message):
    (problem,) = registry.problems(given, spec(1, "a"))
    assert (problem.key, problem.message) == (key, message)


def test_a_spec_is_compiled_once_for_each_set_of_leases():
    one = spec(2, {"a": vm()}, leases={"gold": LeaseSpec(("acme",), count=1)})
    assert model_of(one, {"gold": ("h1",)}) is model_of(one, {"gold": ("h1",)})
    assert model_of(one, {"gold": ("h2",)}).traits["a"].allowed == 0b01
