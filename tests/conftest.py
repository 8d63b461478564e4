import pytest

from reberth.events.client import Client
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server
from tests.servers import RedisServer


@pytest.fixture(autouse=True, scope="session")
def _no_real_pool(tmp_path_factory):
    """A test that names no server must not find the one that this machine really uses."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("REBERTH_REDIS", "REBERTH_PREFIX", "REBERTH_LOG_LEVEL", "NOTIFY_SOCKET"):
            patch.delenv(name, raising=False)
        patch.setenv("REBERTH_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("REBERTH_CONFIG", "/dev/null")
        yield


@pytest.fixture
def redis_server():
    with RedisServer() as running:
        yield running


@pytest.fixture
def server(redis_server):
    return Server(redis_server.url)


@pytest.fixture
def link(server):
    with RedisConnection(server, timeout=30) as opened:
        yield opened


@pytest.fixture
def client(server):
    with Client(f"{server.url}?socket_timeout=30") as opened:
        yield opened


@pytest.fixture
def cluster(server, tmp_path):
    """Nothing runs yet but Redis: call `boot`. At the end it checks that nothing ran twice."""
    from tests.cluster import Cluster

    with Cluster(server, tmp_path / "cluster") as made:
        yield made


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must agree on test ids, and bytes such as a gzip header hold the time."""
    return argname if isinstance(val, bytes) else None
