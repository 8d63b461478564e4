"""`reberth simulate FILE` as a user meets it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from reberth.services.cli.main import run
from reberth.services.simulator.scenarios.expectations import EXPECTATIONS
from reberth.services.simulator.scenarios.fault_steps import FAULT_STEPS
from reberth.services.simulator.world.clock import EPOCH

POOL = """
[hosts]
h1 = { memory = "32G", fence = [{ agent = "fence_ipmilan" }] }
h2 = { memory = "16G", fence = [{ agent = "fence_ipmilan" }] }

[resources]
db = { memory = "8G", host = "h2" }
web = { memory = "1G", host = "h1", driver = "process", command = ["serve"] }
"""


@pytest.fixture
def simulate(tmp_path, capsys):
    def play(*steps, pool=POOL, flags=("--json",), head=None):
        path = tmp_path / "scenario.toml"
        path.write_text((head or f"steps = {json.dumps(steps)}") + pool)
        code = run(["simulate", str(path), *flags])
        out = capsys.readouterr().out
        return code, json.loads(out) if "--json" in flags else out

    return play


def test_the_document_has_each_steps_actions_status_and_refusal(simulate, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)  # No outside program is ever run.
    code, story = simulate("power-off h2", "migrate db h2", "power-on h2", "migrate db h2")
    boot, cut, refused, _, moved = story["steps"]
    assert code == 0
    assert (boot["step"], boot["actions"], boot["refused"]) == ("boot", [], None)
    assert 0 < boot["status"]["at"] - EPOCH < 1
    times = [action.pop("at") for action in (*cut["actions"], *moved["actions"])]
    assert 2 < times[0] < times[1] < cut["status"]["at"] - EPOCH < times[2]
    assert cut["actions"] == [
        {"op": "fence", "host": "h2", "ok": True},
        {"op": "start", "resource": "db", "host": "h1", "ok": True},
    ]
    assert cut["status"]["hosts"]["h2"]["state"] == "fenced"
    assert refused["refused"]
    assert moved["actions"] == [
        {"op": "migrate", "resource": "db", "host": "h1", "to": "h2", "ok": True}
    ]


def test_a_step_that_does_not_wait_leaves_its_consequences_to_the_next(simulate):
    _, story = simulate("power-off h2 &", "wait 1m")
    assert [len(step["actions"]) for step in story["steps"]] == [0, 0, 2]


def test_time_runs_until_slow_monitors_have_failed(simulate):
    ops = 'ops.monitor = { interval = "15m", max-fail-ignore = 5 }, host = "h2"'
    pool = POOL.replace('host = "h2"', ops)
    assert simulate("fail db monitor 2", "expect 2 failures of db", pool=pool)[0] == 0


def test_a_wait_of_months_keeps_its_appointments(simulate):
    lease = '[leases.a]\ntenants = ["a"]\nhosts = ["h2"]\nstart = 2030-03-01T00:00:00Z\n'
    code, story = simulate("wait 90d", "expect db running on h1", pool=POOL + lease)
    assert code == 0
    assert 0 < story["steps"][1]["status"]["at"] - (EPOCH + 59 * 86400) < 30


@pytest.mark.parametrize(
    ("step", "found"),
    [
        ("expect db running on h1", "it runs on h2, and status says running on h2"),
        ("expect db running elsewhere than h2", "it runs on h2"),
        ("expect db stopped", "it runs on h2"),
        ("expect db pending", "status says running"),
        ("expect db is running on h1", "running on h2"),
        ("expect db says anything", "its reason is: none"),
        ("expect db names h2", "none"),
        ("expect db withheld", "no action"),
        ("expect db pending for rule", "running"),
        ("expect db stopped unasked", "h2"),
        ("expect db unplaced for rule", "nothing"),
        ("expect 0 changes", "change"),
        ("expect warning names db", "accepted"),
        ("expect monitor failure 1 of db on h2 led to restart", "no such failure"),
        ("expect h1 fenced", "it is up"),
        ("expect h1 in maintenance", "it is open"),
        ("expect refused rule", "the command was accepted"),
        ("expect answer says anything", "the command was accepted"),
        ("expect alert mass-failure", "there is no alert"),
        ("expect 1 start of db in all", "the count is 0 starts"),
        ("expect 1 monitor failure of db", "it has no such failure"),
        ("expect 1 host.lost event", "the log has 0"),
        ("expect tolerance 0", "the tolerance is 1"),
        ("expect lease a active", "there is no lease a"),
    ],
)
def test_an_unmet_expectation_says_what_is_so_instead(simulate, step, found):
    code, story = simulate(step)
    assert (code, story["error"]["code"]) == (3, "unmet-expectation")
    assert story["error"]["message"].startswith(f"step 1 ({step}): ")
    assert found in story["error"]["message"]


@pytest.mark.parametrize(
    ("causes", "met", "unmet"),
    [
        (
            ["migrate db far-off"],
            "answer names far-off",
            ["answer names far", "answer names far-off x"],
        ),
        (["guest-shutdown db"], "db stopped unasked", ["web stopped unasked"]),
        (["stop db"], "db stopped", ["db stopped unasked"]),
        (
            ["crash db"],
            "monitor failure 1 of db on h2 led to restart",
            [
                "monitor failure 2 of db on h2 led to restart",
                "monitor failure 1 of db on h2 led to ban",
            ],
        ),
        (["fail db start always", "crash db"], "db pending for banned", ["db pending for rule"]),
        (
            ["break-fence h2", "power-off h2"],
            "alert fence-failed about h2 names confirm-off",
            ["alert fence-failed about h1", "alert fence-failed names confirm"],
        ),
    ],
)
def test_codes_and_names_must_match_exactly(simulate, causes, met, unmet):
    assert simulate(*causes, f"expect {met}")[0] == 0
    for step in unmet:
        assert simulate(*causes, f"expect {step}")[1]["error"]["code"] == "unmet-expectation"


def test_a_false_confirm_off_ends_the_scenario_with_the_double_run(simulate):
    code, story = simulate("break-fence h2", "isolate h2", "confirm-off h2", "wait 1s")
    assert code == 3
    assert story["error"] == {
        "code": "double-run",
        "message": "step 3 (confirm-off h2): db runs on both h2 and h1",
    }
    assert len(story["steps"]) == 4


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        ("poweroff h1", "did you mean `power-off HOST...`?"),
        ("drian h1", "did you mean `drain`?"),
        ("power-off", "did you mean `power-off HOST...`?"),
        ("power-off h12", "there is no host h12; did you mean h"),
        ("crash dbb", "did you mean db?"),
        ("fail db boot", "`fail RESOURCE OP [TIMES] [on HOST]`"),
        ("expect db runing on h1", "`expect RESOURCE running on HOST`"),
        ("expect h1 fencd", "`expect HOST fenced`"),
        ("wait soon", "soon"),
        ("wait 99999d", ""),
        ("drain h1 --nonsense", "--nonsense"),
        ("stop 'db", "no closing quotation"),
        ("demo", "cannot be simulated"),
        (" &", "it is empty"),
        (7, "a step is a string"),
    ],
)
def test_a_bad_step_is_named_by_number_before_anything_is_played(simulate, step, advice):
    code, story = simulate("crash db", step)
    assert (code, list(story)) == (2, ["error"])
    assert story["error"]["message"].startswith("step 2 (")
    assert advice in story["error"]["message"]


def test_steps_that_slipped_into_a_table_are_pointed_out(simulate):
    code, story = simulate(head="\n", pool=POOL + 'steps = ["crash db"]')
    assert code == 2
    assert "at the top" in story["error"]["message"]


def test_an_empty_file_is_no_scenario(simulate):
    assert simulate(head="\n", pool="")[0] == 2


def test_steps_are_read_as_people_type_them(simulate):
    steps = (" Power-Off\th2& ", "wait 1 min", "reberth stop db", "EXPECT db Stopped", "status")
    assert simulate(*steps)[0] == 0


def test_the_timeline_tells_the_story(simulate):
    code, out = simulate("power-off h2", "expect db running on h1", flags=())
    assert code == 0
    assert re.search(r"> power-off h2\n  00:00:\d\d\.\d  h2 is lost", out)
    assert out.endswith("> expect db running on h1: yes\n")


def test_the_manual_has_every_step():
    manual = (Path(__file__).parents[2] / "docs/simulator.md").read_text()
    usages = [form.usage for form in (*FAULT_STEPS, *EXPECTATIONS)]
    plural = [re.sub(r" (failure(?= of)|event|change)\b", r" \1s", usage) for usage in usages]
    assert [usage for usage in plural if f"`{usage}`" not in manual] == []


def test_a_pool_that_apply_would_refuse_is_not_played(simulate):
    rules = """
    [rules]
    near = { type = "together", resources = ["db", "web"] }
    far = { type = "apart", resources = ["db", "web"] }
    """
    code, story = simulate("crash db", pool=POOL + rules)
    assert (code, story["error"]["code"]) == (3, "rule")
    assert [step["step"] for step in story["steps"]] == ["boot"]
