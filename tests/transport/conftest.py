import pytest

from reberth.events.client import Client


@pytest.fixture
def client(server):
    with Client(f"{server.url}?socket_timeout=30") as opened:
        yield opened
