"""The command line against real daemons, as an operator would use it."""

import json
import os
import pty
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from reberth.events import facts
from reberth.events.commands import Apply, Arm, Disarm
from reberth.events.orders import DisableAutostart
from reberth.events.redis.inboxes import AgentStreams
from reberth.events.reports import Inventory, Machine
from reberth.events.spec import HostSpec, OpSpec, PoolSpec, ResourceSpec, Settings
from reberth.services.supervisor.children import reberth
from tests.waiting import until

pytestmark = pytest.mark.live


@pytest.fixture
def pool(cluster, named):
    """With such a slow heartbeat, no agent on a starved machine is taken for silent."""
    resources = {"db": "h1", "web": "h2"}
    return cluster.boot(["h1", "h2", "h3"], resources, heartbeat=30.0, watchdog_lease=600.0)


def homes(pool):
    return {name: view.host for name, view in pool.status().resources.items()}


class Terminal:
    """A command on a narrow terminal of its own."""

    def __init__(self, *arguments):
        self._screen, line = pty.openpty()
        env = os.environ | {"COLUMNS": "70", "LINES": "40", "TERM": "xterm"}
        self.process = subprocess.Popen(
            ["env", "--default-signal=INT", *reberth(*arguments)],
            stdin=line,
            stdout=line,
            stderr=line,
            env=env,
        )
        self._line = line
        self.shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._screen)
        os.close(self._line)
        print(self.shown.decode(errors="replace"))

    def _read(self):
        while select.select([self._screen], [], [], 0)[0]:
            self.shown += os.read(self._screen, 65536)
        return self.shown

    def expect(self, text):
        until(lambda: text.encode() in self._read(), text, timeout=120)

    def type(self, text):
        os.write(self._screen, text.encode())

    def exit_code(self):
        until(lambda: self._read() and self.process.poll() is not None, "its end", timeout=120)
        return self.process.returncode


def test_a_working_day(pool, cli, tmp_path):
    assert cli("stop", "db", "--reason", "backup").code == 0
    assert pool.stops("db") == ["h1"]
    accepted = pool.events(facts.CommandAccepted)[-1]
    assert (accepted.reason, "@" in accepted.actor) == ("backup", True)
    assert cli("start", "db", "--json").json["resources"]["db"]["state"] == "running"
    assert cli("migrate", "db", "h3").code == 0
    assert homes(pool)["db"] == "h3"

    ran = cli("start", "bd", "--json")
    assert (ran.code, ran.json["error"]["code"]) == (2, "unknown-resource")
    assert cli("rule", "add", "far", "apart", "db", "web").code == 0
    assert cli("rule", "list", "--json").json["rules"]["far"]["state"] == "enabled"
    assert cli("rule", "add", "near", "together", "db", "web").code == 3
    ran = cli("migrate", "db", "h2", "--json")
    assert (ran.code, ran.json["error"]["code"]) == (3, "rule")
    assert "rule far" in cli("why", "db", "--json").json["hosts"]["h2"]
    assert cli("plan", "fail", "h3", "--json").json["steps"][0]["to"] == "h1"
    assert cli("tolerance", "--json").json["at_least"] == 1
    assert cli("check").code == 0

    file = tmp_path / "pool.toml"
    file.write_text(cli("export").out)
    assert cli("apply", file, "--prune", "--dry-run", "--json").json["changes"] == []
    file.write_text(file.read_text().partition("[rules.far]")[0])
    assert "far" in cli("apply", file, "--prune", "--dry-run").out
    assert cli("apply", file, "--prune").code == 2
    assert list(pool.status().rules) == ["far"]
    assert cli("apply", file, "--prune", "--yes").code == 0
    assert pool.status().rules == {}

    pool.until(lambda: cli("doctor", "--json").json["ok"], "a clean bill of health")
    pool.hosts["h1"].break_fence()
    ran = cli("doctor")
    assert ran.code == 3
    assert "the fence device of h1" in ran.out


def test_waiting_asking_and_detaching(pool, cli):
    patient = pool.resource(ops={"stop": OpSpec(timeout=3600)})
    pool.do(Apply(pool=replace(pool.pool, resources={"web": patient})))
    pool.hold_stop("web")
    with Terminal("stop", "web") as terminal:
        terminal.expect("waiting for web (stopping)")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.exit_code() == 130
        terminal.expect("Detached")
    assert cli("stop", "web", "--timeout", "1s").code == 4
    with Terminal("status", "--watch") as terminal:
        terminal.expect("1 stopping")
        pool.hold_stop("web", False)
        terminal.expect("1 stopped")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.exit_code() == 0

    for answer, code, powered in (("n", 3, True), ("y", 0, False)):
        with Terminal("fence", "h1") as terminal:
            terminal.expect("Cut the power of h1")
            terminal.type(f"{answer}\n")
            assert (terminal.exit_code(), pool.hosts["h1"].powered) == (code, powered)
    pool.await_running("db")
    story = json.dumps(cli("why", "db", "--json").json["causes"])
    assert "host.fenced" in story


