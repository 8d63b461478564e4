import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from reberth.services.planner.check import check, set_aside
from reberth.services.planner.effort import FULL
from reberth.services.planner.place import plan_failure
from reberth.services.planner.rules import Apart, Problem, RuleType, builtin, registry
from reberth.services.poolfile import validate
from tests.planner.pools import codes, ends, pool, rule, spec, vm

ROOT = Path(__file__).parents[2]

USE = """
import json
from reberth.services.planner.rules import registry
from tests.planner.pools import pool, racks, rule, spec

good, bad = (rule("labelled", "a", labels=labels) for labels in ({"rack": "b"}, {"row": "1"}))
problems = [each.message for each in registry.problems(bad, spec(racks("ab"), "a"))]
print(json.dumps([registry.types(), pool(racks("ab"), "a", {"x": good}).homes, problems]))
"""


def test_the_example_plugin_installs_and_places(tmp_path):
    source = shutil.copytree(ROOT / "examples/rule-plugin", tmp_path / "source")
    install = ["install", "-q", "--no-deps", "--no-index", "--no-build-isolation", "--target"]
    subprocess.run([sys.executable, "-m", "pip", *install, tmp_path / "site", source], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", USE], cwd=ROOT, env=environment)
    assert json.loads(output) == [
        ["apart", "labelled", "location", "together"],
        {"a": "h2"},
        ["no host has the label row"],
    ]


def test_no_plugin_can_replace_a_built_in_type(monkeypatch):
    usurper = EntryPoint("apart", f"{__name__}:raises", "reberth.rules")
    monkeypatch.setattr(registry, "_entry_points", lambda: {"apart": usurper})
    registry._load.cache_clear()
    assert registry.find("apart") is builtin.apart


@pytest.mark.parametrize(
    ("faulty", "key", "code"),
    [
        (rule("absent", "a"), "type", "unknown-rule-type"),
        (rule("apart", "a b", bye="rack"), "bye", "unknown-key"),
        (rule("apart", "a b", by=1), "by", "bad-rule"),
        (rule("location", "a"), "", "bad-rule"),
        (rule("location", "a", hosts=[1]), "hosts", "bad-rule"),
        (rule("location", "a", hosts=["h9"]), "hosts", "unknown-host"),
    ],
)
def test_a_problem_names_its_key_and_its_code(faulty, key, code):
    (problem,) = registry.problems(faulty, spec(2, "a b"))
    assert (problem.key, problem.code) == (key, code)


def test_the_wording_of_a_plugin_does_not_choose_the_code(monkeypatch):
    problem = Problem("resources", "there is no host with a GPU for them")
    kind = RuleType(compile=lambda *_: [], check=lambda *_: [problem])
    monkeypatch.setattr(registry, "_load", lambda _: kind)
    found = validate.problems(spec(2, "a", {"x": rule("gpu", "a")}))
    assert [each.code for each in found if each.message == problem.message] == ["bad-rule"]


def test_without_its_plugin_a_resource_is_still_recovered_but_never_moved_for_another():
    resources = {"a": vm(8, "h1"), "b": vm(16, "h2", migrate="never"), "big": vm(28, "h3")}
    situation = pool(3, resources, {"x": rule("absent", "a")})
    assert registry.missing(situation.spec) == {"x": "absent"}
    assert check(situation.spec, {}).warnings == (
        "rule x is set aside: no plugin for the rule type absent is installed",
    )
    assert ends(plan_failure(situation, ["h1"], FULL)) == {"a": "h2"}
    assert codes(plan_failure(situation, ["h3"], FULL)) == {"big": "no-capacity"}


raises = RuleType(compile=lambda *_: 1 / 0)
invents = RuleType(compile=lambda *_: [Apart(("a", "ghost"))])
babbles = RuleType(compile=lambda *_: ["apart"])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("raises", "failed: ZeroDivisionError"),
        ("invents", "names ghost, which is no resource"),
        ("babbles", "the plugin for babbles failed"),
        ("ROOT", "is not a RuleType"),
        ("unwritten", "does not load"),
    ],
)
def test_a_faulty_plugin_costs_only_its_own_rule(monkeypatch, name, reason):
    monkeypatch.setattr(EntryPoint, "load", lambda entry: globals()[entry.name])
    monkeypatch.setattr(registry, "_entry_points", lambda: {name: EntryPoint(name, "x:y", "")})
    aside = set_aside(spec(2, "a b", {"x": rule(name, "a"), "y": rule("apart", "a b")}), {})
    assert list(aside) == ["x"]
    assert reason in aside["x"]
