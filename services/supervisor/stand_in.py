"""fakeredis on a private socket, for the demo on a machine without Redis. It keeps nothing."""

import secrets
import socketserver
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fakeredis
import hiredis
from redis import ResponseError

from reberth.events.server import private_url, socket_path


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), _Handler)
        self.fake = fakeredis.FakeServer()
        about = {
            "redis_version": "7.0.0",
            "run_id": secrets.token_hex(20),
            "master_replid": secrets.token_hex(20),
            "connected_slaves": 0,
            "used_memory": 0,
            "maxmemory": 0,
            "maxmemory_policy": "noeviction",
            "aof_enabled": 0,
        }
        self.info = "".join(f"{key}:{value}\r\n" for key, value in about.items()).encode()


class _Handler(socketserver.BaseRequestHandler):
    server: _Server

    def handle(self) -> None:
        client = fakeredis.FakeRedis(server=self.server.fake, protocol=2)
        connection = client.connection_pool.get_connection()
        reader = hiredis.Reader()
        with client, suppress(OSError):
            while data := self.request.recv(2**16):
                reader.feed(data)
                while request := reader.gets():
                    self.request.sendall(_encoded(self._answer(connection, request)))

    def _answer(self, connection: Any, request: list[bytes]) -> object:
        if request[0].upper() == b"INFO":  # fakeredis has none.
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
        case Exception():
            return f"-{' '.join(str(reply).split())}\r\n".encode()
        case int():
            return b":%d\r\n" % reply
        case list() | tuple():
            return b"*%d\r\n%s" % (len(reply), b"".join(map(_encoded, reply)))
    data = reply if isinstance(reply, bytes) else str(reply).encode()
    return b"$%d\r\n%s\r\n" % (len(data), data)


@contextmanager
def served() -> Iterator[str]:
    """Serve from threads of this process, and yield the URL."""
    with tempfile.TemporaryDirectory(prefix="reberth-") as name:
        path = socket_path(Path(name))
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with _Server(path) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield private_url(Path(name))
            finally:
                server.shutdown()
