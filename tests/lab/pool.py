"""Reberth's real daemons in the lab. All but the agents run on the switch."""

import json
import time
from base64 import b64decode
from contextlib import contextmanager, suppress

from reberth.events.client import Client
from reberth.events.facts import HostInventoried
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.log import Log
from reberth.events.redis.server import Server, Unavailable
from reberth.events.stored_xml import unpack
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
        with suppress(Unavailable), RedisConnection(server) as link:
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
            self.start_daemon(role)
        for host in self.hosts:
            start_agent(host)

    def start_daemon(self, role):
        """It holds a lock on a file that names it, so that `stop_daemon` can wait for its end."""
        script = f'echo $$ >{role}.lock; exec 9<{role}.lock; flock 9; exec "$@"'
        self.lab.spawn(role, "sh", "-c", script, "sh", *reberth(role))

    def stop_daemon(self, role):
        self.lab.run("sh", "-c", f'kill "$(cat {role}.lock)"; flock {role}.lock true')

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

    def protect(self, guest, host, boots=1, **keys):
        """Add it to a pool that is running already. The pool starts it, unless it runs."""
        self.file["resources"][guest.name] = {"xml": str(guest.file), "host": host.name, **keys}
        ran = self.apply()
        self.await_running(guest, on=host, boots=boots)
        return ran

    def apply(self, *flags, check=True, **settings):
        self.file["pool"] |= {key.replace("_", "-"): value for key, value in settings.items()}
        (self.lab.directory / "pool.json").write_text(json.dumps(self.file))
        return self.do("apply", "pool.json", *flags, check=check)

    def exported_xml(self, guest):
        return json.loads(self.do("export", "--json").stdout)["resources"][guest.name]["xml"]

    def findings(self):
        """What `doctor` has to complain of."""
        findings = json.loads(self.do("doctor", "--json", check=False).stdout)["findings"]
        return [finding for finding in findings if finding["level"] != "ok"]

    def fail_over(self, guest, host, boots):
        """Cut the power of its host. Returns the one that it runs on then."""
        host.power("off")
        self.await_host(host, "fenced")
        return self.await_running(guest, boots=boots)

    def revive(self, host):
        """Give it back its power and its agent."""
        host.power("on")
        if not host.has_agent:
            start_agent(host)
        self.await_host(host, "up")
        if self.status().hosts[host.name].service == "resting":  # After its third power cut.
            self.do("undrain", host.name, "--stay")

    def shut_down(self, guest, host):
        host.virsh("shutdown", guest.uuid)
        self.await_resource(guest, state="stopped", settled=True)

    def clear(self):
        """Check the guests of one test, and leave an empty, whole pool for the next."""
        guests, self.lab.guests = self.lab.guests, []
        try:
            for guest in guests:
                self.lab.check(guest)
        finally:
            self.file["resources"] = {}
            if names := list(self.status().resources):
                self.do("remove", *names, "--yes", "--force", "--detach")
            for host in self.hosts:
                self.revive(host)
                for domain in host.virsh("list", "--all", "--uuid").split():
                    host.virsh("destroy", domain, check=False)
                    leftovers = ["--snapshots-metadata", "--managed-save", "--nvram"]
                    host.virsh("undefine", domain, *leftovers, check=False)
            if self.status().mode != "armed":
                self.do("arm", "--yes")
            self.await_calm()

    def do(self, *arguments, check=True):
        return self.lab.run(*reberth(*arguments), check=check)

    def until(self, condition, what):
        def despite_outages():
            with suppress(Unavailable):
                return condition()

        return until(despite_outages, what, PATIENCE)

    def throughout(self, seconds, condition, what):
        """For what must not happen, which no event announces."""
        end = time.monotonic() + seconds

        def over():
            assert condition(), f"expected {what}"
            return time.monotonic() > end

        self.until(over, what)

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

    def alerts(self, code):
        return [alert for alert in self.status().alerts if alert.code == code]

    def await_learnt(self, guest, words):
        self.until(lambda: words in self.exported_xml(guest), f"{words} in the pool's XML")

    def await_learnt_disk(self, image):
        """A disk that only the running guest has is in the log, but not in an export."""

        def logged():
            lines = self.do("log", "export").stdout.splitlines()
            events = map(json.loads, lines)
            texts = (
                unpack(b64decode(each["packed"]))
                if "packed" in each
                else each.get("live_disks", "")
                for each in events
                if each["type"] in ("definition.stored", "definition.learned")
            )
            return any(str(image) in text for text in texts)

        self.until(logged, f"{image.name} in the log")

    def await_defined(self, guest, on):
        def only_there():
            return [host for host in self.hosts if host.powered and host.defines(guest)] == [on]

        self.until(only_there, f"{guest.name} to be defined on {on.name} alone")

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
