"""A pool of whole machines with no BMC: watchdogs, and slots on NFS, at the default timing.

Redis and the controller run on the switch, so network 0 is Redis and network 1 is storage.
"""

import json
import os
from contextlib import contextmanager

from reberth.events.client import Client
from reberth.events.redis.log import Log
from reberth.events.redis.server import Server
from reberth.services.supervisor.children import reberth
from tests import needs
from tests.machines.machines import PATIENCE, PROJECT, SWITCH, address
from tests.machines.storage import SHARE, Guest
from tests.waiting import until

REDIS = f"redis://{address(SWITCH)}"
REDIS_NETWORK = 0
# An emulated host on a busy machine may need longer to check a quarantine.
WATCHDOG_TIMEOUT = int(os.environ.get("REBERTH_MACHINES_WATCHDOG_TIMEOUT", "8"))
WITH_WATCHDOG = f"""[Service]
Environment=REBERTH_REDIS={REDIS}
ExecStart=
ExecStart=/opt/reberth/bin/reberth agent --watchdog /dev/watchdog
"""


@contextmanager
def running_pool(site):
    socket = site.directory / "redis.socket"
    settings = f"--bind {address(SWITCH)} --protected-mode no --unixsocket {socket}"
    site.spawn("redis", needs.program("redis-server"), *settings.split(), "--appendonly", "yes")
    until(socket.exists, "Redis")
    site.env["REBERTH_REDIS"] = REDIS
    for role in ("controller", "worker"):
        site.spawn(role, *reberth(role))
    with Client(Server(f"unix://{socket}?socket_timeout=30")) as client:
        pool = Pool(site, client)
        try:
            pool.boot()
            yield pool
        finally:
            entries = reversed(Log(client.link).newest(80))
            print("--- the log", *(entry[:300].decode() for entry in entries), sep="\n")


class Pool:
    def __init__(self, site, client):
        self.site, self.client, self.hosts = site, client, [site["m1"], site["m2"]]
        self.file = {
            "pool": {"watchdog-timeout": WATCHDOG_TIMEOUT},
            "storage": {"san": {"path": f"{SHARE}/.reberth"}},
            "hosts": {host.name: {"fence": [{"watchdog": True}]} for host in self.hosts},
            "resources": {},
        }

    def boot(self):
        self.apply()
        unit = (PROJECT / "deploy/systemd/reberth-agent.service").read_text()
        for host in self.hosts:
            host.write("/etc/systemd/system/reberth-agent.service", unit)
            host.write("/etc/systemd/system/reberth-agent.service.d/lab.conf", WITH_WATCHDOG)
            host.run("systemctl enable --now --no-block reberth-agent && sync")
        self.await_guarded()

    def do(self, *arguments):
        return self.site.run(*reberth(*arguments))

    def apply(self):
        (self.site.directory / "pool.json").write_text(json.dumps(self.file))
        self.do("apply", "pool.json", "--detach")

    def events(self, kind):
        return [event for event in Log(self.client.link).events() if isinstance(event, kind)]

    def until(self, condition, what):
        return until(lambda: condition(self.client.status()), what, PATIENCE, pause=0.5)

    def await_guarded(self):
        """Until each host is up and takes work, with its watchdog armed and its slot in use."""

        def guarded(status):
            views = [status.hosts[host.name] for host in self.hosts]
            return all((v.state, v.watchdog, v.slots) == ("up", "armed", ("san",)) for v in views)

        self.until(guarded, "both hosts to be guarded")
        for name, view in self.client.status().hosts.items():
            if view.service == "resting":
                self.do("undrain", name, "--stay")

    def protect(self, name, host, **options):
        guest = Guest(self.site, self.site["nfs"], name, **options)
        self.file["resources"] = {name: {"xml": str(guest.file), "host": host.name}}
        self.apply()
        self.await_running(guest, host)
        return guest

    def await_running(self, guest, host, boots=1):
        def there(status):
            view = status.resources.get(guest.name)
            return view and (view.state, view.host) == ("running", host.name)

        self.until(there, f"{guest.name} to run on {host.name}")
        guest.await_ticks(boots)

    def clear(self):
        for host in self.hosts:
            host.cable("up")
        self.await_guarded()
        if names := list(self.client.status().resources):
            self.do("remove", *names, "--yes", "--force", "--detach")
            self.until(lambda status: not status.resources, "an empty pool")
        for host in self.hosts:
            host.run("virsh list --name | xargs -r -n 1 virsh destroy", check=False)
