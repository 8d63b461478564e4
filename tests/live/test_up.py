import json
import os
import signal
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from reberth.events.redis.server import socket_path
from reberth.services.supervisor.children import reberth
from tests import needs
from tests.cluster import PATIENCE
from tests.servers import free_port
from tests.waiting import until

pytestmark = pytest.mark.live


def run(*arguments):
    return subprocess.run(reberth(*arguments), capture_output=True, text=True, timeout=PATIENCE)


def test_up_runs_a_pool_that_other_commands_find_and_that_outlasts_it(tmp_path, monkeypatch):
    needs.program("redis-server")
    monkeypatch.setenv("REBERTH_DATA", str(tmp_path))
    absent = run("status")
    assert (absent.returncode, "Traceback" in absent.stderr) == (1, False)
    assert "Redis" in absent.stderr
    assert json.loads(run("status", "--json").stdout)["error"]["code"] == "redis-unreachable"

    def leader():
        with suppress(KeyError, TypeError):
            return json.loads(run("status", "--json").stdout)["vitals"]["leader"]

    def serving():
        with (
            suppress(OSError),
            build_opener(ProxyHandler({})).open(f"http://{listen}/metrics") as page,
        ):
            return page.status == 200

    for first in (True, False):
        listen = f"127.0.0.1:{free_port()}"
        with subprocess.Popen(reberth("up", "--listen", listen), stdin=subprocess.DEVNULL) as up:
            try:
                until(serving, "the API", PATIENCE)
                if first:
                    name = until(leader, "a leader", PATIENCE)
                    os.kill(int(name.split(":")[-2]), signal.SIGKILL)
                    assert run("disarm").returncode == 0
                assert json.loads(run("status", "--json").stdout)["mode"] == "observe"
            finally:
                up.terminate()
        assert (up.returncode, socket_path(tmp_path).exists(), serving()) == (0, False, None)
