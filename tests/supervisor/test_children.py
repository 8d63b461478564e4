import os
import signal
import stat
import sys
from contextlib import suppress

import pytest

from reberth.events.errors import ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server, Unavailable, socket_path
from reberth.services.supervisor import redis_server
from reberth.services.supervisor.children import Supervisor
from tests import needs
from tests.waiting import until


def test_a_child_is_restarted_and_ends_with_its_supervisor():
    with Supervisor() as supervisor:
        child = supervisor.start("sleeper", [sys.executable, "-c", "import signal; signal.pause()"])
        first = child.pid
        os.kill(first, signal.SIGKILL)
        until(lambda: child.pid != first)
    with pytest.raises(ProcessLookupError):
        os.kill(child.pid, 0)


@pytest.mark.parametrize("folder", ["a b", "long" * 30])
def test_the_private_server_is_fit_private_and_keeps_what_it_took(tmp_path, folder):
    needs.program("redis-server")
    data = tmp_path / folder
    with redis_server.private(data) as url, RedisConnection(Server(url), 30) as link:
        assert link.problems() == ()
        assert stat.S_IMODE(socket_path(data).stat().st_mode) == 0o600
        with pytest.raises(ReberthError, match="another `reberth up`"), redis_server.private(data):
            pass
        link.call("SET", "a", 1)
        before = link.run_id()
        os.kill(int(link.info()["process_id"]), signal.SIGKILL)

        def restarted():
            with suppress(Unavailable):
                return link.run_id() != before and link.call("GET", "a")

        assert until(restarted) == b"1"
    assert not socket_path(data).exists()


def test_a_server_that_cannot_start_says_why(tmp_path):
    needs.program("redis-server")
    (tmp_path / "appendonly.aof").write_text("*2\r\nnonsense\r\n")
    with (
        pytest.raises(ReberthError, match=r"Redis did not start: .+"),
        redis_server.private(tmp_path),
    ):
        pass
