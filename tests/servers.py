"""Real Redis servers for tests, alone or behind Sentinel."""

import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from reberth.events.connection import Link
from reberth.events.server import Server, Unavailable
from tests import needs
from tests.waiting import until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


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
        with Link(Server(self.url), timeout=30) as link:
            return link.call(*request)

    def _answers(self):
        assert self._process.poll() is None, (self.directory / "output").read_text()
        with suppress(Unavailable):
            return self.call("PING")
