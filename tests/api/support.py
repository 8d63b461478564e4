"""A real server on a free port, and a log that a test writes in a controller's place."""

import threading
from contextlib import contextmanager

import httpx
import msgspec
from msgspec.structs import replace

from reberth.events import chain, facts
from reberth.events.commands import Command
from reberth.events.redis import streams
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.log import Log, appending
from reberth.events.redis.published import bulk_of, publishing, updating
from reberth.events.reports import Machine
from reberth.events.spec import HostSpec, ResourceSpec
from reberth.events.views import Vitals
from reberth.services.api import daemon
from reberth.services.api.options import ServeOptions
from reberth.services.cli import parsing
from reberth.services.projector import snapshot
from reberth.services.projector.fold import fold
from reberth.services.projector.publication import publication
from reberth.services.projector.state import State
from reberth.services.simulator.scenarios import play, script

EPOCH = 1_893_456_000.0  # 2030-01-01T00:00:00Z; entry N is logged N seconds later.


@contextmanager
def serving(server, **settings):
    """Yields a client of the API. It always listens on loopback, whatever `listen` claims."""
    stop = threading.Event()
    with daemon.listen(ServeOptions(server, "0")) as listener:
        arguments = (ServeOptions(server, **settings), listener, stop)
        thread = threading.Thread(target=daemon.serve, args=arguments)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            # No connection is used twice: the server may be closing an idle one just then.
            limits = httpx.Limits(max_keepalive_connections=0)
            with httpx.Client(base_url=url, timeout=120, limits=limits, trust_env=False) as http:
                yield http
        finally:
            stop.set()
            thread.join()


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


def waiting(link):
    entries = link.call("XRANGE", link.keys.commands, "-", "+")
    return [msgspec.json.decode(fields[1], type=Command) for _, fields in entries]


def simulated(scenario):
    """The log that a scenario file leaves."""
    loaded = script.load(
        scenario, script.Commands(parsing.commands_of, parsing.COMMAND_NAMES), print
    )
    lines = (line for played in play.play(loaded) for line in played.lines)
    return [line.what for line in lines if not isinstance(line.what, str)]


class Story:
    def __init__(self, link: RedisConnection):
        self.link = link
        self.state = State()
        self.head = chain.GENESIS

    def record(self, *events):
        return self.append(
            replace(event, v=facts.FORMAT_VERSION, position=position, at=self.stamp(position))
            for position, event in enumerate(events, self.head.position + 1)
        )

    def stamp(self, position):
        return max(EPOCH + position, self.state.at)

    def append(self, events):
        """Events that have their positions and times."""
        keys, after, events = self.link.keys, self.head.position, list(events)
        for event in events:
            fold(self.state, event)
        entries, self.head = chain.seal_all(self.head, events)
        change = publication(self.state)
        self.link.run(
            [
                ("MULTI",),
                *appending(keys.log, after, entries),
                ("SET", keys.head, bytes(self.head)),
                *(write for table in bulk_of(keys, change).items() for write in updating(*table)),
                *publishing(keys, change, self.head),
                ("EXEC",),
            ]
        )
        return self.head.position

    def pool(self, homes, memory=8192):
        """Hosts that are up, each running the resources listed for it."""
        placed = {name: host for host, names in homes.items() for name in names}
        machine = Machine(drivers=("libvirt",))
        return self.record(
            facts.PoolChanged(
                hosts=dict.fromkeys(homes, HostSpec(memory=memory, cpus=64)),
                resources=dict.fromkeys(placed, ResourceSpec(memory=1024, cpus=1)),
            ),
            *(facts.HostJoined(host=host, boot=1) for host in homes),
            *(facts.HostInventoried(host=host, machine=machine) for host in homes),
            *(facts.ResourceSeen(resource=r, host=h, state="running") for r, h in placed.items()),
            facts.SearchEnded(resources=tuple(placed)),
        )

    def archive(self):
        Log(self.link).archive(chain.Snapshot(self.head, snapshot.encode(self.state)))
        return self.head.position

    def lead(self, seconds=3600, **vitals):
        """Vitals that stay fresh for this long, or that have been stale for as long."""
        published = streams.encode(Vitals("controller1", EPOCH, **vitals))
        self.link.call(
            "SET", self.link.keys.vitals, b"%f %s" % (self.link.now() + seconds, published)
        )

    def measure(self, age=0, **loads):
        """Each host's load, as the leader heard it this long before its vitals."""
        heard = {host: replace(load, at=EPOCH - age) for host, load in loads.items()}
        self.link.run(list(updating(self.link.keys.load, heard)))
