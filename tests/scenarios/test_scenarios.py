"""Every scenario file here plays to its end with every expectation met."""

from pathlib import Path

import pytest

from reberth.services.cli import parsing
from reberth.services.simulator.scenarios import play, script
from reberth.services.simulator.world.simulation import World

HERE = Path(__file__).parent
COMMANDS = script.Commands(parsing.commands_of, parsing.COMMAND_NAMES)
# A name that starts with `_` is a pool file for some scenario's `apply` step.
FILES = sorted(path for path in HERE.rglob("*.toml") if not path.name.startswith("_"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(HERE))[:-5])
def test_scenario(path):
    loaded = script.load(path, COMMANDS)
    assert any(step.kind == "expectation" for step in loaded.steps), "it expects nothing"
    steps = list(play.play(loaded))
    assert steps[0].refused is None, steps[0].outcome.refused.message
    failures = [
        f"step {number} ({each.step}): {each.failure.message}"
        for number, each in enumerate(steps)
        if each.failure
    ]
    assert not failures, "\n".join([*failures, f"see: reberth simulate -v {path}"])


@pytest.mark.parametrize(
    "name",
    ["health/no-queued-writes-after-an-unseen-hand-over", "definitions/lost-move-then-unseen-end"],
)
def test_an_end_whose_cause_the_next_agent_cannot_tell(name, monkeypatch):
    """A real agent learns why a guest ended only from an event that it saw itself."""
    start_agent = World.start_agent

    def start_forgetful(world, host):
        host.ended = dict.fromkeys(host.ended, "vanished")
        start_agent(world, host)

    monkeypatch.setattr(World, "start_agent", start_forgetful)
    test_scenario(HERE / f"{name}.toml")
