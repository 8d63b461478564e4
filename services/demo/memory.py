"""fakeredis on a private socket, for a machine with no Redis. Nothing is kept.

Its own server speaks only TCP, which would let any local user command the demo's agents, and it
lacks INFO.
"""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer
from typing import Any

import fakeredis
import hiredis
from redis.exceptions import NoScriptError, ResponseError

from reberth.events.redis.server import private_url, socket_path

_INFO = {
    "redis_version": "7.0.0",
    "role": "master",
    "connected_slaves": 0,
    "aof_enabled": 0,
    "maxmemory": 0,
    "maxmemory_policy": "noeviction",
    "used_memory": 0,
}


class _Server(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), _Session)
        self.data = fakeredis.FakeServer(version=(7,))
        info = _INFO | dict.fromkeys(("run_id", "master_replid"), secrets.token_hex(20))
        self.info = "".join(f"{key}:{value}\r\n" for key, value in info.items()).encode()


class _Session(BaseRequestHandler):
    server: _Server

    def handle(self) -> None:
        client = fakeredis.FakeRedis(server=self.server.data, protocol=2)
        connection = client.connection_pool.get_connection()
        requests = hiredis.Reader()
        with client, suppress(OSError):
            while received := self.request.recv(65536):
                requests.feed(received)
                while request := requests.gets():
                    self.request.sendall(_encoded(self._answer(connection, request)))

    def _answer(self, connection: Any, request: list[bytes]) -> object:
        if request[0].upper() == b"INFO":
            return self.server.info
        try:
            connection.send_command(*request)
            return connection.read_response()
        except ResponseError as error:
            return error


def _encoded(reply: object) -> bytes:
    match reply:
        case None:
            return b"$-1\r\n"
        case int():
            return b":%d\r\n" % reply
        case list() | tuple():
            return b"*%d\r\n" % len(reply) + b"".join(map(_encoded, reply))
        case Exception():
            kind = "NOSCRIPT" if isinstance(reply, NoScriptError) else "ERR"
            return f"-{kind} {' '.join(str(reply).split())}\r\n".encode()
    data = reply if isinstance(reply, bytes) else str(reply).encode()
    return b"$%d\r\n%s\r\n" % (len(data), data)


@contextmanager
def in_memory(folder: Path) -> Iterator[str]:
    """Yield the server's URL."""
    path = socket_path(folder)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with _Server(path) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield private_url(folder)
        finally:
            server.shutdown()
            path.unlink()
            if path.parent != folder.resolve():
                path.parent.rmdir()
