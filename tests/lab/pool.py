"""Reberth's real daemons in the lab. All but the agents run on the switch."""

import json
from contextlib import contextmanager, suppress

from reberth.events.client import Client
from reberth.events.connection import Link
from reberth.events.facts import HostInventoried
from reberth.events.log import Log
from reberth.events.server import Server, Unavailable
from reberth.services.supervisor.children import reberth
from tests import needs
from tests.lab.lab import PATIENCE, Lab
from tests.waiting import until

REDIS = "redis://10.77.0.254"

# A host whose BMC reads off is recovered at once. Other silence may be a starved test machine.
SETTINGS = {"host-timeout": 600, "unsafe-migration": True, "fence-check": 0}


def start_redis(lab):
    """Returns the server as it is reached from outside the lab."""
    socket = lab.directory / "redis.socket"
    settings = f"--bind 10.77.0.254 --protected-mode no --unixsocket {socket} --appendonly yes"
    lab.spawn("redis", needs.program("redis-server"), *settings.split(), "--appendfsync", "no")
    server = Server(f"unix://{socket}")

    def answers():
        with suppress(Unavailable), Link(server) as link:
            return link.call("PING")

    until(answers, "Redis", PATIENCE)
    lab.env["REBERTH_REDIS"] = REDIS
    return server


def start_agent(host):
    host.start_agent(["env", f"REBERTH_REDIS={REDIS}", *reberth()])


def bmc_of(host, password="env:BMC_PASSWORD"):
    params = {"ip": "127.0.0.1", "ipport": f"962{host.number}", "lanplus": "1", "cipher": "3"}
    params |= {"username": "admin", "password": password, "power_wait": "0"}
    return {"agent": "fence_ipmilan", "params": params}


@contextmanager
def running_pool(hosts=3):
    with Lab(hosts) as lab, Client(start_redis(lab)) as client:
        try:
            yield Pool(lab, client)
        finally:
            with suppress(Unavailable):
                entries = reversed(Log(client.link).newest(60))
                print("--- the log", *(entry[:400].decode() for entry in entries), sep="\n")


class Pool:
    def __init__(self, lab, client):
        self.lab, self.hosts, self._client = lab, lab.hosts, client
        self.link, self.led = client.link, client.board.led
        self.file = {
            "pool": dict(SETTINGS),
            "hosts": {host.name: {"uri": host.uri, "fence": [bmc_of(host)]} for host in lab.hosts},
            "resources": {},
        }

    def start_daemons(self, *roles):
        for role in roles:
            self.lab.spawn(role, *reberth(role))
        for host in self.hosts:
            start_agent(host)

    def guest(self, name, host, heavy=False, **keys):
        guest = self.lab.guest(name, heavy)
        self.file["resources"][name] = {"xml": str(guest.file), "host": host.name, **keys}
        return guest

    def boot(self):
        """Until every guest counts, on the host that it was given."""
        self.start_daemons("controller", "worker")
        resources, self.file["resources"] = self.file["resources"], {}
        self.apply()
        for host in self.hosts:
            self.await_host(host, "up")
        self.await_calm()
        self.file["resources"] = resources
        self.apply()
        for guest in self.lab.guests:
            assert self.await_running(guest).name == resources[guest.name]["host"]

    def apply(self, **settings):
        self.file["pool"] |= {key.replace("_", "-"): value for key, value in settings.items()}
        (self.lab.directory / "pool.json").write_text(json.dumps(self.file))
        self.do("apply", "pool.json")

    def do(self, *arguments, check=True):
        return self.lab.run(*reberth(*arguments), check=check)

    def until(self, condition, what):
        def despite_outages():
            with suppress(Unavailable):
                return condition()

        return until(despite_outages, what, PATIENCE)

    def status(self):
        return self.until(self._client.status, "Redis")

    def events(self, kind):
        (log,) = self.until(lambda: [list(Log(self._client.link).events())], "Redis")
        return [event for event in log if isinstance(event, kind)]

    def await_host(self, host, state):
        def there():
            view = self.status().hosts.get(host.name)
            return view and view.state == state

        self.until(there, f"{host.name} to be {state}")

    def await_resource(self, guest, **fields):
        def there():
            view = self.status().resources.get(guest.name)
            return view and all(getattr(view, name) == value for name, value in fields.items())

        self.until(there, f"{guest.name} to have {fields}")

    def await_alert(self, words):
        def raised():
            return any(words in alert.message for alert in self.status().alerts)

        self.until(raised, f"an alert about {words}")

    def await_calm(self):
        def calm():
            machines = {e.host: e.machine for e in self.events(HostInventoried) if e.machine}
            return not (self.status().plans or any(m.blind for m in machines.values()))

        self.until(calm, "every plan to end and every libvirt to answer")

    def await_running(self, guest, on=None, boots=1):
        """Until the pool, libvirt and the guest itself agree. Returns its host."""
        guest.await_ticks(boots)

        def agreed():
            view = self.status().resources.get(guest.name)
            host = view and next((h for h in self.hosts if h.name == view.host), None)
            settled = host and view.state == "running" and view.settled and on in (None, host)
            return settled and host.powered and host.runs(guest) and host

        host = self.until(agreed, f"{guest.name} to run on {on.name if on else 'a host'}")
        guest.await_ticks(boots)
        return host
