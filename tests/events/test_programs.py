import os
import signal

import pytest

from reberth.events.support.programs import run
from reberth.services.agent.drivers.sessions import Session
from tests.waiting import until


def test_input_environment_and_output():
    ran = run(
        ["sh", "-c", 'cat; echo "$WORD" >&2; exit 3'], timeout=60, stdin="é", env={"WORD": "no"}
    )
    assert (ran.code, ran.out, ran.complaint) == (3, "é", "no (exit code 3)")


def test_only_the_end_of_a_flood_is_kept():
    ran = run(["cat"], timeout=60, stdin="x" * 3_000_000 + "end", limit=5)
    assert (ran.ok, ran.out) == (True, "xxend")


def test_a_program_may_ignore_its_input():
    assert run(["true"], timeout=60, stdin="x" * 1_000_000).ok


def test_the_deadline_ends_the_whole_group(tmp_path):
    sessions = []

    def started(pid):
        sessions.append(Session.record(tmp_path / "session", pid))
        until((tmp_path / "forked").exists)

    script = f"trap '' TERM; sleep 600 & touch {tmp_path}/forked; wait"
    ran = run(["sh", "-c", script], timeout=0.1, started=started)
    assert (ran.code, ran.timed_out, ran.complaint) == (None, True, "sh timed out after 100 ms")
    until(lambda: not sessions[0].groups())


def test_a_daemon_that_keeps_the_output_open_is_left_alone():
    ran = run(["sh", "-c", "sleep 600 & echo $!"], timeout=120)
    assert ran.ok
    os.kill(int(ran.out), signal.SIGKILL)


@pytest.mark.parametrize("argv", [["/no/such/program"], ["echo", "\0"]])
def test_what_cannot_run_says_so(argv):
    ran = run(argv, timeout=60)
    assert (ran.code, ran.timed_out) == (None, False)
    assert ran.complaint.startswith(f"cannot run {argv[0]}: ")


def test_a_complaint_cannot_drive_a_terminal():
    assert run(["sh", "-c", r"printf '\033[2J'; exit 1"], timeout=60).complaint.isprintable()
