"""Runs the application on uvicorn."""

import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
import uvicorn

from reberth.events.client import Client
from reberth.events.errors import BadInput, ReberthError
from reberth.events.support import daemons
from reberth.services.api.app import application
from reberth.services.api.backend import Backend
from reberth.services.api.options import ServeOptions, is_loopback


def run(options: ServeOptions, stop: threading.Event | None = None) -> None:
    """Serve until `stop` is set; without one, until SIGTERM or SIGINT. Redis may come later."""
    with listen(options) as listener:
        serve(options, listener, stop or daemons.stop_on_signals())


def listen(options: ServeOptions) -> socket.socket:
    host, port = options.address
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=1024)
    except UnicodeError:
        raise BadInput("bad-address", f"cannot listen on {options.listen}: no such name") from None
    except OSError as error:
        cause = (
            error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise ReberthError("cannot-listen", f"cannot listen on {options.listen}: {cause}") from None
    # Connections inherit this. Without it, a body waits 40 ms for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def serve(options: ServeOptions, listener: socket.socket, stop: threading.Event) -> None:
    tls = _tls(options)
    with Client(options.server) as client:
        config = uvicorn.Config(
            application(Backend(options, client, stop)),
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=2000,
            timeout_graceful_shutdown=5,
        )
        config.load()
        config.ssl = tls
        host, port = listener.getsockname()[:2]
        url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
        structlog.get_logger().info("serving", url=url)
        if not tls and not is_loopback(host):
            structlog.get_logger().warning("tokens cross the network in the clear; give --tls-cert")
        daemons.notify_systemd("READY=1")
        _Server(config, stop).run([listener])


def _tls(options: ServeOptions) -> ssl.SSLContext | None:
    if options.tls_cert is None:
        if options.tls_key:
            raise BadInput("bad-tls", "--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = " and ".join(str(path) for path in (options.tls_cert, options.tls_key) if path)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key, password="")
    except ssl.SSLError:
        wanted = "a PEM certificate and its own key, with no passphrase"
        raise BadInput("bad-tls", f"{files} must hold {wanted}") from None
    except OSError as error:
        raise BadInput("bad-tls", f"cannot read {files}: {error.strerror}") from None
    return context


class _Server(uvicorn.Server):
    """A uvicorn server that is stopped by an event, which the open streams watch too."""

    def __init__(self, config: uvicorn.Config, stop: threading.Event) -> None:
        super().__init__(config)
        self._stop = stop

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stop.is_set()
