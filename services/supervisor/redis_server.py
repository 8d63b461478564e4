"""A Redis of the pool's own: on a socket that only its owner can open, and keeping every write."""

import fcntl
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from reberth.events.errors import BadInput, ReberthError
from reberth.events.redis.connection import RedisConnection
from reberth.events.redis.server import Server, Unavailable, private_url, socket_path
from reberth.events.support.text import printable
from reberth.services.supervisor.children import Child, Supervisor

_SETTINGS = {
    "port": "0",
    "unixsocketperm": "600",
    "save": "",
    "appendonly": "yes",
    "appendfsync": "always",
    "maxmemory-policy": "noeviction",
    "hz": "100",  # Blocked reads time out only this often.
    "loglevel": "warning",
}


def find() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def require(otherwise: str = "") -> str:
    if (program := find()) is None:
        remedy = f"install redis-server or valkey-server{otherwise}"
        raise ReberthError("no-redis", f"there is no Redis on this machine; {remedy}")
    return program


@contextmanager
def private(data: Path) -> Iterator[str]:
    """Run the server on `data` and yield its URL."""
    program = require(", or name a server with --redis")
    data = data.resolve()
    with ExitStack() as stack:
        try:
            stack.enter_context(_claimed(data))
            output = stack.enter_context((data / "redis.log").open("ab"))
        except OSError as error:
            raise BadInput("bad-data", f"cannot keep data in {data}: {error.strerror}") from None
        settings = _SETTINGS | {"dir": str(data), "unixsocket": str(socket_path(data))}
        options = [part for key, value in settings.items() for part in (f"--{key}", value)]
        child = stack.enter_context(Supervisor()).start("redis", [program, *options], output=output)
        _await(child, data)
        yield private_url(data)


@contextmanager
def _claimed(data: Path) -> Iterator[None]:
    """Two servers on one directory would ruin its files."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (data / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ReberthError("in-use", f"another `reberth up` is running on {data}") from None
        beside = socket_path(data).parent
        beside.mkdir(mode=0o700, exist_ok=True)
        if beside != data and beside.lstat().st_uid != os.geteuid():
            raise ReberthError("in-use", f"{beside}, where the socket goes, is somebody else's")
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(socket_path(data))) == 0:
                raise ReberthError("in-use", f"an earlier Redis is still running on {data}")
        try:
            yield
        finally:
            if beside != data:
                with suppress(OSError):
                    beside.rmdir()


def _await(child: Child, data: Path) -> None:
    """Loading a long history takes time, so only the server's own end is a failure."""
    with RedisConnection(Server(private_url(data))) as link:
        while not child.restarts:
            with suppress(Unavailable):
                link.call("DBSIZE")
                return
            time.sleep(0.02)
    said = (data / "redis.log").read_text(errors="replace").strip().rpartition("\n")[2]
    raise ReberthError("no-redis", f"Redis did not start: {printable(said)} (see {data}/redis.log)")
