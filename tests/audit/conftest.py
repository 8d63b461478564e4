from pathlib import Path

import pytest

from reberth.events.redis.log import Log
from tests.audit import stories
from tests.cli.conftest import cli, named

__all__ = ["cli", "named"]


@pytest.fixture(scope="session")
def outage():
    return stories.played(Path(__file__).with_name("outage.toml"))


@pytest.fixture
def entries(outage):
    return list(outage[0])


@pytest.fixture
def export(entries, tmp_path):
    return stories.saved(tmp_path / "export.jsonl", entries)


@pytest.fixture
def log(named, link, entries):
    """A real server that holds the outage's log, and that commands will use."""
    stored = Log(link)
    stored.restore([entries])
    return stored