def test_a_roll_stops_at_a_failure_resumes_and_ends_where_it_began(pool, cli, tmp_path):
    before = homes(pool)
    serviced, mended = tmp_path / "serviced", tmp_path / "mended"
    command = f"echo $REBERTH_HOST >> {serviced}; test $REBERTH_HOST != h2 -o -e {mended}"
    line = ["roll", "--exec", command, "--health", f"grep -q $REBERTH_HOST {serviced}"]
    assert (cli(*line, "--dry-run").code, serviced.exists(), homes(pool)) == (0, False, before)
    pool.do(Disarm())
    assert cli(*line, "--hosts", "h2").code == 3  # A roll that never began leaves no journal.
    pool.do(Arm())
    ran = cli(*line, "--json")
    assert (ran.code, ran.json["error"]["code"]) == (1, "exec-failed")
    drained = pool.status().hosts["h2"]
    assert (drained.maintenance, drained.resources) == (True, 0)
    mended.touch()
    assert cli(*line).code == 0
    assert serviced.read_text().split() == ["h1", "h2", "h2", "h3"]
    assert homes(pool) == before
    assert {host.service for host in pool.status().hosts.values()} == {"open"}


def test_a_detached_roll_goes_on_by_itself(pool, cli, tmp_path):
    before, serviced = homes(pool), tmp_path / "serviced"
    command = f"echo $REBERTH_HOST >> {serviced}"
    ran = cli("roll", "--exec", command, "--hosts", "h3,h1", "--detach", "--json")
    assert ran.code == 0
    transcript = Path(ran.json["transcript"])
    until(lambda: re.search("Rolled|error|refused", transcript.read_text()))
    assert "Rolled 2 hosts" in transcript.read_text()
    assert (serviced.read_text().split(), homes(pool)) == (["h3", "h1"], before)


def test_a_roll_can_stop_what_cannot_leave_and_start_it_again(pool, cli):
    before = homes(pool)
    assert cli("rule", "add", "stay", "location", "db", "--hosts", "h1").code == 0
    line = ["roll", "--exec", "true", "--hosts", "h1"]
    assert cli(*line, "--json").json["error"]["code"] == "rule"
    assert cli(*line, "--stop-pinned").code == 0
    assert (pool.status().resources["db"].state, homes(pool)) == ("running", before)


def test_arming_offers_to_turn_autostart_off(cluster, named, cli):
    cluster.add_controller()
    settings = Settings(mode="observe", host_timeout=3600)
    cluster.do(Apply(pool=PoolSpec(settings, {"h1": HostSpec()}, {"db": ResourceSpec()})))
    agent = AgentStreams(cluster.client.link, "h1")
    agent.attach()
    machine = Machine(drivers=("libvirt",), hazards={"db": ("autostart",)})
    stamp = dict.fromkeys(("boot", "incarnation", "seq", "revision"), 1)
    agent.report(Inventory(**stamp, boot_id="a", identity="a", position=0, machine=machine))
    cluster.await_host("h1", "up")
    ran = cli("arm", "--json")
    assert (ran.code, ran.json["error"]["code"]) == (3, "autostart")
    with Terminal("arm") as terminal:
        terminal.expect("Turn autostart off?")
        assert cluster.status().mode == "observe"
        terminal.type("y\n")
        assert terminal.exit_code() == 0
    assert cluster.status().mode == "armed"
    cluster.until(lambda: DisableAutostart(boot=1, domains=("db",)) in agent.orders(0.1))


def test_daily_commands_answer_for_what_they_did(pool, cli):
    assert cli("migrate", "web", "h2").code == 0
    assert cli("stop", "--all", "--json").json["error"]["code"] == "needs-confirmation"
    stopped = cli("stop", "db", "web", "--json").json["resources"]
    assert [view["state"] for view in stopped.values()] == ["stopped", "stopped"]
    assert cli("rename", "web", "shop").code == 0
    assert cli("start", "--all").code == 0
    assert homes(pool) == {"db": "h1", "shop": "h2"}
    orders = cli("log", "--resource", "shop", "--type", "order.issued", "--json").json["events"]
    assert ("stop", "web") in [(each["op"], each["resource"]) for each in orders]


def test_the_site_is_shut_down_and_started(cli, pool):
    before = homes(pool)
    planned = cli("shutdown", "--dry-run", "--json").json["steps"]
    assert {(step["op"], step["resource"]) for step in planned} == {("stop", "db"), ("stop", "web")}
    assert cli("shutdown").code == 2
    assert homes(pool) == before
    assert cli("shutdown", "--yes", "--deadline", "10min").code == 0
    assert homes(pool) == {"db": None, "web": None}
    assert cli("export", "--json").json["resources"]["db"]["state"] == "started"
    assert cli("startup").code == 0
    assert homes(pool) == before
