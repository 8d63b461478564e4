"""Real logs, from the production engine on virtual time."""

from unittest.mock import patch

from reberth.events import chain
from reberth.events.chain import GENESIS
from reberth.services.cli import parsing
from reberth.services.simulator.scenarios import play, script
from reberth.services.simulator.world.simulation import World

COMMANDS = script.Commands(parsing.commands_of, parsing.COMMAND_NAMES)


def played(path):
    """The entries that a scenario file leaves, and the status after each of its steps."""
    world = World()
    with patch.object(play, "World", lambda: world):
        statuses = [step.status for step in play.play(script.load(path, COMMANDS))]
    return world.server.data.log, statuses


def sealed(events):
    """A chain that is sound as a chain, whatever its events say."""
    for position, event in enumerate(events, 1):
        event.v, event.position = 1, position
    return chain.seal_all(GENESIS, events)[0]


def saved(path, entries):
    path.write_bytes(b"".join(entry + b"\n" for entry in entries))
    return path
