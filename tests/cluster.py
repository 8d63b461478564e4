"""A whole pool of real processes: Redis, controllers, workers, and agents on pretend hosts.

cluster.boot(hosts=["h1", "h2"], resources={"web": "h1"})
cluster.hosts["h1"].power_off()
cluster.await_running("web", on="h2")
"""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from reberth.events.client import Client
from reberth.events.commands import Apply
from reberth.events.redis.log import Log
from reberth.events.redis.server import Server, Unavailable
from reberth.events.spec import Device, FenceLevel, HostSpec, PoolSpec, ResourceSpec, Settings
from reberth.services.supervisor.children import reberth
from tests import power
from tests.waiting import until

SCRIPT = str(Path(__file__).with_name("fake_host.sh"))
PATIENCE = 120  # Beyond the 30 s of grace that a starved controller gives every host.

# A host whose device reads off is recovered after two heartbeats. Any other silence may be a
# starved test machine, so it takes a test that asks for it to fence a host that is still on.
PATIENT = Settings(heartbeat=0.5, host_timeout=600, fence_check=0, fence_timeout=PATIENCE)


class Daemon:
    def __init__(self, arguments, server, output):
        self.output = output
        self._arguments = arguments
        self._server = server
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    def start(self):
        with self.output.open("ab") as output:
            self.process = subprocess.Popen(
                reberth(*self._arguments),
                env=os.environ | self._server.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        return self

    def said(self, words):
        return self.output.read_text(errors="replace").count(words)

    @property
    def troubled(self):
        """Whether a controller's last word is that it cannot use Redis."""
        said = self.output.read_text(errors="replace")
        return said.rfind("deciding nothing") > said.rfind("working again")

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Host:
    def __init__(self, name, directory, server, drivers="process"):
        self.name = name
        self.directory = directory
        directory.mkdir(parents=True)
        files = ["--state-dir", f"{directory}/state", "--boot-id-file", f"{directory}/boot-id"]
        arguments = ["agent", "--host", name, "--drivers", drivers, *files]
        self.agent = Daemon(arguments, server, directory.with_name(f"{name}.log"))
        device = Device(SCRIPT, {"directory": str(directory), "python": sys.executable})
        self.spec = HostSpec(memory=8192, cpus=8, fence=(FenceLevel((device,)),))

    @property
    def powered(self):
        return (self.directory / "powered").exists()

    @property
    def fence_calls(self):
        return _lines(self.directory / "calls")

    def power_on(self):
        (self.directory / "boot-id").write_text(f"{uuid.uuid4()}\n")
        (self.directory / "powered").touch()
        self.start_agent()

    def start_agent(self):
        if self.agent.process:
            self.agent.kill()
        (self.directory / "powered").write_text(str(self.agent.start().pid))

    def power_off(self):
        power.cut(self.directory)

    def break_fence(self, broken=True):
        _flag(self.directory / "fence-broken", broken)

    def hold_fence(self, held=True):
        """Keep each `off` from going through until this is called with False."""
        _flag(self.directory / "hold-fence", held)


@dataclass
class Cluster:
    server: Server
    directory: Path
    users: dict[str, Server] = field(default_factory=dict)  # By role or host; else `server`.
    talkative: bool = True  # Print the logs at the end, for pytest to show on a failure.

    def __post_init__(self):
        self.client = Client(self.server)
        self.controllers, self.workers, self.hosts = [], [], {}
        self.pool = None
        self._resources = self.directory / "resources"
        self._resources.mkdir(parents=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        agents = [host.agent for host in self.hosts.values() if host.agent.process]
        for daemon in [*self.controllers, *self.workers, *agents]:
            daemon.kill()
        for host in self.hosts.values():
            host.power_off()
            host.hold_fence(False)
        if self.talkative:
            for daemon in [*self.controllers, *self.workers, *agents]:
                print(f"--- {daemon.output.name}", *_lines(daemon.output)[-40:], sep="\n")
            with suppress(Unavailable):
                entries = reversed(Log(self.client.link).newest(80))
                print(
                    "--- the log",
                    *(entry[:-75][:400].decode(errors="replace") for entry in entries),
                    sep="\n",
                )
        self.client.close()
        assert not _lines(self._resources / "twice"), "a resource ran twice at once"

    def add_controller(self, *flags):
        return self._add(self.controllers, "controller", *flags)

    def add_worker(self):
        return self._add(self.workers, "worker")

    def _add(self, daemons, role, *flags):
        output = self.directory / f"{role}{len(daemons) + 1}.log"
        daemons.append(Daemon([role, *flags], self.users.get(role, self.server), output).start())
        return daemons[-1]

    def add_host(self, name, drivers="process"):
        server = self.users.get(name, self.server)
        self.hosts[name] = Host(name, self.directory / name, server, drivers)
        self.hosts[name].power_on()
        return self.hosts[name]

    def resource(self, **keys):
        spec = ResourceSpec("process", command=(SCRIPT, str(self._resources)), memory=1024, cpus=1)
        return replace(spec, **{"migrate": "restart"} | keys)

    def boot(self, hosts=("h1", "h2"), resources=None, *, controllers=1, workers=1, **settings):
        """Start everything, and wait until each resource runs on the host that it is mapped to."""
        resources = resources or {}
        for _ in range(controllers):
            self.add_controller()
        for _ in range(workers):
            self.add_worker()
        self.pool = PoolSpec(
            settings=replace(PATIENT, **settings),
            hosts={name: self.add_host(name).spec for name in hosts},
            resources={name: self.resource(host=host) for name, host in resources.items()},
        )
        self.do(Apply(pool=self.pool))
        for name in hosts:
            self.await_host(name, "up")
        self.until(
            lambda: all(each.trusted for each in self.client.board.targets().values()),
            "the fence devices to be read",
        )
        for name, host in resources.items():
            self.await_running(name, on=host)
        return self

    def set(self, **settings):
        self.pool = replace(self.pool, settings=replace(self.pool.settings, **settings))
        self.do(Apply(pool=self.pool, reset=self.pool.settings.at_default(settings)))

    def ask(self, command):
        """Post a command, through any outage, and return its outcome."""
        command = replace(command, id=command.id or uuid.uuid4().hex)
        return self.until(lambda: self.client.ask(command, PATIENCE), "an outcome")

    def do(self, command):
        outcome = self.ask(command)
        assert outcome.refused is None, outcome.refused
        return outcome

    def cli(self, *arguments, stdin=""):
        env = os.environ | self.server.environment
        command = reberth(*map(str, arguments))
        return subprocess.run(
            command, env=env, input=stdin, capture_output=True, text=True, timeout=2 * PATIENCE
        )

    def until(self, condition, what="the condition"):
        def despite_outages():
            with suppress(Unavailable):
                return condition()

        return until(despite_outages, what, PATIENCE)

    def status(self):
        return self.until(self.client.status, "Redis")

    def events(self, kind=object):
        (log,) = self.until(lambda: [list(Log(self.client.link).events())], "Redis")
        return [event for event in log if isinstance(event, kind)]

    def leader(self):
        """The controller that holds the token."""

        def holder():
            token = self.client.link.call("GET", self.server.keys.token) or b""
            return next((each for each in self.controllers if b":%d:" % each.pid in token), None)

        return self.until(holder, "a leader")

    def await_host(self, name, state):
        def there():
            view = self.client.board.host(name)
            return view and view.state == state

        self.until(there, f"{name} to be {state}")

    def await_running(self, name, on=None):
        """Until the status and the resource itself agree on a host; returns that host."""

        def host():
            view = self.client.board.resource(name)
            if view and view.state == "running" and on in (None, view.host):
                return self.starts(name)[-1:] == [view.host] and view.host
            return None

        return self.until(host, f"{name} to run on {on or 'a host'}")

    def await_alert(self, code, subject=None):
        def alert():
            alike = (each for each in self.client.status().alerts if each.code == code)
            return next((each for each in alike if subject in (None, each.subject)), None)

        return self.until(alert, f"the alert {code}")

    def starts(self, resource):
        """Where the resource really started, in order."""
        return _lines(self._resources / f"{resource}.starts")

    def stops(self, resource):
        """Where it was asked to stop."""
        return _lines(self._resources / f"{resource}.stops")

    def hold_stop(self, resource, held=True):
        _flag(self._resources / f"{resource}.hold-stop", held)


def _lines(path):
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def _flag(path, raised):
    if raised:
        path.touch()
    else:
        path.unlink(missing_ok=True)
