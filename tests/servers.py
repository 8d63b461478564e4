"""Real Redis servers for tests, alone or behind Sentinel."""

import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server, Unavailable
from tests import needs
from tests.waiting import until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class DidNotStart(Exception):
    pass


class RedisServer:
    """On a unix socket. What it acknowledged survives `kill`."""

    def __init__(self, *settings, mode=()):
        self._program = needs.program("redis-server")
        self._mode = mode
        self._scratch = tempfile.TemporaryDirectory(prefix="redis-")  # A socket's path is short.
        self.directory = Path(self._scratch.name)
        self.url = f"unix://{self.directory}/socket"
        usual = [f"dir {self.directory}", f"unixsocket {self.directory}/socket", "bind 127.0.0.1"]
        durable = [] if mode else ["port 0", 'save ""', "appendonly yes", "appendfsync no"]
        (self.directory / "conf").write_text("\n".join([*usual, *durable, *settings, ""]))
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._scratch.cleanup()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        with (self.directory / "output").open("ab") as output:
            command = [self._program, self.directory / "conf", *self._mode]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output)
        until(self._answers, "Redis to start")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def call(self, *request):
        with RedisConnection(Server(self.url), timeout=30) as link:
            return link.call(*request)

    def _answers(self):
        if self._process.poll() is not None:
            raise DidNotStart((self.directory / "output").read_text())
        try:
            return self.call("PING")
        except Unavailable as error:
            return error.code == "redis-denied"


def listening(stack, *settings, mode=(), by="port"):
    """On a port of loopback as well. Another test may take a free port before we do."""
    for _ in range(10):
        port = free_port()
        server = RedisServer(f"{by} {port}", *settings, mode=mode)
        server.port = port
        with suppress(DidNotStart):
            return stack.enter_context(server)
    raise DidNotStart("no port stayed free")


@contextmanager
def replicated(replicas, *settings):
    """A primary, then its replicas, all in step."""
    settings = ("repl-diskless-sync-delay 0", *settings)
    with ExitStack() as stack:
        primary = listening(stack, *settings)
        following = f"replicaof 127.0.0.1 {primary.port}"
        servers = [primary, *(listening(stack, following, *settings) for _ in range(replicas))]
        with RedisConnection(Server(primary.url), timeout=30) as link:

            def in_step():
                with suppress(Unavailable):
                    return link.run([("SET", "probe", 1), ("WAIT", replicas, 500)])[1] == replicas

            until(in_step, "the replicas")
        yield servers


class Watched(NamedTuple):
    url: str
    servers: list[RedisServer]
    sentinels: list[RedisServer]

    def primary(self):
        _, port = self.sentinels[0].call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "pool")
        return next(server for server in self.servers if server.port == int(port))


@contextmanager
def watched(down_after_ms=2000):
    """A primary, two replicas, and three sentinels that know them and one another."""
    with replicated(2, "min-replicas-to-write 1") as servers, ExitStack() as stack:
        settings = (
            f"sentinel monitor pool 127.0.0.1 {servers[0].port} 2",
            f"sentinel down-after-milliseconds pool {down_after_ms}",
            "sentinel failover-timeout pool 4000",
        )
        sentinels = [listening(stack, *settings, mode=["--sentinel"]) for _ in range(3)]

        def acquainted(sentinel):
            reply = sentinel.call("SENTINEL", "MASTER", "pool")
            known = dict(zip(reply[::2], reply[1::2], strict=True))
            return known[b"num-slaves"] == known[b"num-other-sentinels"] == b"2"

        until(lambda: all(map(acquainted, sentinels)), "the sentinels to meet")
        places = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in sentinels)
        yield Watched(f"redis+sentinel://{places}/pool", servers, sentinels)
