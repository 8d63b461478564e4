import configparser
import json
import os
import re
import runpy
import shlex
import signal
import socket
import subprocess
import threading
import tomllib
from functools import partial
from pathlib import Path
from unittest import mock

import httpx
import pytest
import yaml

from reberth.events.errors import BadInput, ReberthError
from reberth.events.redis.server import Server
from reberth.events.steps import Tolerance
from reberth.services.api import daemon as api
from reberth.services.api.options import ServeOptions
from reberth.services.cli.app import parser
from reberth.services.cli.command_table import DAEMONS
from reberth.services.poolfile.load import load
from reberth.services.supervisor.children import reberth
from tests import needs

DEPLOY = Path(__file__).parents[2] / "deploy"


def service(daemon):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DEPLOY / "systemd" / f"reberth-{daemon}.service")
    return unit["Service"]


def test_systemd_accepts_every_unit(tmp_path):
    for unit in (DEPLOY / "systemd").glob("*.service"):
        installed = unit.read_text().replace("ExecStart=reberth", "ExecStart=/bin/true")
        (tmp_path / unit.name).write_text(installed)
    units = sorted(tmp_path.iterdir())
    assert len(units) == len(DAEMONS)
    command = [needs.program("systemd-analyze"), "verify", "--man=no", *units]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert "reberth-" not in checked.stderr  # A misspelt key is only a warning.


def test_units_wait_for_readiness_and_stopping_an_agent_spares_its_resources():
    for daemon in DAEMONS:
        assert service(daemon)["Type"] == "notify"
        assert service(daemon)["ExecStart"].split()[:2] == ["reberth", daemon]
    assert service("agent")["KillMode"] == "process"


def test_the_example_config_file_is_accepted():
    path = DEPLOY / "reberth.toml"
    document, group = tomllib.loads(path.read_text()), parser()
    for daemon in {*DAEMONS} - {"node"}:  # A member's server is not configured.
        command = group.get_command(None, daemon)
        given = command.make_context(daemon, ["--config", str(path)]).params
        assert given["redis"] == document["redis"]
        assert all(given[key.replace("-", "_")] for key in document.get(daemon, {}))


def test_compose_runs_commands_that_exist_on_the_hosts_of_its_pool():
    services = yaml.safe_load((DEPLOY.parent / "compose.yaml").read_text())["services"].values()
    lines = [each["command"] for each in services if each.get("init")]
    assert len(lines) > 5
    for line in lines:
        script = line if isinstance(line, str) else line[-1]
        name, *arguments = shlex.split(script.partition("reberth ")[2])
        parser().get_command(None, name).make_context(name, arguments)
    agents = [each["hostname"] for each in services if "hostname" in each]
    assert list(load(DEPLOY / "compose" / "pool.toml").hosts) == agents


def test_the_alert_rules_use_metrics_that_exist(http, story):
    story.lead(tolerance=Tolerance(1, 1, None))
    offered = set(re.findall(r"# TYPE (\w+)", http.get("/metrics").text))
    used = set(re.findall(r"reberth_\w+", (DEPLOY / "prometheus" / "alerts.yml").read_text()))
    assert used
    assert used <= offered


def test_serve_tells_systemd_that_it_is_ready_and_stops_with_a_stream_open(redis_server, server):
    address = str(redis_server.directory / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.settimeout(120)
        env = os.environ | server.environment | {"NOTIFY_SOCKET": address}
        command = reberth("serve", "--listen", "0")
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE) as daemon:
            try:
                assert systemd.recv(100) == b"READY=1"
                said = next(each for each in map(json.loads, daemon.stderr) if "url" in each)
                url = f"{said['url']}v1/stream"
                with httpx.stream("GET", url, trust_env=False, timeout=120) as stream:
                    lines = stream.iter_lines()
                    assert next(lines) == "event: pulse"
                    daemon.send_signal(signal.SIGTERM)
                    assert daemon.wait(120) == 0
            finally:
                daemon.kill()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"listen": "localhost"}, "give HOST:PORT"),
        ({"listen": "127.0.0.1:99999"}, "give HOST:PORT"),
        ({"tls_key": Path(__file__)}, "--tls-key needs --tls-cert"),
        ({"tls_cert": Path(__file__)}, "must hold a PEM certificate"),
        ({"tls_cert": DEPLOY / "missing.pem"}, "No such file"),
    ],
)
def test_serve_names_a_bad_setting(settings, message):
    options = ServeOptions(Server("unix:///nowhere"), **{"listen": "0"} | settings)
    with pytest.raises(BadInput, match=message):
        api.run(options, threading.Event())


def test_serve_says_when_its_port_is_taken(server, http):
    with pytest.raises(ReberthError, match="Address already in use"):
        api.listen(ServeOptions(server, str(http.base_url.port)))


@pytest.mark.live
def test_the_compose_health_checks_tell_well_from_unwell(cluster, http):
    healthy = runpy.run_path(str(DEPLOY / "compose" / "healthy.py"))["healthy"]
    parts = [("controller",), ("worker",), ("agent", "h1")]
    with mock.patch.dict(os.environ, cluster.server.environment | {"no_proxy": "*"}):
        assert not any(healthy(*part) for part in parts)
        cluster.boot(hosts=["h1"])
        for part in [*parts, ("api", str(http.base_url))]:
            cluster.until(partial(healthy, *part), f"a healthy {part[0]}")
