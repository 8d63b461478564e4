"""Members on loopback addresses, set up and run with the commands that an operator would type."""

import json
import os
import random
import signal
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

from reberth.events.client import Client
from reberth.events.redis.server import Unavailable
from reberth.services.agent.drivers.process import kill_all
from reberth.services.cli.server import live_state
from reberth.services.membership.files import Layout, MemberFiles
from reberth.services.membership.pool import Pool
from reberth.services.supervisor.children import reberth
from tests import needs
from tests.cluster import PATIENCE, SCRIPT
from tests.waiting import until

BMC = str(Path(__file__).with_name("bmc.sh"))
PASSWORD = "s3cret 'of\" the $BMC"


def descendants(pid):
    found = [pid]
    for parent in found:
        for listed in Path(f"/proc/{parent}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, listed.read_text().split())
    return found


class Machine:
    def __init__(self, site, name, address):
        self.name, self.address = name, address
        self.directory = site.directory / name
        self.directory.mkdir()
        self.data = self.directory / "the data"
        self.log = site.directory / f"{name}.log"
        self.flags = ["--host", name, "--address", address, "--data", self.data, "--no-install"]
        self.node = None
        self._frozen = []

    @property
    def files(self):
        return MemberFiles(self.data)

    @property
    def files_left(self):
        return (
            {path.name for path in self.data.iterdir()}
            - {"archive", "backups"}
            - {path.name for path in self.data.glob("roll-*")}
        )

    @property
    def powered(self):
        return (self.directory / "powered").exists()

    def run(self, *arguments, stdin="", **env):
        return subprocess.run(
            reberth(*map(str, arguments)),
            env=os.environ | {"REBERTH_DATA": str(self.data)} | env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )

    def do(self, *arguments, **how):
        ran = self.run(*arguments, "--json", **how)
        assert ran.returncode == 0, ran
        return json.loads(ran.stdout.splitlines()[-1])

    def refusal(self, *arguments):
        ran = self.run(*arguments, "--json")
        assert ran.returncode in (2, 3), ran
        return json.loads(ran.stdout.splitlines()[-1])["error"]["code"]

    def power_on(self):
        self.bury()
        (self.directory / "boot-id").write_text(f"{uuid.uuid4()}\n")
        (self.directory / "powered").touch()
        flags = ["--drivers", "process", "--boot-id-file", f"{self.directory}/boot-id"]
        with self.log.open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.node = subprocess.Popen(
                reberth("node", "--data", str(self.data), *flags), **streams
            )

    def power_off(self):
        """Its processes only freeze, since a machine without power closes no connection."""
        while self.node.poll() is None and (
            running := [pid for pid in descendants(self.node.pid) if pid not in self._frozen]
        ):
            self._signal(running, signal.SIGSTOP)
            self._frozen += running
        kill_all(self.data / "agent")
        (self.directory / "powered").unlink(missing_ok=True)

    def bury(self):
        if self.node:
            self.power_off()
            self._signal(reversed(self._frozen), signal.SIGKILL)
            self.node.wait()
            self.node, self._frozen = None, []

    def _signal(self, pids, number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)


class Site:
    def __init__(self, directory):
        needs.program("redis-server")
        self.directory, self.machines = directory, {}
        self._network = f"127.{random.randint(1, 254)}.{random.randint(0, 254)}"
        self._resources = directory / "resources"
        self._resources.mkdir()
        (directory / "bmc-password").write_text(PASSWORD)
        self._clients = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for machine in self.machines.values():
            machine.bury()
            if machine.log.exists():
                lines = machine.log.read_text(errors="replace").splitlines()
                print(
                    f"--- {machine.name}",
                    *[line[:220] for line in lines if "oO0" not in line][-50:],
                    sep="\n",
                )
        for client in self._clients.values():
            client.close()
        assert not (self._resources / "twice").exists(), "a resource ran twice at once"

    def __getitem__(self, name):
        if name not in self.machines:
            address = f"{self._network}.{len(self.machines) + 1}"
            self.machines[name] = Machine(self, name, address)
        return self.machines[name]

    @property
    def anywhere(self):
        """A member that is running."""
        return next(m for m in self.machines.values() if m.powered and Layout(m.data).is_member)

    def add(self, name, *invitation):
        machine = self[name]
        if any(each.powered for each in self.machines.values()):
            machine.do("join", self.anywhere.do("invite", *invitation)["token"], *machine.flags)
        else:
            machine.do("init", *machine.flags)
        machine.power_on()
        return machine

    def apply(self, hosts, resources):
        """`resources` maps each to the host that it starts on."""
        params = {name: {"directory": str(self[name].directory)} for name in hosts}
        fences = {n: {"agent": BMC, "params": params[n] | {"password": "env:BMC"}} for n in hosts}
        process = {"driver": "process", "command": [SCRIPT, str(self._resources)]}
        pool = {
            "pool": {"host-timeout": 600, "power-on": False},
            "hosts": {name: {"fence": [fences[name]]} for name in hosts},
            "resources": {
                name: process | {"host": host, "migrate": "restart"}
                for name, host in resources.items()
            },
        }
        (self.directory / "pool.json").write_text(json.dumps(pool))
        self.anywhere.do("apply", self.directory / "pool.json", BMC=PASSWORD)
        self.await_calm()

    @property
    def client(self):
        machine = self.anywhere
        if machine.name not in self._clients:
            files = machine.files
            self._clients[machine.name] = Client(files.server("member", files.roster()))
        return self._clients[machine.name]

    def until(self, condition, what):
        def despite_outages():
            with suppress(Unavailable):
                return condition()

        return until(despite_outages, what, PATIENCE)

    @property
    def pool(self):
        return Pool(self.anywhere.files, self.client.link)

    def census(self):
        return self.pool.until(lambda _: True, "Redis does not answer", PATIENCE)

    def await_servers(self, *names):
        def in_step():
            census = self.census()
            return census.in_step == {*census.roster.servers} == {*names}

        self.until(in_step, f"Redis on {names}")

    def primary(self):
        def found():
            heard = self.census().heard().items()
            return next((n for n, r in heard if r.redis == "primary" and self[n].powered), None)

        return self[self.until(found, "a primary")]

    def leader(self):
        def found():
            pid = int(
                (self.client.link.call("GET", "reberth:leader:lease") or b":0").split(b":")[1]
            )
            running = (each for each in self.machines.values() if each.powered)
            return next((each for each in running if pid in descendants(each.node.pid)), None)

        return self.until(found, "a leader")

    def alerts(self):
        return {each.code for each in self.until(self.client.status, "Redis").alerts}

    def await_calm(self):
        """Every host that has power is up and takes work, with a fence device that is believed."""

        def trusted():
            # A new primary shows the old board, with no alert, until a leader has taken office.
            state = live_state(self.client)
            returning = any(h.returned and self[n].powered for n, h in state.hosts.items())
            return state.server == self.client.link.run_id() and not (state.doubt or returning)

        def calm():
            status, targets = self.client.status(), self.client.board.targets()
            powered = [name for name in status.hosts if self[name].powered]
            ready = all(status.hosts[n].state == "up" and targets[n].trusted for n in powered)
            return ready and not self.alerts() & {"no-leader", "history-doubted"} and trusted()

        self.until(calm, "the pool to be calm")

    def starts(self, resource):
        path = self._resources / f"{resource}.starts"
        return path.read_text().split() if path.exists() else []

    def await_running(self, resource, starts):
        """The machine on which it really runs, once it has started that often."""

        def machine():
            view, started = self.client.board.resource(resource), self.starts(resource)
            return len(started) >= starts and (view.state, view.host) == ("running", started[-1])

        self.until(machine, f"start {starts} of {resource}")
        assert len(self.starts(resource)) == starts
        return self[self.starts(resource)[-1]]
