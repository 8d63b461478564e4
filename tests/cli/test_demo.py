"""`reberth demo`, which must work wherever it is installed, and leave nothing behind."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from reberth.services.supervisor.children import reberth
from tests import needs
from tests.waiting import until

pytestmark = pytest.mark.live
ROOT = Path(__file__).parents[2]


@pytest.fixture
def env():
    """Whatever the demo starts inherits this TMPDIR, and can be found by it."""
    with tempfile.TemporaryDirectory() as scratch:
        yield os.environ | {"TMPDIR": scratch}
        assert os.listdir(scratch) == []
        until(lambda: not survivors(scratch), "the demo's processes to be gone")


def survivors(scratch):
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"TMPDIR={scratch}\0".encode() in environ.read_bytes():
                found.append(environ.parent.name)
    return found


def install_wheel(folder):
    """Into a new environment that borrows only the dependencies of this one."""
    source, venv = folder / "source", folder / "venv"
    for name in ("events", "services", "workers"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    python = [sys.executable, "-m"]
    subprocess.run([*python, "build", "--wheel", "--no-isolation", source], check=True)
    subprocess.run([*python, "venv", "--without-pip", venv], check=True)
    [wheel] = source.glob("dist/*.whl")
    install = ["install", "--no-deps", "--no-index", "--no-compile", wheel]
    subprocess.run([*python, "pip", "--python", venv / "bin/python", *install], check=True)
    # A folder named in a .pth file has its own .pth files, so the checkout's too, left unread.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)
    return venv / "bin/reberth"


def test_from_a_wheel_with_its_dashboard_until_ctrl_c(tmp_path, env):
    needs.program("redis-server")
    line = [install_wheel(tmp_path), "demo", "--keep", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(line, env=env, cwd=tmp_path, stdout=subprocess.PIPE) as demo:
        try:
            told = json.loads(demo.stdout.readline())
            assert told["status"]["hosts"][told["failed"]]["state"] == "fenced"
            assert told["recovered"]["db-1"]["host"] != told["failed"]
            assert str(told["recovered"]["db-1"]["pid"]) in survivors(env["TMPDIR"])
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(told["dashboard"], timeout=120) as page:
                assert b"<html" in page.read()
            library = urllib.parse.urljoin(told["dashboard"], "dashboard/vendor/preact.mjs")
            direct.open(library, timeout=120).close()
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0


def test_with_no_redis_installed(tmp_path, env):
    for program in ("sh", "sleep"):
        (tmp_path / program).symlink_to(needs.program(program))
    env = env | {"PATH": str(tmp_path), "COLUMNS": "200"}
    ran = subprocess.run(reberth("demo"), env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "nothing is kept" in ran.stderr
    assert re.search(r"db-1 runs on h\d as process \d+", ran.stdout)
