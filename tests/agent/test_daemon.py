"""`reberth agent` itself, on a real Redis, with the test in the controller's place."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reberth.events.orders import Survey
from reberth.events.reports import Goodbye, Heartbeat, Inventory, ShuttingDown
from reberth.events.spec import OpSpec, ResourceSpec
from reberth.services.agent.drivers.process import kill_all
from tests.agent.orderer import Orderer
from tests.cluster import Daemon
from tests.waiting import until

pytestmark = pytest.mark.live

RARELY = {"monitor": OpSpec(interval=3600, timeout=120)}


class Agent(Orderer):
    def __init__(self, link, directory):
        super().__init__(link, "h1")
        self.directory = directory
        flags = ["--host", "h1", "--drivers", "process,ocf", "--state-dir", f"{directory}/state"]
        self.daemon = Daemon(["agent", *flags], link.server, directory / "agent.log").start()

    def restart(self):
        incarnation = self.await_inventory().incarnation
        self.daemon.kill()
        self.daemon.start()
        return self.await_incarnation(incarnation + 1)

    def shell(self, script="exec sleep 600", **keys):
        line = f'cd {self.directory}; echo $$ >"$REBERTH_RESOURCE@$REBERTH_HOST"; {script}'
        return ResourceSpec("process", command=("sh", "-c", line), **{"ops": RARELY} | keys)

    def pid(self, name):
        path = self.directory / name
        return int(until(lambda: path.exists() and path.read_text()))


@pytest.fixture
def agent(link, tmp_path, monkeypatch):
    monkeypatch.setenv("OCF_ROOT", str(tmp_path))
    made = Agent(link, tmp_path)
    yield made
    made.daemon.kill()
    (tmp_path / "go").touch()
    kill_all(tmp_path / "state")
    print(made.daemon.output.read_text())


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_process_outlives_its_agent_and_its_death_is_noticed_at_once(agent):
    assert agent.do("start", "job", agent.shell()).result == "ok"
    pid = agent.pid("job@h1")
    agent.restart()
    assert agent.daemon.stop() == 0
    agent.daemon.start()
    agent.await_incarnation(3)
    agent.await_seen("job", state="running")
    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)
    agent.await_seen("job", state="stopped", cause="crashed", failures=1)


def test_an_agent_that_is_stopped_says_goodbye(agent):
    agent.await_inventory()
    agent.survey()
    assert agent.daemon.stop() == 0
    agent.until(lambda: agent.reports(Goodbye))


@pytest.mark.parametrize("system", ["stopping", "running"])
def test_an_agent_works_on_only_if_its_host_is_going_down(
    link, tmp_path, monkeypatch, request, system
):
    (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho {system}\n")
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    agent = request.getfixturevalue("agent")
    spec = agent.shell(migrate="restart")
    agent.do("start", "job", spec)
    with ThreadPoolExecutor() as pool:
        stopped = pool.submit(agent.daemon.stop)
        if system == "stopping":
            agent.until(lambda: len(agent.reports(ShuttingDown)) > 1)
            assert agent.do("stop", "job", spec).state == "stopped"
    assert (stopped.result(), type(agent.reports()[-1])) == (0, Goodbye)
    assert bool(agent.reports(ShuttingDown)) == (system == "stopping")


def test_a_stop_ends_every_child_even_one_that_ignores_it(agent):
    script = "trap '' TERM; sleep 600 & echo $! >child; wait"
    spec = agent.shell(script, ops=RARELY | {"stop": OpSpec(timeout=0.2)})
    agent.do("start", "job", spec)
    pids = agent.pid("job@h1"), agent.pid("child")
    os.kill(pids[0], signal.SIGKILL)
    assert "left children" in agent.await_seen("job", state="failed").message
    assert agent.do("stop", "job", spec).result == "ok"
    assert not any(map(is_alive, pids))


def test_a_missing_program_and_a_program_that_exits(agent):
    missing = ResourceSpec("process", command=("no-such-program",))
    seen = agent.do("start", "gone", missing)
    assert (seen.state, seen.result, seen.severity) == ("stopped", "failed", "hard")
    assert agent.do("stop", "gone", missing).result == "ok"
    agent.do("start", "brief", ResourceSpec("process", command=("sh", "-c", "echo bye; exit 3")))
    assert agent.await_seen("brief", state="stopped").message == "its process exited with code 3"
    assert (agent.directory / "state/logs/brief.log").read_text() == "bye\n"


def test_health_is_part_of_each_monitor(agent):
    health = ("test", "-e", f"{agent.directory}/well")
    spec = agent.shell(
        health=health, start_period=0, ops={"monitor": OpSpec(interval=0.05, timeout=120)}
    )
    agent.do("start", "job", spec)
    agent.until(lambda: agent.history("job")[-1].failures >= 2)
    assert agent.history("job")[-1].message == "its health command failed: exit code 1"
    (agent.directory / "well").touch()
    agent.await_seen("job", state="running")


def test_health_may_fail_in_the_start_period_until_it_has_passed_once(agent):
    asked, well = agent.directory / "asked", agent.directory / "well"
    health = ("sh", "-c", f"echo >>{asked}; test -e {well}")
    spec = agent.shell(health=health, ops={"monitor": OpSpec(interval=0.05, timeout=120)})
    assert agent.do("start", "job", spec).awaiting_health
    agent.restart()
    agent.await_seen("job", awaiting_health=True)
    until(lambda: asked.exists() and asked.stat().st_size > 5)
    well.touch()
    agent.await_seen("job", state="running", awaiting_health=False, failures=0)
    well.unlink()
    agent.await_seen("job", state="failed")


def test_a_probe_finds_a_forgotten_process(agent):
    spec = agent.shell()
    agent.do("start", "job", spec)
    generation = agent.do("forget", "job", ResourceSpec()).generation
    agent.restart()
    agent.survey(probe={f"absent{n}": spec for n in range(500)} | {"job": spec})
    agent.await_seen("job", state="running", generation=generation, op=None)


def test_a_stop_waits_for_the_start_that_a_dead_agent_left_going(agent):
    script = agent.directory / "resource.d/test/Slow"
    script.parent.mkdir(parents=True)
    script.write_text(f"""#!/bin/sh
        cd {agent.directory}
        case $1 in
        start) echo $$ >starter; until [ -e go ]; do sleep .05; done; echo; touch up ;;
        stop) rm -f up ;;
        monitor) [ -e up ] || exit 7 ;;
        esac
        echo "$1" >>done""")
    script.chmod(0o755)
    spec = ResourceSpec("ocf", agent="test:Slow", ops=RARELY)
    agent.order("start", "slow", spec)
    agent.pid("starter")
    seen = agent.restart().resources["slow"]
    assert (seen.state, seen.result) == ("unknown", "interrupted")
    stop = agent.order("stop", "slow", spec)
    agent.survey()
    (agent.directory / "go").touch()
    assert agent.result("slow", stop).state == "stopped"
    done = (agent.directory / "done").read_text().split()
    assert [action for action in done if action not in ("monitor", "meta-data")] == [
        "start",
        "stop",
    ]


def test_a_start_that_cannot_be_stored_is_handed_back(agent):
    agent.await_inventory()
    ledger = agent.directory / "state/boot-1/ledger.json"
    ledger.unlink(missing_ok=True)
    ledger.mkdir()
    agent.order("start", "job", agent.shell())
    inventory = agent.await_incarnation(2)
    assert ("process" in inventory.machine.blind, inventory.machine.unseen) == (True, [])
    ledger.rmdir()
    assert not agent.await_inventory(lambda each: not each.machine.blind).resources


def test_a_restarted_redis_hears_a_new_incarnation(agent, redis_server):
    agent.do("start", "job", agent.shell())
    agent.send(Survey(heartbeat=0.1))
    redis_server.kill()
    os.kill(agent.pid("job@h1"), signal.SIGKILL)
    redis_server.start()
    agent.reconnect()
    agent.await_incarnation(2)
    agent.await_seen("job", state="stopped", cause="crashed")
    agent.survey()
    kinds = [type(report) for report in agent.reports() if report.incarnation == 2]
    assert (kinds[0], Heartbeat in kinds) == (Inventory, True)
