"""The OCF driver, with Debian's agents and with scripts that misbehave on purpose."""

import os

import pytest
from msgspec.structs import replace

from reberth.events.spec import OpSpec, ResourceSpec
from reberth.events.support import programs
from reberth.services.agent.drivers.ocf import Ocf
from reberth.services.agent.drivers.ocf_metadata import advised_timeouts
from reberth.services.agent.drivers.tracked_commands import TrackedCommands
from reberth.services.agent.tasks import RUNNING, STOPPED, Finding, Work
from tests import needs

PATIENT = {"monitor": OpSpec(timeout=120)}


@pytest.fixture
def do(tmp_path):
    def call(op, spec, **fields):
        driver = Ocf("h1", TrackedCommands(tmp_path), call.allowed.__setitem__)
        return driver.work(Work(1, op, "thing", spec, **fields))

    call.allowed = {}
    return call


def debian(kind, **params):
    if not os.path.exists(f"/usr/lib/ocf/resource.d/heartbeat/{kind}"):
        needs.lacking("resource-agents")
    return ResourceSpec("ocf", agent=f"heartbeat:{kind}", params=params, ops=PATIENT)


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    def write(body, **keys):
        path = tmp_path / "resource.d/test/Script"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\ncd {tmp_path}\n{body}\n")
        path.chmod(0o755)
        return ResourceSpec("ocf", agent="test:Script", **{"ops": PATIENT} | keys)

    monkeypatch.setenv("OCF_ROOT", str(tmp_path))
    return write


def test_dummy_starts_dies_and_stops(do, tmp_path):
    state = tmp_path / "state"
    spec = debian("Dummy", state=str(state))
    assert do("probe", spec).state == "stopped"
    assert (do("start", spec), do("monitor", spec)) == (RUNNING, RUNNING)
    state.unlink()
    found = do("monitor", spec, ran=True)
    assert (found.state, found.message) == ("stopped", "No process state file found (exit code 7)")
    assert do("stop", spec) == STOPPED


def test_dummy_migrates_in_two_halves(do, tmp_path):
    spec = replace(debian("Dummy", state=str(tmp_path / "state")), migrate="live")
    do("start", spec)
    assert do("migrate", spec, peer="h2") == Finding("stopped", cause="migrated")
    assert do("watch", spec).state == "stopped"
    assert do("watch", replace(spec, migrate="restart"), peer="h2").state == "stopped"
    assert do("watch", spec, peer="h2") == RUNNING


def test_a_misconfigured_agent_is_fatal_and_absent(do):
    spec = debian("symlink")
    found = do("start", spec)
    assert (found.state, found.result, found.severity) == ("stopped", "failed", "fatal")
    assert do("stop", spec).state == "stopped"


@pytest.mark.parametrize("agent", ["heartbeat:Nothing", "heartbeat:../../../../../bin/true", None])
def test_an_agent_that_is_not_there_is_absent_unless_it_ran(do, agent):
    spec = ResourceSpec("ocf", agent=agent)
    assert do("start", spec).severity in ("hard", "fatal")
    assert (do("probe", spec).state, do("stop", spec).state) == ("stopped", "stopped")
    assert do("stop", spec, ran=True).state == "failed"


@pytest.mark.parametrize(
    ("code", "severity"),
    [(1, "soft"), (2, "hard"), (4, "hard"), (6, "fatal"), (7, "soft"), (99, "soft")],
)
def test_exit_codes(do, scripted, code, severity):
    found = do("start", scripted(f"echo ocf-exit-reason:bad luck >&2; exit {code}"))
    assert (found.result, found.severity) == ("failed", severity)
    assert found.message == f"bad luck (exit code {code})"


def test_degraded_is_running(do, scripted):
    assert do("monitor", scripted("exit 190")) == RUNNING


def test_a_timeout_is_never_stopped(do, scripted):
    spec = scripted('[ "$1" = monitor ] && exit 7; sleep 600', ops={"stop": OpSpec(timeout=0.1)})
    assert do("stop", spec) == Finding("failed", "failed", "stop timed out after 100 ms")


def test_the_environment_and_its_secrets(do, scripted, tmp_path, monkeypatch):
    monkeypatch.setenv("HUSH", "s3cret")
    monkeypatch.setenv("REBERTH_REDIS", "redis://:hidden@localhost")
    body = 'env >env; echo "ocf-exit-reason:$OCF_RESKEY_password is wrong" >&2; exit 1'
    spec = scripted(body, params={"password": "env:HUSH", "note": "a b; $(c)"})
    assert do("monitor", spec).message == "*** is wrong (exit code 1)"
    assert set((tmp_path / "env").read_text().splitlines()) >= {
        "OCF_RESOURCE_INSTANCE=thing",
        "OCF_RESOURCE_TYPE=Script",
        "OCF_RESKEY_password=s3cret",
        "OCF_RESKEY_note=a b; $(c)",
        "OCF_RESKEY_CRM_meta_timeout=120000",
        "OCF_RESKEY_CRM_meta_interval=10000",
        "OCF_RESKEY_CRM_meta_on_node=h1",
        "REBERTH_REDIS=",
    }


@pytest.mark.parametrize("ran", [True, False])
def test_a_failed_stop_stays_failed_though_the_monitor_says_not_running(do, scripted, ran):
    found = do("stop", scripted('[ "$1" = stop ] && exit 1; exit 7'), ran=ran)
    assert (found.state, found.result) == ("failed", "failed")


@pytest.mark.parametrize("op", ["monitor", "probe", "stop", "migrate"])
def test_an_unreadable_secret_is_no_failure_of_what_runs(do, scripted, tmp_path, op):
    found = do(op, scripted("exit 0", params={"key": f"file:{tmp_path}/gone"}), ran=True)
    assert (found.state, found.result, found.no_secret) == ("unknown", "unreachable", True)
    assert f"{tmp_path}/gone" in found.message


@pytest.mark.parametrize(
    ("advised", "written", "used"),
    [("90s", None, 90), ("2m", None, 120), ("40", 5, 5), ("1s", None, 20), ("<", None, 20)],
)
def test_an_advised_timeout_lengthens_the_default(do, scripted, tmp_path, advised, written, used):
    xml = f'<ra><actions><action name="monitor" timeout="{advised}"/></actions></ra>'
    body = f"echo '{xml}'; echo $OCF_RESKEY_CRM_meta_timeout >timeout"
    do("monitor", scripted(body, ops={"monitor": OpSpec(timeout=written)}))
    assert int((tmp_path / "timeout").read_text()) == used * 1000
    assert do.allowed == ({"thing": used} if used > 20 else {})


def test_the_advice_of_a_real_agent_is_understood():
    debian("Filesystem")
    argv, env = ["/usr/lib/ocf/resource.d/heartbeat/Filesystem", "meta-data"], "/usr/lib/ocf"
    xml = programs.run(argv, timeout=60, env={"OCF_ROOT": env}).out
    assert advised_timeouts(xml)["monitor"] == 40
