"""What the log tells of renames, edits and outages that no controller saw."""

from pathlib import Path

import pytest

from reberth.events import chain, facts
from reberth.events.sentences import sentence
from reberth.services.projector import snapshot
from reberth.services.projector.fold import replay
from tests.audit.stories import played, saved

SCENARIOS = Path(__file__).parents[1] / "scenarios"
POOL = """
[hosts]
h1 = { fence = [{ agent = "fence_ipmilan" }] }
h2 = { fence = [{ agent = "fence_ipmilan" }] }
[resources]
db = { host = "h1" }
"""


@pytest.fixture
def story(tmp_path):
    def play(*steps, more=""):
        (tmp_path / "story.toml").write_text(f"steps = {list(steps)}{POOL}{more}")
        entries, statuses = played(tmp_path / "story.toml")
        return saved(tmp_path / "log", entries), chain.decode_all(entries), statuses

    return play


@pytest.mark.parametrize(
    "fault",
    [
        ["power-off h1 &", "wait 20s &"],
        ["power-off h1 &", "power-on h1 &", "wait 20s &"],
        ["crash db &", "wait 20s &"],
        [
            "power-off h1 &",
            "wait 10s &",
            "start-controller &",
            "wait 1s &",
            "kill-controller &",
            "wait 9s &",
        ],
    ],
)
def test_downtime_includes_the_time_in_which_nobody_led(cli, story, fault):
    export, _, _ = story("wait 10min", "kill-controller &", *fault, "start-controller", "wait 1min")
    [incident] = cli("log", "--file", export, "--incident", "--json").json["incidents"]
    [outage] = incident["resources"]
    assert (outage["outcome"], outage["bound"]) == ("recovered", "at-most")
    assert 20 < outage["downtime"] < 35
    assert "at most" in cli("log", "--file", export, "--incident").out


def test_a_reboot_counts_from_the_silence_before_it(cli, story):
    export, _, _ = story(
        "wait 1min", "isolate h1 &", "wait 20s &", "power-off h1 &", "power-on h1 &", "rejoin h1"
    )
    [incident] = cli("log", "--file", export, "--incident", "--json").json["incidents"]
    assert incident["resources"][0]["downtime"] > 20


def test_history_follows_a_resource_through_its_names(cli, story):
    steps = "crash db", "rename db old", "rename other db", "crash db", "rename old older"
    export, _, _ = story(*steps, more='other = { host = "h2" }')
    failures = cli("log", "--file", export, "--resource", "older", "--type", "op.failed", "--json")
    assert [event["host"] for event in failures.json["events"]] == ["h1"]
    incidents = cli("log", "--file", export, "--resource", "older", "--incident", "--json")
    assert [each["host"] for each in incidents.json["incidents"]] == ["h1"]
    assert cli("verify", export).code == 0


def test_after_a_rename_only_history_has_the_old_name(story):
    more = """web = { host = "h2", after = ["db"] }
    [rules]
    apart = { type = "apart", resources = ["db", "web"], strict = false }"""
    _, events, _ = story("crash db", "drain h1", "rename db new", more=more)
    state = replay(events)
    assert state.resources["new"].former_names.pop("db")
    state.ended_plans.clear()
    assert snapshot.encode(state).count(b'"db"') == 1 and state.spec.resources["new"].domain == "db"


def test_the_log_says_what_apply_changed_in_a_definition():
    events = chain.decode_all(played(SCENARIOS / "definitions/changed-file.toml")[0])
    changed = [sentence(each) for each in events if isinstance(each, facts.PoolChanged)]
    assert "192 MiB -> 256 MiB" in changed[1]


def test_the_log_says_what_was_edited_on_a_host(story):
    _, events, _ = story("virt-install app on h1", "protect app", "snapshot app")
    [edit] = [each for each in events if isinstance(each, facts.DefinitionLearned) and each.edited]
    assert "/shared/app.img -> /shared/app.s1" in sentence(edit)


def test_a_duplicate_is_not_shown_as_a_move():
    view = played(SCENARIOS / "definitions/duplicate.toml")[1][2].resources["app"]
    assert (view.host, view.to, view.also_on) == ("h1", None, ("h2",))
