"""Real fence agents, real processes, and the evidence that they are gone."""

import os
import subprocess
import sys

import msgspec
import pytest

from reberth.events.errors import BadInput
from reberth.events.jobs import Claimant
from reberth.events.spec import Device
from reberth.workers import claimants, fence_agents, secrets
from reberth.workers.jobs.requests import CallDevice, Reading
from tests import needs
from tests.waiting import until


def call(agent, action, /, timeout=60, claim=None, **params):
    return fence_agents.call(CallDevice(Device(str(agent), params), action, timeout, claim))


def script(folder, text):
    path = folder / "agent"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_fence_dummy_is_switched_and_read(tmp_path):
    needs.program("fence_dummy")
    power = tmp_path / "power"
    power.write_text("on")
    actions = ["status", "off", "status", "on", "status"]
    seen = [call("fence_dummy", action, status_file=str(power)).power for action in actions]
    assert seen == ["on", "off", "off", "on", "on"]


def test_a_real_agents_complaint_names_the_cause():
    needs.program("fence_dummy")
    reading = call("fence_dummy", "off", type="fail", power_timeout="1")
    assert reading.power == "unknown"
    assert "Timed out waiting to power OFF" in reading.problem


def test_a_missing_agent_is_a_problem_and_not_off():
    assert call("fence_absent", "status") == Reading(
        "unknown", "cannot run fence_absent: No such file or directory"
    )


@pytest.mark.parametrize(
    "params",
    [
        {"action": "reboot"},
        {"Option": "reboot"},
        {"ip": "bmc\naction=reboot"},
        {"ip": "bmc\r"},
        {"x\naction": "reboot"},
        {"action=reboot#": "x"},
        {"password": "env:TWO_LINES"},
        {"password": "env:NEVER_SET"},
        {"password": "file:/"},
    ],
)
def test_the_agent_is_not_run_on_input_that_could_change_the_action(tmp_path, monkeypatch, params):
    monkeypatch.setenv("TWO_LINES", "hunter2\naction=reboot")
    reading = call(script(tmp_path, f"touch {tmp_path}/ran"), "off", **params)
    assert reading.power == "unknown"
    assert "hunter2" not in reading.problem
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "saved",
    [b"s3 #cret", b"s3 #cret\n", b"\xef\xbb\xbfs3 #cret\r\n", "s3 #cret\r\n".encode("utf-16")],
)
def test_a_secret_reaches_the_agent_and_no_message(tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved)
    agent = script(tmp_path, f"tee {tmp_path}/fed >&2; exit 1")
    reading = call(agent, "off", password=f"file:{tmp_path}/secret")
    assert (tmp_path / "fed").read_text() == "action=off\npassword=s3 #cret\n"
    assert reading.problem == "password=*** (exit code 1)"


@pytest.mark.parametrize("saved", [b"hunter2\xe9", "hunter2".encode("utf-16-le")])
def test_a_secret_that_is_not_text_is_not_passed_on(tmp_path, saved):
    (tmp_path / "secret").write_bytes(saved)
    with pytest.raises(BadInput) as caught:
        secrets.resolve(f"file:{tmp_path}/secret")
    assert (caught.value.code, "hunter2" in caught.value.message) == ("no-secret", False)


def test_exit_code_2_means_off_only_for_status(tmp_path):
    assert call(script(tmp_path, "exit 2"), "off").power == "unknown"


def test_a_failed_call_leaves_nothing_that_could_fire_later(tmp_path):
    pid = tmp_path / "pid"
    escape = f"setsid sh -c 'echo $$ > {pid}; exec sleep 600' >/dev/null 2>&1 &"
    agent = script(tmp_path, f"{escape}\nuntil [ -s {pid} ]; do sleep 0.01; done; exit 1")
    assert call(agent, "off", claim=f"stray-{os.getpid()}").power == "unknown"
    until(lambda: not is_running(int(pid.read_text())), "the stray process to end")


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return ") Z " not in stat.read()
    except (FileNotFoundError, ProcessLookupError):
        return False


WORKER = """
import msgspec, sys
from reberth.workers import claimants
print(msgspec.json.encode(claimants.this_process()).decode(), flush=True)
sys.stdin.read()
"""


def test_a_claim_is_dead_only_when_its_worker_and_its_agents_are(no_strangers):
    me, claim = claimants.this_process(), f"claim-{os.getpid()}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WORKER], **pipes) as worker:
        claimant = msgspec.json.decode(worker.stdout.readline(), type=Claimant)
        assert claimants.why_gone(claim, claimant, me) is None
    marked = os.environ | {claimants.MARK: claim}
    with subprocess.Popen(["sh", "-c", "echo; read line"], env=marked, **pipes) as agent:
        agent.stdout.readline()
        assert claimants.why_gone(claim, claimant, me) is None
    assert until(lambda: claimants.why_gone(claim, claimant, me)).endswith("are gone")


def test_a_process_that_cannot_be_looked_into_counts_as_the_claims(monkeypatch):
    me = claimants.this_process()
    monkeypatch.setattr(claimants, "_environment", lambda pid: None)
    assert claimants.why_gone("over", me, me) is None


HOST = "machine/pid:[4026531836]/0"
CONTAINER = "machine/pid:[4026532000]/0"


@pytest.mark.parametrize(
    ("then", "now", "gone"),
    [
        (("w1", "boot1", HOST), ("w1", "boot2", HOST), True),
        (("w1", "boot1", HOST), ("w2", "boot2", HOST), False),
        (("w1", "boot1", CONTAINER), ("w1", "boot2", CONTAINER), False),
        (("w1", "boot1", CONTAINER), ("w1", "boot1", HOST), False),
        (("w1", "boot1", HOST[7:]), ("w1", "boot2", HOST[7:]), False),
    ],
)
def test_another_boot_is_evidence_only_on_the_same_machine(then, now, gone):
    assert bool(claimants.why_gone("c", Claimant(*then, 5, 5), Claimant(*now, 6, 6))) == gone
