import io
import sys

from reberth.events.steps import Step
from reberth.events.views import Vitals
from reberth.services.cli.display.progress import Progress
from reberth.services.cli.verdict import Standing
from tests.cli.views import plan

DB, WEB = Step("migrate", "db", "h1", "h2"), Step("migrate", "web", "h1", "h3")
MIDWAY = Standing(plan("open", (DB, "ordered"), (WEB, "failed", "[bold]no\x1b[2J route")))


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_a_bar_for_each_move(monkeypatch):
    screen = Screen()
    monkeypatch.setattr(sys, "stderr", screen)
    for name, value in {"TERM": "xterm", "COLUMNS": "80", "TTY_INTERACTIVE": "1"}.items():
        monkeypatch.setenv(name, value)
    with Progress() as progress:
        progress.show(MIDWAY, Vitals("c1", 0.0, progress={"db": 0.4}, ends_in={"db": 42.2}))
    shown = screen.getvalue()
    assert "migrate db from h1 to h2" in shown
    assert "40%" in shown
    assert "42 s" in shown
    assert "failed: [bold]no\\x1b[2J route" in shown


def test_a_pipe_gets_each_ended_step_once(capsys):
    with Progress() as progress:
        progress.show(MIDWAY, None)
        progress.show(MIDWAY, None)
    ended = [line for line in capsys.readouterr().err.splitlines() if "web" in line]
    assert ended == ["[1/2] migrate web from h1 to h3: failed: [bold]no\\x1b[2J route"]
