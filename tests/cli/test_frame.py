"""What every command shares: help, errors, exit codes, the config file, and a light start."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.core import TyperGroup

from reberth.services.cli.app import load
from reberth.services.cli.command_table import COMMANDS
from reberth.services.supervisor.children import reberth

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/three-hosts.toml"


def leaves():
    for name in COMMANDS:
        command = load(name)
        yield from ([name, sub] for sub in getattr(command, "commands", ()))
        if not isinstance(command, TyperGroup) or command.invoke_without_command:
            yield [name]


def test_every_command_has_help_and_is_in_the_manual(cli):
    manual = (ROOT / "docs/commands.md").read_text()
    overview = cli().out
    for words in leaves():
        ran = cli(*words, "--help")
        assert ran.code == 0
        assert ran.out.startswith(f"Usage: reberth {' '.join(words)}")
        assert re.search(rf"^  {words[0]} ", overview, re.M)
        assert re.search(rf"`{words[0]}[` ]", manual), words


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("stauts", "unknown-command", "did you mean status?"),
        ("drain", "usage", "See `reberth drain --help`"),
        ("drain h1 --parital", "usage", "--partial"),
        ("stop db --timeout soon", "usage", '"soon" is not a duration'),
        ("plan fial h1", "usage", "fail"),
        ("--prefix x status", "usage", "go after the command"),
        ("status --redis http://example.org", "bad-url", "redis://"),
        ("check /nonexistent.toml", "unreadable-file", "/nonexistent.toml"),
        ("tolerance --at 2030-01-01T00:00:00Z", "usage", "--at goes with a pool file"),
        ("lease add a --tenants t --end 2030-01-01T00:00", "bad-time", "no time zone"),
        ("remove", "usage", "name a resource"),
    ],
)
def test_bad_usage_is_one_message_or_one_document(cli, line, code, words):
    plain, json = cli(*line.split()), cli(*line.split(), "--json")
    assert (plain.code, plain.out, plain.err.count("\n")) == (2, "", 1)
    assert words in plain.err
    assert (json.code, json.err, json.json["error"]["code"]) == (2, "", code)
    assert json.json["error"]["message"] in plain.err


@pytest.mark.parametrize("line", ["status", "stop db", "export", "tolerance", "doctor", "why db"])
def test_an_unreachable_redis_is_one_line_without_the_password(cli, tmp_path, line):
    ran = cli(*line.split(), "--redis", f"unix://:hunter2@{tmp_path}/absent.sock")
    assert (ran.code, ran.err.count("\n")) == (1, 1)
    assert "cannot reach Redis" in ran.err
    assert "hunter2" not in ran.err


def test_control_characters_in_an_argument_are_spelled_out(cli):
    for line in (["\x1b[2J"], ["status", "--\x1b[2J"], ["check", "\x1b[2J"]):
        ran = cli(*line)
        assert ran.code == 2
        assert "\x1b" not in ran.err


def test_a_closed_pipe_is_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    ran = subprocess.run(reberth("schema"), stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (1, b"")


def test_a_closed_stdout_is_no_traceback():
    ran = subprocess.run(["sh", "-c", '"$@" >&-', "sh", *reberth("--version")], capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")


def test_a_group_alone_names_its_commands(cli):
    ran = cli("plan")
    assert (ran.code, "fail, drain" in ran.err) == (2, True)


def test_version(cli):
    assert re.fullmatch(r"reberth \d+\.\d+\.\d+\n", cli("--version").out)


@pytest.mark.parametrize(
    ("typed", "offered"), [("und", "undrain"), ("drain --par", "--partial"), ("rule en", "enable")]
)
def test_shell_completion(typed, offered):
    line = {"COMP_WORDS": f"reberth {typed}", "COMP_CWORD": str(len(typed.split()))}
    env = os.environ | line | {"_REBERTH_COMPLETE": "complete_bash"}
    assert subprocess.check_output(reberth(), env=env, text=True).split() == [offered]


def test_a_question_about_a_file_imports_nothing_heavy():
    script = "import sys; from reberth.services.cli.main import run; run(sys.argv[1:]); "
    script += "print(*sys.modules, file=sys.stderr)"
    line = ["plan", "fail", "kvm1", "--pool", EXAMPLE, "--json"]
    ran = subprocess.run([sys.executable, "-c", script, *line], capture_output=True, text=True)
    assert '"steps"' in ran.stdout
    assert not {"redis", "rq", "rich", "ortools", "litestar", "structlog"} & set(ran.stderr.split())


@pytest.fixture
def agent_options(cli, monkeypatch):
    """What `reberth agent` would run with."""
    seen = []
    monkeypatch.setattr("reberth.services.agent.daemon.run", seen.append)
    monkeypatch.setattr("reberth.events.support.daemons.configure", lambda: None)
    return lambda *flags: (cli("agent", *flags), seen.pop() if seen else None)


def test_flags_beat_the_environment_which_beats_the_file(agent_options, tmp_path, monkeypatch):
    config = tmp_path / "reberth.toml"
    config.write_text(
        f'\ufeffredis = "unix://{tmp_path}/s"\r\nprefix = "file"\r\n[agent]\r\nhost = "file"\r\n'
        'state_dir = "/file"\r\ndrivers = ["ocf", "process"]\r\nheartbeat = 0.5\r\n'
    )
    monkeypatch.setenv("REBERTH_CONFIG", str(config))
    monkeypatch.setenv("REBERTH_PREFIX", "env")
    monkeypatch.setenv("REBERTH_AGENT_STATE_DIR", "/env")
    monkeypatch.setenv("REBERTH_AGENT_HOST", "env")
    _, options = agent_options("--host", "flag")
    assert (options.host, options.state_dir, options.server.prefix) == ("flag", Path("/env"), "env")
    assert (options.drivers, options.heartbeat) == (("ocf", "process"), 0.5)
    assert options.server.url == f"unix://{tmp_path}/s"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[agent]\nstatedir = "x"', "did you mean state-dir?"),
        ('[agnet]\nhost = "x"', "did you mean agent?"),
        ("agent = 1", "must be a table"),
        ("[agent.host]\nx = 1", "host must be text"),
        ("[agent", "not valid TOML"),
    ],
)
def test_a_wrong_config_file_starts_nothing(agent_options, tmp_path, text, words):
    (tmp_path / "c.toml").write_text(text)
    ran, options = agent_options("--config", tmp_path / "c.toml")
    assert (ran.code, options) == (2, None)
    assert words in ran.err
    assert "c.toml" in ran.err
