import json
from typing import NamedTuple

import pytest

from reberth.services.cli.main import run


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd, monkeypatch):
    """Run the command line in this process."""
    monkeypatch.delenv("COLUMNS", raising=False)

    def invoke(*arguments):
        capfd.readouterr()
        code = run([str(argument) for argument in arguments])
        return Ran(code, *capfd.readouterr())

    return invoke


@pytest.fixture
def named(server, monkeypatch):
    """The test's Redis is the one that commands use."""
    monkeypatch.setenv("REBERTH_REDIS", server.url)
    return server
